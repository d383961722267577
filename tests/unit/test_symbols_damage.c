/* A damaged file may cost names and nothing else. The sanitizers are the main judge here. */
#include <gelf.h>
#include <sys/mman.h>

#include "fixtures/subject.h"

#define ROUNDS 1000

struct region {
    size_t start;
    size_t size;
};

struct sample {
    char *bytes;
    size_t size;
    GArray *regions; /* the headers and each section, so that small ones get their share of damage */
    uint64_t address;
};

static void add_region(struct sample *sample, size_t start, size_t size)
{
    if (size)
        g_array_append_vals(sample->regions, &(struct region){start, size}, 1);
}

static struct sample build_sample(const char *command, const char *label)
{
    g_autofree char *path = workshop_path("app");
    struct sample sample = {.regions = g_array_new(false, false, sizeof(struct region))};
    GElf_Ehdr file;
    GElf_Shdr header;

    shell("%s -o \"$OUT/app\"", command);
    sample.address = marked_address("app", label);
    assert_true(g_file_get_contents(path, &sample.bytes, &sample.size, NULL));
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(sample.bytes, sample.size);
    assert_non_null(gelf_getehdr(elf, &file));
    add_region(&sample, 0, sizeof(file));
    add_region(&sample, file.e_phoff, (size_t)file.e_phnum * file.e_phentsize);
    add_region(&sample, file.e_shoff, (size_t)file.e_shnum * file.e_shentsize);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS && !(header.sh_flags & SHF_WRITE))
            add_region(&sample, header.sh_offset, header.sh_size);
    elf_end(elf);
    return sample;
}

static void free_sample(struct sample *sample)
{
    g_free(sample->bytes);
    g_array_unref(sample->regions);
}

static struct subject open_copy(const struct sample *sample)
{
    int fd = memfd_create("damaged", MFD_CLOEXEC);

    assert_int_equal(write(fd, sample->bytes, sample->size), sample->size);
    return (struct subject){fd, symbols_open(fd, -1, "/nonexistent/app")};
}

static size_t below(GRand *random, size_t limit)
{
    return g_rand_int(random) % limit;
}

static void damage(const struct sample *sample, int fd, GRand *random)
{
    static const uint8_t extremes[] = {0x00, 0x01, 0x7f, 0x80, 0xff};

    for (size_t regions = 1 + below(random, 4); regions > 0; regions--) {
        struct region region =
            g_array_index(sample->regions, struct region, below(random, sample->regions->len));
        for (size_t hits = 1 + below(random, 6); hits > 0; hits--) {
            uint8_t bytes[8];
            size_t at = below(random, 8) ? below(random, region.size) : region.size - 1;
            size_t size = below(random, 4) ? 1 : MIN(sizeof(bytes), region.size - at);
            memset(bytes,
                   below(random, 2) ? (int)below(random, 256) : extremes[below(random, sizeof(extremes))],
                   sizeof(bytes));
            assert_int_equal(pwrite(fd, bytes, size, (off_t)(region.start + at)), size);
        }
    }
}

/* Asks everything and reads every answer. Returns how much text there was. */
static size_t ask_everything(const struct subject *subject, uint64_t around)
{
    size_t total = 0;
    uint64_t address = 0;
    uint64_t size;

    for (uint64_t at = around - 96; at < around + 96; at += 4) {
        g_autofree char *frames = describe(subject, at);
        const char *callee = symbols_callee(subject->symbols, at + 1);
        total += strlen(frames) + (callee ? strlen(callee) : 0);
    }
    symbols_find(subject->symbols, "table", &address, &size);
    const char *variable = symbols_variable_at(subject->symbols, address, &size);
    return total + (variable ? strlen(variable) : 0);
}

static void survive_corruption(const char *command, const char *label)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(g_str_hash(command));
    struct sample sample = build_sample(command, label);
    AUTO_SUBJECT sound = open_copy(&sample);
    size_t whole = ask_everything(&sound, sample.address);
    unsigned changed = 0;
    unsigned answered = 0;

    for (int round = 0; round < ROUNDS; round++) {
        AUTO_SUBJECT subject = open_copy(&sample);
        damage(&sample, subject.fd, random);
        size_t text = ask_everything(&subject, sample.address);
        changed += text != whole;
        answered += text > 0;
    }
    free_sample(&sample);
    /* The damage reached what we read, and mostly left something to say. */
    assert_true(changed > ROUNDS / 20);
    assert_true(answered > ROUNDS / 2);
}

static void corrupt_files_do_no_harm(UNUSED void **state)
{
    survive_corruption("cc -O2 -gdwarf-4 " FIXTURES "/inlined.c", "nested");
    survive_corruption("cc -O2 -g -gz " FIXTURES "/inlined.c", "nested");
    survive_corruption("c++ -O2 -g " FIXTURES "/inlined.cpp", "lambda");
    survive_corruption("clang++ -O2 -gdwarf-5 " FIXTURES "/inlined.cpp", "lambda");
    survive_corruption("cc -O2 -s " FIXTURES "/inlined.c -Wl,--export-dynamic-symbol=split", "nested");
}

static void a_file_cut_short_at_any_moment_gives_no_wrong_name(UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct sample sample = build_sample("cc -O2 -g " FIXTURES "/inlined.c", "nested");

    for (int round = 0; round < ROUNDS; round++) {
        AUTO_SUBJECT subject = open_copy(&sample);
        struct source_frame frames[SYMBOLS_MAX_INLINED];

        if (round % 4)
            address_of(&subject, "outer");
        assert_int_equal(ftruncate(subject.fd, (off_t)below(random, sample.size)), 0);
        ask_everything(&subject, sample.address);
        size_t count = symbols_resolve(subject.symbols, sample.address, frames);
        assert_true(count > 0 || round % 4 == 0);
        if (count)
            assert_string_equal(frames[count - 1].function, "outer");
    }
    free_sample(&sample);
}

static void a_file_that_is_not_elf_has_no_names(UNUSED void **state)
{
    AUTO_SUBJECT text = open_copy(&(struct sample){.bytes = "#!/bin/sh\n", .size = 10});
    AUTO_SUBJECT missing = {-1, symbols_open(-1, -1, NULL)};

    assert_int_equal(ask_everything(&text, 4096), 0);
    assert_int_equal(ask_everything(&missing, 4096), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(corrupt_files_do_no_harm),
        cmocka_unit_test(a_file_cut_short_at_any_moment_gives_no_wrong_name),
        cmocka_unit_test(a_file_that_is_not_elf_has_no_names),
    };
    return cmocka_run_group_tests(tests, workshop_open, workshop_close);
}
