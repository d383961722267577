/* Deadlocks over every lock that names an owner. */
#include <signal.h>
#include <sys/wait.h>
#include <threads.h>

#include "scenario.h"
#include "waiting.h"

enum { MAX_LOCKS = 24 };

static pthread_mutex_t mutexes[MAX_LOCKS];
static pthread_rwlock_t rwlocks[MAX_LOCKS];
static mtx_t c11_mutexes[MAX_LOCKS];
static FILE *streams[MAX_LOCKS];
static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER, log_lock = PTHREAD_MUTEX_INITIALIZER;
static int ring_size;

static bool kind_is(const char *kind)
{
    return !strcmp(arguments[0], kind);
}

static void make_locks(void)
{
    pthread_mutexattr_t attributes;
    OK(pthread_mutexattr_init(&attributes));
    if (kind_is("recursive"))
        OK(pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE));
    if (kind_is("adaptive"))
        OK(pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_ADAPTIVE_NP));
    if (kind_is("pi"))
        OK(pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT));
    if (kind_is("robust"))
        OK(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST));
    for (int i = 0; i < MAX_LOCKS; i++) {
        OK(pthread_mutex_init(&mutexes[i], &attributes));
        OK(pthread_rwlock_init(&rwlocks[i], NULL));
        MUST(mtx_init(&c11_mutexes[i], mtx_plain) == thrd_success);
        MUST(streams[i] = fopen("/dev/null", "w"));
    }
}

SITE static void take(intptr_t index, bool is_second)
{
    if (kind_is("rwlock-reader") && is_second)
        OK(pthread_rwlock_rdlock(&rwlocks[index]));
    else if (kind_is("rwlock") || kind_is("rwlock-reader"))
        OK(pthread_rwlock_wrlock(&rwlocks[index]));
    else if (kind_is("stdio") && is_second)
        fprintf(streams[index], "%d\n", ring_size);
    else if (kind_is("stdio"))
        flockfile(streams[index]);
    else if (kind_is("c11"))
        MUST(mtx_lock(&c11_mutexes[index]) == thrd_success);
    else
        OK(pthread_mutex_lock(&mutexes[index]));
}

static void *take_own_then_next(void *argument)
{
    intptr_t own = (intptr_t)argument, first = own - own % ring_size;
    take(own, false);
    meet();
    take(first + (own + 1) % ring_size, true); // @ring-next
    rest();
}

static void start_rings(int rings)
{
    ring_size = atoi(arguments[1]);
    make_locks();
    plan_meeting(rings * ring_size);
    for (int i = 0; i < rings * ring_size; i++)
        spawn(take_own_then_next, i);
}

/* KIND THREADS */
SCENARIO(ring)
{
    start_rings(1);
    rest();
}

SCENARIO(five_rings)
{
    start_rings(5);
    rest();
}

static void *queue_up(void *unused)
{
    take(0, true); // @queue-up
    rest();
}

SCENARIO(ring_and_crowd)
{
    make_locks();
    take(0, false);
    REPEAT(30)
        spawn(queue_up, 0);
    say("ready");
    take(0, true);
}

static void take_sample(int signal)
{
    REPEAT(20000) {
    }
}

/* As a wall-clock profiler does, this signals every thread. */
SCENARIO(profiled_ring)
{
    pthread_t threads[2];
    OK(sigaction(SIGPROF, &(struct sigaction){.sa_handler = take_sample, .sa_flags = SA_RESTART}, NULL));
    ring_size = 2;
    make_locks();
    plan_meeting(2);
    for (int i = 0; i < 2; i++)
        threads[i] = spawn(take_own_then_next, i);
    for (;; nap_ms(5))
        for (int i = 0; i < 2; i++)
            OK(pthread_kill(threads[i], SIGPROF));
}

static void *take_and_leave(void *unused)
{
    take(0, false);
    return NULL;
}

/* The waiters start first, so that none takes over the owner's stack and its pthread_t. */
static void *meet_and_queue_up(void *unused)
{
    meet();
    return queue_up(NULL);
}

SCENARIO(owner_exits)
{
    make_locks();
    plan_meeting(11);
    REPEAT(10)
        spawn(meet_and_queue_up, 0);
    OK(pthread_join(spawn(take_and_leave, 0), NULL));
    meet();
    rest();
}

static void *hold_state(void *unused)
{
    OK(pthread_mutex_lock(&state_lock));
    meet();
    rest();
}

SCENARIO(fork_while_held)
{
    plan_meeting(2);
    spawn(hold_state, 0);
    meet();
    if (!fork())
        OK(pthread_mutex_lock(&state_lock)); // @child-locks
    rest();
}

static void *use_state(void *unused)
{
    OK(pthread_mutex_lock(&state_lock)); // @use-state
    OK(pthread_mutex_unlock(&state_lock));
    return NULL;
}

/* The lock names the parent's thread, but the child's first thread holds it, and lets go. */
SCENARIO(fork_while_holding)
{
    OK(pthread_mutex_lock(&state_lock));
    if (fork()) {
        MUST(wait(NULL) > 0);
        return;
    }
    pthread_t user = spawn(use_state, 0);
    checkpoint("ready");
    OK(pthread_mutex_unlock(&state_lock));
    OK(pthread_join(user, NULL));
}

SCENARIO(join_under_lock)
{
    OK(pthread_mutex_lock(&state_lock));
    say("ready");
    OK(pthread_join(spawn(use_state, 0), NULL)); // @join-under-lock
}

static void *join_next(void *argument)
{
    static pthread_t threads[3];
    threads[(intptr_t)argument] = pthread_self();
    meet();
    OK(pthread_join(threads[((intptr_t)argument + 1) % 3], NULL));
    return NULL;
}

SCENARIO(ring_of_joins)
{
    plan_meeting(3);
    spawn(join_next, 1);
    spawn(join_next, 2);
    join_next(0);
}

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void *await_change(void *unused)
{
    OK(pthread_mutex_lock(&log_lock));
    OK(pthread_mutex_lock(&state_lock));
    meet();
    for (;;)
        OK(pthread_cond_wait(&changed, &state_lock)); // @woken
}

/* The waiter is woken, and cannot take its mutex back. */
SCENARIO(woken_from_condition)
{
    plan_meeting(2);
    spawn(await_change, 0);
    meet();
    OK(pthread_mutex_lock(&state_lock));
    OK(pthread_cond_signal(&changed));
    OK(pthread_mutex_lock(&log_lock));
}

static void *take_log_then_state(void *unused)
{
    OK(pthread_mutex_lock(&log_lock));
    meet();
    return use_state(NULL);
}

static void *take_state_then_log(void *unused)
{
    OK(pthread_mutex_lock(&state_lock));
    meet();
    OK(pthread_mutex_lock(&log_lock));
    rest();
}

SCENARIO(after_main_has_left)
{
    plan_meeting(2);
    spawn(take_log_then_state, 0);
    spawn(take_state_then_log, 0);
    pthread_exit(NULL);
}

/* WORD: fills a mutex with it while a thread waits there. */
SCENARIO(overwritten)
{
    OK(pthread_mutex_lock(&state_lock));
    spawn(use_state, 0);
    while (__atomic_load_n(&state_lock.__data.__lock, __ATOMIC_RELAXED) != 2)
        nap_ms(1);
    nap_ms(20);
    for (size_t i = 0; i < sizeof(state_lock); i += sizeof(int))
        __atomic_store_n((int *)((char *)&state_lock + i), (int)strtol(arguments[0], NULL, 0),
                         __ATOMIC_RELAXED);
    say("ready");
    rest();
}
