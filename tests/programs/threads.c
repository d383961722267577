/* Thread lifetimes. Also built statically, and against a glibc with a separate libpthread. */
#include <errno.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <threads.h>

#include "scenario.h"

static sem_t gate;

static void *pass_gate(void *unused)
{
    while (sem_wait(&gate)) {
    }
    return NULL;
}

static void *detach_self(void *unused)
{
    OK(pthread_detach(pthread_self()));
    return NULL;
}

static void *join_other(void *thread)
{
    OK(pthread_join((pthread_t)thread, NULL));
    return NULL;
}

static int finish_c11(void *unused)
{
    return 0;
}

SITE static pthread_t start(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, body, argument));
    return thread;
}

static int timed_join(pthread_t thread, long ms)
{
    struct timespec deadline = from_now(CLOCK_REALTIME, ms);
    return pthread_timedjoin_np(thread, NULL, &deadline);
}

static int clock_join(pthread_t thread, long ms)
{
#if __GLIBC_PREREQ(2, 31)
    struct timespec deadline = from_now(CLOCK_MONOTONIC, ms);
    return pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline);
#else
    return timed_join(thread, ms);
#endif
}

static void let_all_finish(void)
{
    OK(sem_post(&gate));
    await_thread_count(1);
}

static void set_default_state(int state)
{
    pthread_attr_t attributes;
    OK(pthread_attr_init(&attributes));
    OK(pthread_attr_setdetachstate(&attributes, state));
    OK(pthread_setattr_default_np(&attributes));
}

/* 50 laps of 7 joins. glibc reuses the pthread_t values all the time. */
SCENARIO(every_join)
{
    REPEAT(50) {
        thrd_t c11;
        OK(pthread_join(start(finish, NULL), NULL));
        OK(timed_join(start(finish, NULL), 60000));
        OK(clock_join(start(finish, NULL), 60000));
        OK(pthread_join(start(join_other, (void *)start(finish, NULL)), NULL));
        MUST(thrd_create(&c11, finish_c11, NULL) == thrd_success && thrd_join(c11, NULL) == thrd_success);
        for (pthread_t thread = start(finish, NULL); pthread_tryjoin_np(thread, NULL);)
            sched_yield();
    }
}

/* 50 laps of 5 detached threads. */
SCENARIO(every_detach)
{
    pthread_attr_t detached;
    OK(pthread_attr_init(&detached));
    OK(pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED));
    REPEAT(50) {
        thrd_t c11;
        pthread_t thread;
        OK(pthread_create(&thread, &detached, finish, NULL));
        MUST(thrd_create(&c11, finish_c11, NULL) == thrd_success && thrd_detach(c11) == thrd_success);
        start(detach_self, NULL);
        OK(pthread_detach(start(pass_gate, NULL)));
        thread = start(finish, NULL);
        let_all_finish();
        OK(pthread_detach(thread));
    }
}

SCENARIO(never_joined)
{
    REPEAT(4) {
        OK(pthread_join(start(finish, NULL), NULL));
        start(finish, NULL); // @never-joined
    }
    await_thread_count(1);
}

SCENARIO(c11_never_joined)
{
    thrd_t thread;
    MUST(thrd_create(&thread, finish_c11, NULL) == thrd_success); // @c11-never-joined
    await_thread_count(1);
}

/* A join of the kind that the argument names, which leaves the thread unjoined. */
static void fail_to_join(pthread_t thread)
{
    const char *how = arguments[0];
    if (strcmp(how, "try") == 0) {
        MUST(pthread_tryjoin_np(thread, NULL) == EBUSY);
    } else if (strcmp(how, "cancelled") == 0) {
        void *result;
        pthread_t joiner = start(join_other, (void *)thread);
        nap_ms(100);
        OK(pthread_cancel(joiner));
        OK(pthread_join(joiner, &result));
        MUST(result == PTHREAD_CANCELED);
    } else {
        MUST((strcmp(how, "timed") == 0 ? timed_join : clock_join)(thread, 20) == ETIMEDOUT);
    }
}

SCENARIO(join_given_up)
{
    fail_to_join(start(pass_gate, NULL)); // @join-given-up
    let_all_finish();
}

SCENARIO(join_retried)
{
    pthread_t thread = start(pass_gate, NULL);
    fail_to_join(thread);
    let_all_finish();
    OK(pthread_join(thread, NULL));
}

SCENARIO(default_detached)
{
    set_default_state(PTHREAD_CREATE_DETACHED);
    REPEAT(3)
        start(finish, NULL);
    set_default_state(PTHREAD_CREATE_JOINABLE);
    start(finish, NULL); // @joinable-again
    await_thread_count(1);
}

SCENARIO(no_room_for_stack)
{
    pthread_t thread;
    pthread_attr_t huge;
    OK(pthread_attr_init(&huge));
    OK(pthread_attr_setstacksize(&huge, 1UL << 60));
    MUST(pthread_create(&thread, &huge, finish, NULL) != 0);
    start(finish, NULL); // @after-failed-create
    await_thread_count(1);
}

/* glibc starts the kernel's thread, fails to set its affinity, and disposes of it by itself. */
SCENARIO(no_such_cpu)
{
    pthread_t thread;
    pthread_attr_t pinned;
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(CPU_SETSIZE - 1, &cpus);
    OK(pthread_attr_init(&pinned));
    OK(pthread_attr_setaffinity_np(&pinned, sizeof(cpus), &cpus));
    MUST(pthread_create(&thread, &pinned, finish, NULL) == EINVAL);
    await_thread_count(1);
}

static pthread_t logger;

static void join_logger(void)
{
    OK(pthread_join(logger, NULL));
}

SCENARIO(joined_by_exit_handler)
{
    logger = start(finish, NULL);
    await_thread_count(1);
    OK(atexit(join_logger));
}

SCENARIO(pool_runs_at_exit)
{
    REPEAT(6)
        start(pass_gate, NULL);
}

/* The child has a copy of a finished thread, which is not its to join. */
SCENARIO(fork_before_join)
{
    pthread_t thread = start(finish, NULL);
    await_thread_count(1);
    if (fork() == 0)
        exit(0);
    MUST(wait(NULL) > 0);
    OK(pthread_join(thread, NULL));
}

SCENARIO(older_than_the_attach)
{
    pthread_t finished = start(finish, NULL), running = start(pass_gate, NULL);
    OK(pthread_detach(start(pass_gate, NULL)));
    checkpoint("ready");
    OK(sem_post(&gate));
    let_all_finish();
    OK(pthread_join(finished, NULL));
    OK(pthread_join(running, NULL));
    start(finish, NULL); // @after-the-attach
    await_thread_count(1);
}

SCENARIO(leak_when_told)
{
    checkpoint("ready");
    leak_thread();
}

SCENARIO(leak_and_wait)
{
    leak_thread();
    checkpoint("leaked");
}

__attribute__((constructor)) static void close_gate(void)
{
    OK(sem_init(&gate, 0, 0));
}
