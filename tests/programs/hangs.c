/* Waits that may never end, but that nothing proves endless. */
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "scenario.h"
#include "waiting.h"

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER, other_lock = PTHREAD_MUTEX_INITIALIZER;
static volatile bool is_done;

static bool way_is(const char *way)
{
    return !strcmp(arguments[0], way);
}

SITE static void stall(void)
{
    static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    bool yields = way_is("yield"), spins = way_is("spin");

    while (!is_done) {
        if (spins)
            continue;
        struct timespec soon = from_now(CLOCK_REALTIME, 10);
        if (yields)
            sched_yield();
        else if (way_is("sleep"))
            nap_ms(10);
        else if (way_is("poll"))
            poll(NULL, 0, 10);
        else if (way_is("timed") && !pthread_mutex_lock(&other_lock)) {
            pthread_cond_timedwait(&never, &other_lock, &soon);
            OK(pthread_mutex_unlock(&other_lock));
        } else
            await_nothing();
    }
}

static void *hold_and_stall(void *unused)
{
    OK(pthread_mutex_lock(&table_lock));
    meet();
    stall(); // @stall
    OK(pthread_mutex_unlock(&table_lock));
    return NULL;
}

static void *look_up(void *unused)
{
    OK(pthread_mutex_lock(&table_lock)); // @look-up
    OK(pthread_mutex_unlock(&table_lock));
    return NULL;
}

/* WAY */
SCENARIO(stuck_holder)
{
    plan_meeting(2);
    pthread_t holder = spawn(hold_and_stall, 0);
    meet();
    pthread_t waiters[5];
    REPEAT(5)
        waiters[lap] = spawn(look_up, 0);
    checkpoint("waiting");
    is_done = true;
    OK(pthread_join(holder, NULL));
    REPEAT(5)
        OK(pthread_join(waiters[lap], NULL));
}

static void exit_on_signal(int number)
{
    exit(0);
}

static void prepare_long_core_dump(void)
{
    OK(setrlimit(RLIMIT_CORE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}));
    MUST(mmap(NULL, 512UL * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) !=
         MAP_FAILED);
}

/* The main thread, which signals go to, is the one that is stuck. WAY, then "exit" or "dump". */
SCENARIO(stuck_main)
{
    if (!strcmp(arguments[1], "exit"))
        signal(SIGTERM, exit_on_signal);
    else
        prepare_long_core_dump();
    plan_meeting(2);
    spawn(hold_and_stall, 0);
    meet();
    look_up(NULL);
}

static void *retry_for_other(void *is_first)
{
    OK(pthread_mutex_lock(is_first ? &table_lock : &other_lock));
    meet();
    for (;;) {
        struct timespec soon = from_now(CLOCK_REALTIME, 20);
        MUST(pthread_mutex_timedlock(is_first ? &other_lock : &table_lock, &soon)); // @retry
    }
}

SCENARIO(timed_cycle)
{
    plan_meeting(2);
    spawn(retry_for_other, 1);
    retry_for_other(NULL);
}

SCENARIO(upgrade_read_lock)
{
    static pthread_rwlock_t cache_lock = PTHREAD_RWLOCK_INITIALIZER;
    OK(pthread_rwlock_rdlock(&cache_lock));
    OK(pthread_rwlock_wrlock(&cache_lock)); // @upgrade
}

SCENARIO(load_joining_library)
{
    MUST(dlopen("libjoins_at_load.so", RTLD_NOW));
}

/* A heap profiler: it unwinds under its own spin lock, while another thread allocates under the loader's. */
static pthread_spinlock_t profiler_lock;

static int allocate(struct dl_phdr_info *module, size_t size, void *unused)
{
    meet();
    OK(pthread_spin_lock(&profiler_lock)); // @record-allocation
    return 1;
}

static void *walk_modules(void *unused)
{
    dl_iterate_phdr(allocate, NULL);
    return NULL;
}

SCENARIO(heap_profiler)
{
    plan_meeting(2);
    OK(pthread_spin_init(&profiler_lock, PTHREAD_PROCESS_PRIVATE));
    OK(pthread_spin_lock(&profiler_lock));
    spawn(walk_modules, 0);
    meet();
    dl_iterate_phdr(allocate, NULL); // @unwind
}

static ssize_t allocate_and_write(void *cookie, const char *text, size_t size)
{
    void *volatile block = malloc(100 * KIB); // @malloc-in-malloc
    free(block);
    return (ssize_t)size;
}

/* malloc_stats() prints with the arena locked. malloc locks only once there has been a second thread. */
SCENARIO(malloc_inside_malloc)
{
    OK(pthread_join(spawn(finish, 0), NULL));
    MUST(stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = allocate_and_write}));
    OK(setvbuf(stderr, NULL, _IONBF, 0));
    malloc_stats();
}

static void flush_results(void)
{
    say("ready");
    stall(); // @flush-results
}

static void *finish_when_told(void *unused)
{
    checkpoint("waiting");
    is_done = true;
    return NULL;
}

/* WAY */
SCENARIO(stuck_exit_handler)
{
    OK(pthread_detach(spawn(finish_when_told, 0)));
    OK(atexit(flush_results));
}
