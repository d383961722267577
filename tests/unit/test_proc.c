/* From a mapping to its file's path, and from there to the very file. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>
#include <glib.h>

#include "base/proc.h"
#include "base/util.h"

#define PAGE 4096

static struct mapped_file file;

static const char *rebuild(const char *names, size_t size)
{
    struct mapping_record record = {.path_bytes = (uint16_t)size};

    memset(record.path, 'x', sizeof(record.path));
    memcpy(record.path, names, MIN(size, sizeof(record.path)));
    mapped_file_from_record(&file, &record);
    return file.path;
}

#define REBUILD(names) rebuild(names, sizeof(names))

static void names_from_last_to_first_become_a_path(void **state UNUSED)
{
    assert_string_equal(REBUILD("libc.so.6\0lib\0usr"), "/usr/lib/libc.so.6");
    assert_string_equal(REBUILD("a\0b\0c"), "/c/b/a");
    assert_string_equal(REBUILD("memfd:jit"), "/memfd:jit");
    assert_string_equal(REBUILD("new\nline\0my libs"), "/my libs/new\nline");
    assert_string_equal(rebuild("", 0), "");
}

static void any_bytes_of_any_length_give_a_path_that_fits(void **state UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    char names[MAPPING_PATH_BYTES + NAME_BYTES];

    for (int round = 0; round < 300; round++) {
        uint32_t one_nul_in = 1u << round % 14;
        for (size_t i = 0; i < sizeof(names); i++)
            names[i] = g_rand_int(random) % one_nul_in ? 'n' : '\0';
        size_t size = round % 3 ? g_rand_int(random) % (sizeof(names) + 1) : UINT16_MAX;
        assert_true(strnlen(rebuild(names, size), sizeof(file.path)) <= MIN(size, sizeof(names)));
    }
}

static void keep_if_at(const struct proc_mapping *mapping, void *wanted)
{
    if (mapping->file.start == ((struct proc_mapping *)wanted)->file.start)
        *(struct proc_mapping *)wanted = *mapping;
}

struct scratch {
    char *path;
    int fd;
    void *memory;
};

static int map_scratch_file(void **state)
{
    struct scratch *scratch = g_new0(struct scratch, 1);

    *state = scratch;
    scratch->fd = g_file_open_tmp("mapped file XXXXXX.so", &scratch->path, NULL);
    scratch->memory = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, scratch->fd, PAGE);
    return scratch->memory == MAP_FAILED || ftruncate(scratch->fd, 2L * PAGE);
}

static int remove_scratch_file(void **state)
{
    struct scratch *scratch = *state;

    munmap(scratch->memory, PAGE);
    close(scratch->fd);
    unlink(scratch->path);
    g_free(scratch->path);
    g_free(scratch);
    return 0;
}

static struct proc_mapping mapping_of(const struct scratch *scratch)
{
    struct proc_mapping mapping = {.file.start = (uintptr_t)scratch->memory};

    assert_int_equal(proc_visit_mappings(getpid(), keep_if_at, &mapping), 0);
    return mapping;
}

static uint64_t key_of(int fd)
{
    struct stat status;

    assert_int_equal(fstat(fd, &status), 0);
    return file_key(&status);
}

static void mapping_leads_to_its_file(void **state)
{
    const struct scratch *scratch = *state;
    struct proc_mapping mapping = mapping_of(scratch);
    AUTO_FREE char *path = realpath(scratch->path, NULL);
    AUTO_CLOSE int fd = mapped_file_open(&mapping.file, getpid());

    assert_string_equal(mapping.file.path, path);
    assert_int_equal(mapping.file.length, PAGE);
    assert_int_equal(mapping.file.offset, PAGE);
    assert_int_equal(mapping.protection, PROT_READ);
    assert_true(mapping.shared && !mapping.file.is_program);
    assert_int_equal(key_of(fd), key_of(scratch->fd));
}

/* Only root may open the old file, through map_files. */
static void file_that_took_the_path_is_not_mistaken_for_the_mapped_one(void **state)
{
    const struct scratch *scratch = *state;
    AUTO_FREE char *path = realpath(scratch->path, NULL);

    assert_true(g_file_set_contents(scratch->path, "a newer version", -1, NULL));
    struct proc_mapping mapping = mapping_of(scratch);
    AUTO_CLOSE int fd = mapped_file_open(&mapping.file, getpid());
    assert_string_equal(mapping.file.path, path);
    assert_true(fd < 0 || key_of(fd) == key_of(scratch->fd));
}

static void status_and_environment_are_read_by_whole_names(void **state UNUSED)
{
    AUTO_FREE char *path = proc_variable(getpid(), "PATH");

    assert_string_equal(path, getenv("PATH"));
    assert_null(proc_variable(getpid(), "PAT"));
    assert_int_equal(proc_status_number(getpid(), "Pid"), getpid());
    assert_int_equal(proc_status_number(getpid(), "PPid"), getppid());
    assert_int_equal(proc_status_number(getpid(), "id"), -1);
    assert_int_equal(proc_status_number(-1, "Pid"), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_from_last_to_first_become_a_path),
        cmocka_unit_test(any_bytes_of_any_length_give_a_path_that_fits),
        cmocka_unit_test_setup_teardown(mapping_leads_to_its_file, map_scratch_file, remove_scratch_file),
        cmocka_unit_test_setup_teardown(file_that_took_the_path_is_not_mistaken_for_the_mapped_one,
                                        map_scratch_file, remove_scratch_file),
        cmocka_unit_test(status_and_environment_are_read_by_whole_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
