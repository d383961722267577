/* Runs in a network of its own, with only a loopback device: debuginfod listens on every address
 * that it has, and no other server may be reached. */
#include <dlfcn.h>
#include <errno.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/file.h"
#include "fixtures/subject.h"

#define PORT "8002"
#define SERVER "http://127.0.0.1:" PORT

static GPid server;

static bool write_own(const char *name, const char *text)
{
    AUTO_CLOSE int fd = file_open(O_WRONLY, "/proc/self/%s", name);

    return write(fd, text, strlen(text)) > 0;
}

static bool map_to_itself(const char *map, unsigned id)
{
    g_autofree char *line = g_strdup_printf("%u %u 1", id, id);

    return write_own(map, line);
}

static bool enter_private_network(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    uid_t user = geteuid();
    gid_t group = getegid();

    if (unshare(CLONE_NEWNET) != 0 &&
        (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0 || !write_own("setgroups", "deny") ||
         !map_to_itself("uid_map", user) || !map_to_itself("gid_map", group)))
        return false;
    AUTO_CLOSE int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return ioctl(control, SIOCSIFFLAGS, &loopback) == 0;
}

static void die_with_parent(UNUSED void *context)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static int start_server(void **state)
{
    assert_int_equal(workshop_open(state), 0);
    g_autofree char *served = workshop_path("served");
    g_autofree char *cache = workshop_path("cache");
    char *argv[] = {"debuginfod", "-F", "-d", ":memory:", "-p", PORT, served, NULL};

    setenv("DEBUGINFOD_CACHE_PATH", cache, 1);
    setenv("no_proxy", "*", 1);
    shell("mkdir \"$OUT/served\"; cc -O2 -g -Wl,--build-id " FIXTURES "/inlined.c -o \"$OUT/served/app\";"
          "cc -O1 -Wl,--build-id " FIXTURES "/inlined.c -o \"$OUT/unknown\"; cd \"$OUT/served\"; cp app twin;"
          "dwz -m common app twin; rm twin; objcopy -g app ../app");
    assert_true(g_spawn_async(NULL, argv, NULL,
                              G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL |
                                  G_SPAWN_STDERR_TO_DEV_NULL,
                              die_with_parent, NULL, &server, NULL));
    /* The client remembers a miss, so each try starts without a cache. */
    shell("cd \"$OUT\"; export DEBUGINFOD_URLS=" SERVER "; for try in $(seq 300); do rm -rf cache;"
          "if debuginfod-find debuginfo ./app && debuginfod-find debuginfo served/common; then "
          "rm -r cache; exit; fi 2>/dev/null; sleep 0.1; done; false");
    return 0;
}

static int stop_server(void **state)
{
    if (server > 0 && kill(server, SIGKILL) == 0)
        waitpid(server, NULL, 0);
    return workshop_close(state);
}

static void nothing_is_downloaded_unless_allowed_and_set_up(UNUSED void **state)
{
    uint64_t address = marked_address("app", "nested");
    AUTO_SUBJECT not_set_up = subject_open("app");
    AUTO_SUBJECT not_allowed = subject_open("app");

    setenv("DEBUGINFOD_URLS", "", 1);
    assert_false(symbols_allow_download(not_set_up.symbols));
    assert_frames(&not_set_up, address, NESTED_SYMBOL);
    setenv("DEBUGINFOD_URLS", SERVER, 1);
    assert_frames(&not_allowed, address, NESTED_SYMBOL);
    assert_null(dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NOLOAD));
}

static void a_download_adds_lines_and_keeps_earlier_names_alive(UNUSED void **state)
{
    struct source_frame earlier[SYMBOLS_MAX_INLINED];
    uint64_t address = marked_address("app", "nested");
    AUTO_SUBJECT subject = subject_open("app");

    setenv("DEBUGINFOD_URLS", SERVER, 1);
    assert_int_equal(symbols_resolve(subject.symbols, address, earlier), 1);
    assert_true(symbols_allow_download(subject.symbols));
    assert_frames(&subject, address, NESTED_FRAMES);
    assert_false(symbols_allow_download(subject.symbols));
    assert_string_equal(earlier[0].function, "outer");
}

static void a_file_with_all_its_dwarf_needs_no_download(UNUSED void **state)
{
    AUTO_SUBJECT subject = subject_open("served/app");

    setenv("DEBUGINFOD_URLS", SERVER, 1);
    assert_false(symbols_allow_download(subject.symbols));
}

static void a_failed_download_loses_no_names(UNUSED void **state)
{
    AUTO_SUBJECT subject = subject_open("unknown");

    setenv("DEBUGINFOD_URLS", SERVER, 1);
    assert_true(symbols_allow_download(subject.symbols));
    assert_frames(&subject, marked_address("unknown", "nested"), NESTED_SYMBOL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_is_downloaded_unless_allowed_and_set_up),
        cmocka_unit_test(a_download_adds_lines_and_keeps_earlier_names_alive),
        cmocka_unit_test(a_file_with_all_its_dwarf_needs_no_download),
        cmocka_unit_test(a_failed_download_loses_no_names),
    };

    if (!enter_private_network()) {
        print_error("cannot make a network namespace (%s): run this test as root\n", strerror(errno));
        return 1;
    }
    return cmocka_run_group_tests(tests, start_server, stop_server);
}
