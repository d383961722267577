/* Holds the decoding of real libraries against objdump, which shares no code with Zydis. */
#include "helper/x86.h"

#include <string.h>

#include "fixtures/workshop.h"

#define MAX_SITES 512
#define SCRATCH "%(rax|eax|ax|al|r1[01][dwb]?)"
#define READABLE "(\\$0x\\w+|%\\w+|-?0x\\w+\\(%rip\\)|(0x\\w\\w?)?\\(%rsp\\))"
#define HARMLESS                                                                                             \
    "^(endbr64|nop[lw] .*|xchg +%ax,%ax|lea .*," SCRATCH "|(test|cmp)[bwlq]? +" READABLE "," READABLE        \
    "|(mov(abs|[sz][bwl][wlq])?|xor|and|or|add|sub) +" READABLE "," SCRATCH ") *(#.*)?$"
#define EMULATED "^(push +%r\\w+|nop|j(?!rcxz)[a-z]+ +[0-9a-f]+ <.*)$"

struct instruction {
    uint64_t address;
    const char *text;
};

struct library {
    char *listing;
    GArray *instructions;
    GByteArray *bytes; /* by address */
};

struct tally {
    unsigned functions;
    unsigned slid;
    unsigned pushes; /* begin with one, and need no slide */
    GString *names;  /* " name " for each that slid */
};

/* Lines look like "  9360:\t48 8b 05\tmov ...". */
static struct library disassemble(const char *path)
{
    struct library library = {shell_output("objdump -dz --insn-width=15 -j .text '%s'", path),
                              g_array_new(false, false, sizeof(struct instruction)), g_byte_array_new()};

    /* Not strtok or strsep: under ASan each of their calls would measure the whole listing. */
    for (char *line = library.listing, *end = line; *end; line = ++end) {
        char *at;
        while (*end != '\n')
            end++;
        *end = '\0';
        struct instruction instruction = {g_ascii_strtoull(line, &at, 16), strrchr(line, '\t')};
        if (!g_str_has_prefix(at, ":\t"))
            continue;
        instruction.text++;
        g_array_append_val(library.instructions, instruction);
        g_byte_array_set_size(library.bytes, (guint)instruction.address);
        for (at += 2; g_ascii_isxdigit(*at); at++)
            g_byte_array_append(library.bytes, &(uint8_t){(uint8_t)g_ascii_strtoull(at, &at, 16)}, 1);
    }
    return library;
}

static int compare_address(const void *left, const void *right)
{
    uint64_t a = ((const struct instruction *)left)->address;
    uint64_t b = ((const struct instruction *)right)->address;

    return (a > b) - (a < b);
}

static void assert_text(const struct instruction *instruction, const char *pattern)
{
    if (!g_regex_match_simple(pattern, instruction->text, 0, 0))
        fail_msg("%lx: \"%s\" is not %s", instruction->address, instruction->text, pattern);
}

static void check_slide(const struct instruction *first, size_t count, size_t slide)
{
    uint64_t site = first->address + slide;
    size_t i = 0;

    for (; first[i].address < site; i++)
        assert_text(&first[i], HARMLESS);
    assert_int_equal(first[i].address, site);
    assert_text(&first[i], EMULATED);
    for (; i < count; i++) {
        const char *operand = first[i].text + strcspn(first[i].text, " ");
        uint64_t target = first[i].text[0] == 'j' ? g_ascii_strtoull(operand, NULL, 16) : 0;
        assert_false(target > first->address && target <= site);
    }
}

static void check_sites(const struct instruction *first, size_t count, const char *pattern,
                        const uint32_t *offsets, size_t found)
{
    size_t seen = 0;

    for (size_t i = 0; i < count; i++) {
        const char *text = first[i].text + (g_str_has_prefix(first[i].text, "repz ") ? 5 : 0);
        if (!g_str_has_prefix(text, pattern))
            continue;
        assert_true(seen < found);
        assert_int_equal(first->address + offsets[seen++], first[i].address);
    }
    assert_int_equal(seen, found);
}

static size_t check_function(const struct library *library, guint index, size_t size)
{
    const struct instruction *first = &g_array_index(library->instructions, struct instruction, index);
    const uint8_t *code = library->bytes->data + first->address;
    size_t slide = x86_slide(code, size);
    uint32_t offsets[MAX_SITES];
    size_t count = 0;

    while (index + count < library->instructions->len && first[count].address < first->address + size)
        count++;
    if (slide)
        check_slide(first, count, slide);
    check_sites(first, count, "ret", offsets, x86_find_returns(code, size, offsets, MAX_SITES));
    check_sites(first, count, "call   *", offsets, x86_find_indirect_calls(code, size, offsets, MAX_SITES));
    return slide;
}

static struct tally check_exports(const char *path)
{
    struct library library = disassemble(path);
    g_autofree char *listing =
        shell_output("nm -DS --defined-only '%s' | awk 'NF == 4 && $3 ~ /[TW]/ {print $1, $2, $4}'", path);
    g_auto(GStrv) lines = g_strsplit(g_strchomp(listing), "\n", 0);
    struct tally tally = {.names = g_string_new(NULL)};

    for (char **line = lines; *line; line++) {
        char *rest;
        struct instruction key = {.address = g_ascii_strtoull(*line, &rest, 16)};
        size_t size = g_ascii_strtoull(rest, &rest, 16);
        guint index;

        if (!g_array_binary_search(library.instructions, &key, compare_address, &index))
            continue; /* outside .text */
        tally.functions++;
        tally.pushes +=
            g_str_has_prefix(g_array_index(library.instructions, struct instruction, index).text, "push");
        if (check_function(&library, index, size)) {
            tally.slid++;
            g_string_append_printf(tally.names, "%s ", rest);
        }
    }
    print_message("%s: of %u exports, %u slide and %u begin with a push\n", path, tally.functions, tally.slid,
                  tally.pushes);
    g_free(library.listing);
    g_array_unref(library.instructions);
    g_byte_array_unref(library.bytes);
    return tally;
}

static void check_library(const char *path, unsigned least_percent_cheap)
{
    struct tally tally = check_exports(path);

    g_string_free(tally.names, true);
    assert_true(tally.functions >= 100);
    assert_true((tally.slid + tally.pushes) * 100 >= tally.functions * least_percent_cheap);
}

static void most_opencl_exports_slide_safely(UNUSED void **state)
{
    g_autofree char *path = system_library("libOpenCL.so.1");
    const char *extra = getenv("GPUTRACE_EXTRA_LOADERS");
    g_auto(GStrv) others = g_strsplit(extra ? extra : "", ":", 0);

    check_library(path, 75);
    for (char **other = others; *other; other++)
        if (**other)
            check_library(*other, 50);
}

static void libc_and_hsa_decode_as_objdump_has_them(UNUSED void **state)
{
    g_autofree char *libc = system_library("libc.so.6");
    g_autofree char *hsa = system_library("libhsa-runtime64.so.1");

    check_library(libc, 25);
    check_library(hsa, 0);
}

static void thunks_of_every_build_slide_only_where_safe(UNUSED void **state)
{
    static const char *const builds[] = {
        "cc -O0",    "cc -O2",    "cc -Os",    "cc -O0 -fcf-protection",    "cc -O2 -fcf-protection",
        "clang -O0", "clang -O2", "clang -Os", "clang -O0 -fcf-protection", "clang -O2 -fcf-protection"};
    g_autofree char *path = workshop_path("thunks.so");

    for (size_t i = 0; i < ARRAY_SIZE(builds); i++) {
        shell("%s -shared -fPIC " FIXTURES "/thunks.c -o '%s'", builds[i], path);
        struct tally tally = check_exports(path);
        g_autofree char *slid = g_string_free(tally.names, false);
        bool optimised = strstr(builds[i], "-O2");

        assert_int_equal(tally.functions, 6);
        if (optimised || strstr(builds[i], "-fcf-protection"))
            assert_non_null(strstr(slid, " layered "));
        if (optimised)
            assert_null(strstr(slid, " unchecked "));
        assert_null(strstr(slid, " switches "));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(most_opencl_exports_slide_safely),
        cmocka_unit_test(libc_and_hsa_decode_as_objdump_has_them),
        cmocka_unit_test(thunks_of_every_build_slide_only_where_safe),
    };
    return cmocka_run_group_tests(tests, workshop_open, workshop_close);
}
