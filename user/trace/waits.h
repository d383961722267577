/* What a thread waits for, from its system call, its stack and the lock's memory. The layouts are
 * glibc's; where the memory does not look as glibc keeps it, the lock has no owner. */
#pragma once

#include "model/event.h"
#include "stack/layout.h"

struct waiter {
    const struct thread_sample *sample;
    struct thread_look *look;
};

enum thread_key { BY_OWN_TID, BY_TID_ADDRESS, BY_TLS, THREAD_KEY_COUNT };

/* One look at one process. The tables start as NULL, and are filled on first use. */
struct wait_context {
    pid_t pid; /* of any live thread */
    const struct layout *layout;
    const struct waiter *threads;
    size_t count;
    bool (*read)(pid_t pid, uint64_t address, void *into, size_t size);
    GHashTable *tids[THREAD_KEY_COUNT];
    GHashTable *first_waiters; /* from a futex word to the look that has read its lock */
};

void wait_context_clear(struct wait_context *context);

/* The thread that has this `value`, or 0. */
pid_t wait_context_find(struct wait_context *context, enum thread_key key, uint64_t value);

/* From the registers alone: sets `wait`, `address` and `has_timeout`, and a join's `owner`. */
void waits_classify_call(struct wait_context *context, const struct waiter *waiter);

/* For a WAIT_FUTEX whose stack is known: says which kind of lock or condition it is, names it, and
 * reads who holds it. */
void waits_classify_futex(struct wait_context *context, const struct waiter *waiter);

/* pthread_once and static guards record no owner, so this needs every thread's stack. */
void waits_infer_owner(const struct wait_context *context, const struct waiter *waiter);
