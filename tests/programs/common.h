/* What the test programs and their libraries share. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { KIB = 1 << 10, MIB = 1 << 20 };

/* A function that a report must name: never inlined, cloned or merged with another. */
#if __has_attribute(noipa)
#define SITE __attribute__((noipa, unused))
#else
#define SITE __attribute__((noinline, unused))
#endif

/* A loop that is never unrolled, so that its calls keep one stack. */
#define REPEAT(count) for (volatile int lap = 0; lap < (count); lap = lap + 1)

#define MUST(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
#define OK(call) MUST((call) == 0)

__attribute__((noreturn)) static inline void give_up(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: the test program needs %s\n", file, line, condition);
    _exit(99);
}

static inline void nap_ms(long ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left)) {
    }
}

static inline struct timespec from_now(clockid_t clock, long ms)
{
    struct timespec when;
    clock_gettime(clock, &when);
    long ns = when.tv_nsec + ms * 1000000;
    when.tv_sec += ns / 1000000000;
    when.tv_nsec = ns % 1000000000;
    return when;
}

static inline void say(const char *line)
{
    puts(line);
    fflush(stdout);
}

/* Tells the test how far the program is, and waits for its resume(). */
static inline void checkpoint(const char *name)
{
    char newline;
    say(name);
    MUST(read(STDIN_FILENO, &newline, 1) == 1);
}

static inline int count_threads(void)
{
    char line[256];
    int count = 0;
    FILE *status = fopen("/proc/self/status", "r");
    MUST(status);
    while (fgets(line, sizeof(line), status) && sscanf(line, "Threads: %d", &count) != 1) {
    }
    fclose(status);
    return count;
}

/* Waits for threads to finish without joining them. The count includes the caller. */
static inline void await_thread_count(int count)
{
    while (count_threads() > count)
        nap_ms(1);
}

static inline void *finish(void *result)
{
    return result;
}

/* The cheapest way to a finding with a stack, in a program that has no other thread. */
SITE static void leak_thread(void)
{
    pthread_t thread;
    OK(pthread_create(&thread, NULL, finish, NULL)); // @leak-thread
    await_thread_count(1);
}
