/* Reads real libraries as the dynamic loader does, knows what each is for, and survives damaged ones. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <gnu/libc-version.h>
#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <cmocka.h>
#include <glib.h>

#include "api/library.h"
#include "base/util.h"
#include "helper/plan.h"

#define ROUNDS 800

static struct elf_image image;

/* The loader finds the file. Returns its handle. */
static void *read_library(const char *name, struct link_map **map)
{
    void *library = dlopen(name, RTLD_LAZY);

    if (!library || dlinfo(library, RTLD_DI_LINKMAP, map))
        g_error("%s", dlerror());
    assert_int_equal(elf_image_read(&image, open((*map)->l_name, O_RDONLY | O_CLOEXEC)), 0);
    return library;
}

/* Without loading it, since a runtime's constructors start threads and leak. */
static int open_beside_libc(const char *name)
{
    Dl_info libc;

    assert_true(dladdr((void *)gnu_get_libc_version, &libc));
    g_autofree char *folder = g_path_get_dirname(libc.dli_fname);
    g_autofree char *pattern = g_build_filename(folder, name, NULL);
    glob_t found;
    if (glob(pattern, 0, NULL, &found))
        g_error("there is no %s; `make test` installs it", pattern);
    int fd = open(found.gl_pathv[0], O_RDONLY | O_CLOEXEC);
    globfree(&found);
    return fd;
}

static unsigned roles_of(int fd, bool is_program)
{
    AUTO_CLOSE int owned = fd;

    assert_int_equal(elf_image_read(&image, owned), 0);
    return library_roles(&image, is_program);
}

static void collect(const char *name, const Elf64_Sym *symbol, void *symbols)
{
    g_hash_table_insert(symbols, g_strdup(name), g_memdup2(symbol, sizeof(*symbol)));
}

static GHashTable *new_symbols(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static void exports_are_where_the_loader_finds_them(void **state UNUSED)
{
    g_autoptr(GHashTable) symbols = new_symbols();
    struct link_map *map;
    void *library = read_library("libglib-2.0.so.0", &map);
    GHashTableIter each;
    const char *name;
    const Elf64_Sym *symbol;

    elf_image_visit_exports(&image, collect, symbols);
    assert_true(g_hash_table_size(symbols) > 1000);
    g_hash_table_iter_init(&each, symbols);
    while (g_hash_table_iter_next(&each, (void **)&name, (void **)&symbol)) {
        uint8_t code[4];
        assert_true(elf_image_exports(&image, name));
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        assert_int_equal(map->l_addr + symbol->st_value, (uintptr_t)dlsym(library, name));
        assert_true(elf_image_copy(&image, symbol->st_value, code, sizeof(code)));
        assert_memory_equal(code, dlsym(library, name), sizeof(code));
    }
    assert_false(elf_image_exports(&image, "malloc")); /* which it imports */
    assert_false(elf_image_exports(&image, "g_mallo"));
    close(image.fd);
    dlclose(library);
}

/* glibc has both kinds of table. */
static void classic_hash_table_gives_the_same_exports(void **state UNUSED)
{
    AUTO_CLOSE int fd = open_beside_libc("libc.so.6");
    g_autoptr(GHashTable) by_gnu = new_symbols();
    g_autoptr(GHashTable) by_classic = new_symbols();

    assert_int_equal(elf_image_read(&image, fd), 0);
    elf_image_visit_exports(&image, collect, by_gnu);
    ((Elf64_Dyn *)elf_image_dynamic(&image, DT_GNU_HASH))->d_tag = DT_DEBUG;
    elf_image_visit_exports(&image, collect, by_classic);
    assert_int_equal(g_hash_table_size(by_classic), g_hash_table_size(by_gnu));
    assert_true(elf_image_exports(&image, "pthread_create"));
    assert_false(elf_image_exports(&image, "_rtld_global"));
}

static void function_size_reaches_the_next_function(void **state UNUSED)
{
    AUTO_CLOSE int fd = open_beside_libc("libc.so.6");
    g_autoptr(GHashTable) symbols = new_symbols();

    assert_int_equal(elf_image_read(&image, fd), 0);
    elf_image_visit_exports(&image, collect, symbols);
    for (const char *const *name = (const char *const[]){"exit", "pthread_create", "qsort", NULL}; *name;
         name++) {
        const Elf64_Sym *symbol = g_hash_table_lookup(symbols, *name);
        assert_in_range(elf_image_function_size(&image, symbol->st_value), symbol->st_size,
                        symbol->st_size + 63);
    }
    assert_int_equal(elf_image_function_size(&image, UINT64_MAX), 0);
}

static void program_shows_its_interpreter_and_static_symbols(void **state UNUSED)
{
    AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    g_autoptr(GHashTable) symbols = new_symbols();
    char text[64];

    assert_int_equal(elf_image_read(&image, fd), 0);
    assert_true(elf_image_interpreter(&image, text, sizeof(text)));
    assert_string_equal(text, "/lib64/ld-linux-x86-64.so.2");
    assert_false(elf_image_interpreter(&image, text, 8));
    elf_image_visit_symtab(&image, collect, symbols);
    assert_true(g_hash_table_contains(symbols, __func__));
    assert_false(elf_image_exports(&image, __func__));
}

static void each_library_has_its_role(void **state UNUSED)
{
    static const struct {
        const char *name;
        unsigned roles;
    } libraries[] = {
        {"libc.so.6", ROLE_LIBC | ROLE_ALLOCATOR | ROLE_PLUMBING},
        {"ld-linux-x86-64.so.2", ROLE_LOADER | ROLE_PLUMBING},
        {"libstdc++.so.6", ROLE_PLUMBING},
        {"libgcc_s.so.1", ROLE_PLUMBING},
        {"libOpenCL.so.1", 1 << API_OPENCL},
        {"libpocl.so.*", ROLE_OPENCL_DRIVER},
        {"libhsa-runtime64.so.1", 1 << API_HSA},
        {"libamdhip64.so.*", 1 << API_HIP},
        {"libglib-2.0.so.0", 0},
    };

    for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
        unsigned roles = roles_of(open_beside_libc(libraries[i].name), false);
        if (roles != libraries[i].roles)
            fail_msg("%s has the roles %#x", libraries[i].name, roles);
    }
    assert_int_equal(roles_of(open("/proc/self/exe", O_RDONLY | O_CLOEXEC), true), ROLE_PROGRAM);
}

static int copy_of(const char *name, size_t *size)
{
    AUTO_CLOSE int original = open_beside_libc(name);
    int copy = memfd_create("damaged", MFD_CLOEXEC);

    *size = (size_t)lseek(original, 0, SEEK_END);
    assert_int_equal(sendfile(copy, original, &(off_t){0}, *size), *size);
    return copy;
}

static void file_for_another_machine_or_of_another_kind_is_refused(void **state UNUSED)
{
    size_t size;
    AUTO_CLOSE int fd = copy_of("libOpenCL.so.1", &size);

    assert_int_equal(pwrite(fd, &(uint16_t){EM_AARCH64}, 2, offsetof(Elf64_Ehdr, e_machine)), 2);
    assert_int_equal(elf_image_read(&image, fd), -ENOEXEC);
    assert_int_equal(pwrite(fd, &(uint16_t){EM_X86_64}, 2, offsetof(Elf64_Ehdr, e_machine)), 2);
    assert_int_equal(pwrite(fd, "#!", 2, 0), 2);
    assert_int_equal(elf_image_read(&image, fd), -ENOEXEC);
    assert_int_equal(elf_image_read(&image, -1), -ENOEXEC);
}

/* Asks all that the helper asks of a file. Returns whether it still passes for an OpenCL loader. */
static bool examine(int fd)
{
    char text[64];

    if (elf_image_read(&image, fd))
        return false;
    for (size_t i = 0; i < image.dynamic_count; i++)
        if (elf_image_string(&image, &image.dynamic[i], text, sizeof(text)))
            assert_true(strnlen(text, sizeof(text)) < sizeof(text));
    elf_image_interpreter(&image, text, sizeof(text));
    elf_image_function_size(&image, image.entry);
    AUTO_FREE struct plan *plan = plan_make(&image, &api_opencl, true);
    return library_roles(&image, true) & 1u << API_OPENCL && plan->count > 50;
}

static void damaged_section_headers_cost_nothing(void **state UNUSED)
{
    size_t size;
    AUTO_CLOSE int fd = copy_of("libOpenCL.so.1", &size);

    assert_int_equal(pwrite(fd, &(uint64_t){size - 7}, 8, offsetof(Elf64_Ehdr, e_shoff)), 8);
    assert_true(examine(fd));
}

static void truncated_file_is_survived(void **state UNUSED)
{
    size_t size;
    AUTO_CLOSE int fd = copy_of("libOpenCL.so.1", &size);

    assert_true(examine(fd));
    while (size > 16) {
        assert_int_equal(ftruncate(fd, (off_t)(size -= size / 8)), 0);
        examine(fd);
    }
    assert_false(examine(fd));
}

static uint64_t offset_of_table(int64_t tag)
{
    uint64_t offset = 0;

    assert_true(elf_image_file_offset(&image, elf_image_dynamic(&image, tag)->d_un.d_ptr, &offset));
    return offset;
}

static void damaged_tables_are_survived(void **state UNUSED)
{
    static const uint32_t edges[] = {0, 1, 0xff, 0xffff, 0xfffff, INT32_MAX, UINT32_MAX};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    size_t size;
    AUTO_CLOSE int fd = copy_of("libOpenCL.so.1", &size);
    unsigned recognised = 0;

    assert_int_equal(elf_image_read(&image, fd), 0);
    const struct {
        uint64_t start, words;
    } tables[] = {
        {0, 150},
        {elf_image_segment(&image, PT_DYNAMIC)->p_offset, 120},
        {elf_image_segment(&image, PT_GNU_EH_FRAME)->p_offset, 4},
        {offset_of_table(DT_GNU_HASH), 4},
        {offset_of_table(DT_GNU_HASH), 300},
        {offset_of_table(DT_SYMTAB), 900},
    };
    for (int round = 0; round < ROUNDS; round++) {
        size_t table = g_rand_int(random) % ARRAY_SIZE(tables);
        off_t at = (off_t)(tables[table].start + g_rand_int(random) % tables[table].words * 4);
        uint32_t damage =
            g_rand_boolean(random) ? edges[g_rand_int(random) % ARRAY_SIZE(edges)] : g_rand_int(random);
        uint32_t former;
        assert_int_equal(pread(fd, &former, 4, at), 4);
        assert_int_equal(pwrite(fd, &damage, 4, at), 4);
        recognised += examine(fd);
        assert_int_equal(pwrite(fd, &former, 4, at), 4);
    }
    assert_in_range(recognised, ROUNDS / 2, ROUNDS - ROUNDS / 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exports_are_where_the_loader_finds_them),
        cmocka_unit_test(classic_hash_table_gives_the_same_exports),
        cmocka_unit_test(function_size_reaches_the_next_function),
        cmocka_unit_test(program_shows_its_interpreter_and_static_symbols),
        cmocka_unit_test(each_library_has_its_role),
        cmocka_unit_test(file_for_another_machine_or_of_another_kind_is_refused),
        cmocka_unit_test(damaged_section_headers_cost_nothing),
        cmocka_unit_test(truncated_file_is_survived),
        cmocka_unit_test(damaged_tables_are_survived),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
