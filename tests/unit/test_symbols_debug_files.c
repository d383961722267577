#include <elf.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "fixtures/subject.h"

#define BUILD_ID "0011223344556677"
#define BY_BUILD_ID "usr/lib/debug/.build-id/00/11223344556677.debug"

/* Makes root/bin/app, stripped and linked to app.debug, which is left outside the root. */
static uint64_t build_stripped(const char *build_id)
{
    shell("cc -O2 -g -Wl,--build-id=%s " FIXTURES "/inlined.c -o \"$OUT/app\"; cd \"$OUT\"; rm -rf root;"
          "mkdir -p root/bin/.debug root/usr/lib/debug/bin root/usr/lib/debug/.build-id/00;"
          "objcopy --only-keep-debug --compress-debug-sections app app.debug;"
          "objcopy -S --add-gnu-debuglink=app.debug app root/bin/app",
          build_id);
    return marked_address("app", "nested");
}

static void assert_frames_in_root(uint64_t address, const char *pattern)
{
    g_autofree char *folder = workshop_path("root");
    AUTO_CLOSE int root = open(folder, O_PATH | O_CLOEXEC);
    int fd = openat(root, "bin/app", O_RDONLY | O_CLOEXEC);
    AUTO_SUBJECT subject = {fd, symbols_open(fd, root, "/bin/app")};

    assert_frames(&subject, address, pattern);
}

static void debug_files_are_found_in_the_targets_root(UNUSED void **state)
{
    static const char *const places[] = {BY_BUILD_ID, "bin/app.debug", "bin/.debug/app.debug",
                                         "usr/lib/debug/bin/app.debug"};
    uint64_t address = build_stripped("0x" BUILD_ID);

    assert_frames_in_root(address, "");
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        shell("cd \"$OUT\"; cp app.debug root/%s", places[i]);
        assert_frames_in_root(address, NESTED_FRAMES);
        shell("rm \"$OUT/root/%s\"", places[i]);
    }
}

static void a_file_without_section_headers_still_finds_its_debug_file(UNUSED void **state)
{
    uint64_t address = build_stripped("0x" BUILD_ID);

    shell("cd \"$OUT\"; cp app.debug root/" BY_BUILD_ID "; zero() { dd if=/dev/zero of=root/bin/app bs=1 "
          "seek=$1 count=$2 conv=notrunc status=none; }; zero %zu 8; zero %zu 4",
          offsetof(Elf64_Ehdr, e_shoff), offsetof(Elf64_Ehdr, e_shnum));
    assert_frames_in_root(address, NESTED_FRAMES);
}

static void our_own_root_is_searched_next(UNUSED void **state)
{
    g_autofree char *libc = system_library("libc.so.6");
    AUTO_SUBJECT ours = subject_open(libc);

    shell("cd \"$OUT\"; rm -rf root; mkdir -p root/bin; cp '%s' root/bin/app", libc);
    assert_frames_in_root(address_of(&ours, "exit"), "exit exit.c:*");
}

static void a_debug_file_of_another_build_is_refused(UNUSED void **state)
{
    build_stripped("0xffeeddccbbaa9988");
    shell("cd \"$OUT\"; mv app.debug other.debug");
    uint64_t address = build_stripped("0x" BUILD_ID);
    shell("cd \"$OUT\"; cp other.debug root/bin/app.debug; cp other.debug root/" BY_BUILD_ID);
    assert_frames_in_root(address, "");
}

static void without_a_build_id_the_checksum_decides(UNUSED void **state)
{
    uint64_t address = build_stripped("none");

    shell("cd \"$OUT\"; cp app.debug root/bin");
    assert_frames_in_root(address, NESTED_FRAMES);
    shell("echo >>\"$OUT/root/bin/app.debug\"");
    assert_frames_in_root(address, "");
}

static void links_and_fifos_in_the_root_lead_nowhere(UNUSED void **state)
{
    uint64_t address = build_stripped("0x" BUILD_ID);

    shell("cd \"$OUT\"; ln -s \"$OUT/app.debug\" root/bin/app.debug; mkfifo root/" BY_BUILD_ID);
    assert_frames_in_root(address, "");
}

static void dwz_files_are_followed_by_either_kind_of_path(UNUSED void **state)
{
    static const char *const names[] = {"/bin/.debug/common", ".debug/common"};

    shell("c++ -O2 -g " FIXTURES "/inlined.cpp -o \"$OUT/cxx\"");
    uint64_t address = marked_address("cxx", "anonymous");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        shell(
            "cd \"$OUT\"; rm -rf root; mkdir -p root/bin/.debug; cd root/bin; cp ../../cxx app; cp app twin;"
            "dwz -m .debug/common -M %s app twin",
            names[i]);
        assert_frames_in_root(address,
                              "gpu::(anonymous namespace)::Hidden::touch *:300 < gpu::run(int) *:701");
        shell("rm \"$OUT/root/bin/.debug/common\"");
        assert_frames_in_root(address, "? inlined.cpp:300 < gpu::run(int) inlined.cpp:701");
    }
}

/* A FIFO stands for any file that it would be harmful to open. Holding it open keeps a faulty
 * reader from blocking. */
static void assert_never_opened(const char *name, const char *pattern)
{
    g_autofree char *path = workshop_path(name);
    char events[256];

    assert_int_equal(unlink(path), 0);
    assert_int_equal(mkfifo(path, 0600), 0);
    AUTO_CLOSE int holder = open(path, O_RDWR | O_CLOEXEC);
    AUTO_CLOSE int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    assert_true(holder >= 0 && inotify_add_watch(watch, path, IN_CLOSE_NOWRITE) >= 0);
    AUTO_SUBJECT subject = subject_open("app");
    assert_frames(&subject, marked_address("app", "nested"), pattern);
    assert_int_equal(read(watch, events, sizeof(events)), -1);
}

static void libdw_opens_no_path_that_the_file_names(UNUSED void **state)
{
    shell("cc -O2 -g " FIXTURES "/inlined.c -o \"$OUT/app\"; cd \"$OUT\"; cp app twin;"
          "dwz -m \"$OUT/common\" app twin");
    assert_never_opened("common", "*outer inlined.c:300");
    shell("cc -O2 -g -gsplit-dwarf -c " FIXTURES
          "/inlined.c -o \"$OUT/app.o\"; cd \"$OUT\"; cc app.o -o app");
    assert_never_opened("app.dwo", "outer mark.h:100");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(debug_files_are_found_in_the_targets_root),
        cmocka_unit_test(a_file_without_section_headers_still_finds_its_debug_file),
        cmocka_unit_test(our_own_root_is_searched_next),
        cmocka_unit_test(a_debug_file_of_another_build_is_refused),
        cmocka_unit_test(without_a_build_id_the_checksum_decides),
        cmocka_unit_test(links_and_fifos_in_the_root_lead_nowhere),
        cmocka_unit_test(dwz_files_are_followed_by_either_kind_of_path),
        cmocka_unit_test(libdw_opens_no_path_that_the_file_names),
    };
    return cmocka_run_group_tests(tests, workshop_open, workshop_close);
}
