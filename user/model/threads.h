/* One process's threads: who started each, and whether it was joined or detached. */
#pragma once

#include "model/event.h"
#include "model/handles.h"

#define MAX_NESTED_CALLS 8
#define MAX_NESTED_CONTEXTS 4

enum disposal {
    DISPOSAL_UNKNOWN, /* its creation was not seen, so it is never a leak */
    DISPOSAL_OWED,
    DISPOSAL_JOINED, /* a join was begun, and has not been seen to fail */
    DISPOSAL_DETACHED,
};

struct thread_site {
    const struct stack *stack;
    uint64_t running, unjoined, joined;
    struct trend running_trend, unjoined_trend;
};

struct call_in_progress {
    struct deed deed;
    uint16_t call, library;
    bool awaits_return;
    uint64_t sp, handle, parent, bytes, target;
};

struct handled_fault {
    struct deed deed;
    struct signal_event signal; /* without its thread_name */
};

struct thread {
    pid_t tid;
    bool finished;
    enum disposal disposal;
    uint64_t pthread, tid_address, routine;
    uint64_t finished_before; /* how many threads had finished when it started */
    struct deed created;
    struct thread_site *site; /* NULL if its creation was not seen */
    pid_t joiner;

    /* What it is doing. */
    uint64_t joining;    /* the pthread_t of its last join */
    uint64_t setting_up; /* the pthread_t that its pthread_create may yet take back */
    struct call_in_progress creating;
    bool is_creating, creates_detached, creates_with_attributes;
    struct thread_calls *calls; /* NULL until it calls a runtime */
    struct handled_fault *fault;
    const struct stack *seen_at; /* at the last look that took its stack */
};

struct thread_calls {
    struct call_in_progress last[GPU_API_COUNT];
    struct call_in_progress last_from_outside[GPU_API_COUNT]; /* not made by a library of that API */
    size_t depth;
    struct call_in_progress pending[MAX_NESTED_CALLS];
    uint64_t contexts[MAX_NESTED_CONTEXTS]; /* the current one first; 0 if unknown */
};

struct thread_totals {
    uint64_t created, joined, detached, finished, unjoined, unseen;
};

struct threads {
    GHashTable *running;    /* by tid */
    GHashTable *by_pthread; /* owns those that have finished */
    GHashTable *sites;
    struct thread_totals totals;
    bool detached_by_default;
};

void threads_init(struct threads *threads);

/* Frees every thread. The totals stay. */
void threads_clear(struct threads *threads);

struct thread *threads_find(const struct threads *threads, pid_t tid);

/* Adds a thread that is older than the trace. */
struct thread *threads_get(struct threads *threads, pid_t tid);

/* Takes the libc calls about threads, and the kernel's thread events. */
void threads_apply(struct threads *threads, const struct event *event);

/* After a loss, no thread is known to owe a join, nor any call to be in progress. */
void threads_forget(struct threads *threads);

static inline bool thread_is_leaked(const struct thread *thread)
{
    return thread->finished && thread->disposal == DISPOSAL_OWED;
}
