/* What a thread waits for, from its system call, its stack and the lock's memory. The layouts are
 * glibc's; where the memory does not look as glibc keeps it, the lock has no owner. */
#pragma once

#include "model/event.h"
#include "stack/layout.h"

struct waiter {
    const struct thread_sample *sample;
    struct thread_look *look;
};

struct wait_context {
    pid_t pid;
    const struct layout *layout;
    const struct waiter *threads;
    size_t count;
    GHashTable *by_own_tid, *by_tid_address, *by_tls; /* to `const struct thread_sample` */
    bool (*read)(pid_t pid, uint64_t address, void *into, size_t size);
};

void waits_begin(struct wait_context *context);
void waits_end(struct wait_context *context);

/* From the registers alone: sets `wait`, `address` and `has_timeout`, and a join's `owner`. */
void waits_classify_call(const struct wait_context *context, const struct waiter *waiter);

/* For a WAIT_FUTEX whose stack is known: says which kind of lock or condition it is. */
void waits_classify_futex(const struct waiter *waiter);

/* Reads who holds the lock, and names it. */
void waits_find_owner(const struct wait_context *context, const struct waiter *waiter);

/* pthread_once and static guards record no owner, so this needs every thread's stack. */
void waits_infer_owner(const struct wait_context *context, const struct waiter *waiter);
