/* Correct programs whose threads wait for long, or all the time. */
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "scenario.h"
#include "waiting.h"

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER, inner_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;

/* The main thread waits in a join for as long as the pool lives. */
static void run_pool(void *(*routine)(void *), int threads)
{
    pthread_t last = 0;
    for (int i = 0; i < threads; i++)
        last = spawn(routine, i);
    say("ready");
    OK(pthread_join(last, NULL));
}

static int pool_size(void)
{
    return arguments[0] ? atoi(arguments[0]) : 8;
}

static void *await_work(void *unused)
{
    OK(pthread_mutex_lock(&pool_lock));
    for (;;)
        OK(pthread_cond_wait(&work, &pool_lock)); // @await-work
}

SCENARIO(pool)
{
    run_pool(await_work, pool_size());
}

static void *wake_each_second(void *unused)
{
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t mail = PTHREAD_COND_INITIALIZER;
    OK(pthread_mutex_lock(&lock));
    for (;;) {
        struct timespec later = from_now(CLOCK_REALTIME, 1000);
        pthread_cond_timedwait(&mail, &lock, &later);
    }
}

SCENARIO(waking_pool)
{
    run_pool(wake_each_second, pool_size());
}

static void *idle_somehow(void *index)
{
    if ((intptr_t)index % 3 == 0)
        await_nothing();
    if ((intptr_t)index % 3 == 1)
        pthread_barrier_wait(&meeting);
    for (;;)
        nap_ms(50);
}

SCENARIO(semaphores_barriers_and_sleeps)
{
    plan_meeting(100);
    run_pool(idle_somehow, 6);
}

/* With no name, the kernel picks an unused one. */
static int listen_locally(void)
{
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    OK(bind(listener, (struct sockaddr *)&(struct sockaddr_un){.sun_family = AF_UNIX}, sizeof(sa_family_t)));
    OK(listen(listener, 1));
    return listener;
}

static void *lead(void *unused)
{
    OK(pthread_mutex_lock(&pool_lock));
    for (int listener = listen_locally();;)
        accept(listener, NULL, NULL);
}

SCENARIO(leader_and_followers)
{
    run_pool(lead, pool_size());
}

/* Between polls it keeps house, and is often found running. */
static void *lead_busily(void *unused)
{
    OK(pthread_mutex_lock(&pool_lock));
    for (struct pollfd listener = {listen_locally(), POLLIN, 0};; poll(&listener, 1, 400))
        nap_ms(90);
}

SCENARIO(leader_with_chores)
{
    run_pool(lead_busily, 3);
}

SCENARIO(prefork_server)
{
    pthread_mutex_t *lock =
        mmap(NULL, sizeof(pthread_mutex_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t attributes;
    int listener = listen_locally();
    OK(pthread_mutexattr_init(&attributes));
    OK(pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED));
    OK(pthread_mutex_init(lock, &attributes));
    if (fork())
        say("ready");
    OK(pthread_mutex_lock(lock));
    accept(listener, NULL, NULL);
}

static void *read_lines(void *unused)
{
    char line[16];
    while (fgets(line, sizeof(line), stdin)) {
    }
    return NULL;
}

SCENARIO(readers_of_one_stream)
{
    run_pool(read_lines, 3);
}

static void *contend(void *unused)
{
    for (;; usleep(50)) {
        OK(pthread_mutex_lock(&pool_lock));
        OK(pthread_mutex_lock(&inner_lock));
        usleep(100);
        OK(pthread_mutex_unlock(&inner_lock));
        OK(pthread_mutex_unlock(&pool_lock));
    }
}

SCENARIO(contended_lock)
{
    run_pool(contend, 3);
}

static void *lock_briefly(void *unused)
{
    OK(pthread_mutex_lock(&pool_lock));
    usleep(200);
    OK(pthread_mutex_unlock(&pool_lock));
    return NULL;
}

/* The lock's owner is mostly younger than the look that reads it, or gone before. */
SCENARIO(short_lived_owners)
{
    spawn(contend, 0);
    for (say("ready");;)
        OK(pthread_join(spawn(lock_briefly, 0), NULL));
}

/* A lock-order checker would warn of this. */
SCENARIO(both_orders_in_turn)
{
    for (say("ready");; nap_ms(1)) {
        static int turn;
        turn = !turn;
        OK(pthread_mutex_lock(turn ? &pool_lock : &inner_lock));
        OK(pthread_mutex_lock(turn ? &inner_lock : &pool_lock));
        OK(pthread_mutex_unlock(&inner_lock));
        OK(pthread_mutex_unlock(&pool_lock));
    }
}

static void tidy_up(void)
{
    nap_ms(50);
}

SCENARIO(long_exit_of_short_steps)
{
    REPEAT(1000)
        OK(atexit(tidy_up));
    say("ready");
}
