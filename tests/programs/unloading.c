/* Libraries that are unloaded too early, or in time. The arguments are a library and its function. */
#include <dlfcn.h>
#include <glob.h>
#include <signal.h>
#include <sys/socket.h>

#include "scenario.h"

typedef void function(long);

static void *library;
static int sockets[2];

static void load(int flags)
{
    MUST(library = dlopen(arguments[0], RTLD_NOW | flags));
}

static function *find(const char *name)
{
    function *found = (function *)dlsym(library, name);
    MUST(found);
    return found;
}

SITE static void unload(void)
{
    OK(dlclose(library)); // @dlclose
}

static void start_worker(int flags)
{
    char byte;
    load(flags);
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    find(arguments[1])(sockets[1]);
    MUST(read(sockets[0], &byte, 1) == 1);
}

static void wake_worker(void)
{
    MUST(write(sockets[0], "", 1) == 1);
}

static bool is_other_thread_reading(void)
{
    glob_t threads;
    bool found = false;
    OK(glob("/proc/self/task/*/syscall", 0, NULL, &threads));
    for (size_t i = 0; i < threads.gl_pathc && !found; i++) {
        if (atoi(threads.gl_pathv[i] + strlen("/proc/self/task/")) == gettid())
            continue;
        FILE *file = fopen(threads.gl_pathv[i], "r");
        MUST(file);
        found = fgetc(file) == '0';
        fclose(file);
    }
    globfree(&threads);
    return found;
}

/* The worker is certain to be out of the library's code only once it sleeps in read(). */
static void await_sleeping_worker(void)
{
    while (!is_other_thread_reading())
        nap_ms(1);
}

SCENARIO(under_sleeping_thread)
{
    start_worker(0);
    await_sleeping_worker();
    unload();
}

SCENARIO(under_waking_thread)
{
    under_sleeping_thread();
    wake_worker();
    pause();
}

SCENARIO(after_join)
{
    start_worker(0);
    wake_worker();
    find("join_worker")(0);
    unload();
}

SCENARIO(kept_loaded)
{
    start_worker(RTLD_NODELETE);
    unload();
}

SCENARIO(stale_callback)
{
    load(0);
    function *callback = find("on_progress");
    unload();
    callback(0); // @stale_callback
}

static void *use_and_unload(void *unused)
{
    load(0);
    find("keep_cache_for_thread")(0);
    unload();
    return NULL;
}

SCENARIO(stale_key_destructor)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, use_and_unload, NULL));
    OK(pthread_join(thread, NULL));
}

static void on_fault(int number)
{
    _exit(2);
}

static void on_fault_too(int number)
{
    _exit(3);
}

SCENARIO(handler_is_borrowed)
{
    signal(SIGSEGV, on_fault); // @own-handler
    load(0);
    find("take_signal")(0);
    find("give_signal_back")(0);
}

SCENARIO(handlers_take_turns)
{
    load(0);
    find("take_signal")(0);
    find("give_signal_back")(0);
    signal(SIGSEGV, on_fault);
    signal(SIGSEGV, on_fault_too);
}
