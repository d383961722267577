/* For the programs that get stuck, or only seem to. */
#pragma once

#include <semaphore.h>
#include <stdint.h>

#include "common.h"

/* Many of their threads loop for good. */
#pragma GCC diagnostic ignored "-Wreturn-type"

static pthread_barrier_t meeting;

static inline pthread_t spawn(void *(*routine)(void *), intptr_t argument)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, routine, (void *)argument));
    return thread;
}

static inline void plan_meeting(unsigned threads)
{
    OK(pthread_barrier_init(&meeting, NULL, threads));
}

/* The last to arrive tells the test. */
static inline void meet(void)
{
    if (pthread_barrier_wait(&meeting))
        MUST(write(STDOUT_FILENO, "ready\n", 6) == 6);
}

__attribute__((noreturn)) static inline void rest(void)
{
    for (;;)
        pause();
}

/* A futex that has no owner and that nobody posts. */
SITE static void await_nothing(void)
{
    sem_t never;
    OK(sem_init(&never, 0, 0));
    while (sem_wait(&never)) {
    }
}
