/* The kinds of wait, and how reports and snapshots speak of them. The caller frees every string. */
#pragma once

#include "model/event.h"

static inline bool wait_has_inferred_owner(enum wait_kind kind)
{
    return kind == WAIT_ONCE || kind == WAIT_STATIC_GUARD;
}

static inline bool wait_is_for_lock(enum wait_kind kind)
{
    return kind == WAIT_MUTEX || kind == WAIT_RWLOCK || kind == WAIT_STDIO || wait_has_inferred_owner(kind);
}

/* The kernel refused a PI mutex, because the wait would close a cycle or the owner has exited. glibc then
 * sleeps for good, and no longer knows which mutex it was. */
static inline bool wait_was_refused(const struct thread_look *look)
{
    return look->wait == WAIT_MUTEX && !look->address;
}

/* As "the mutex queue_lock" or "thread 12 to finish". */
char *wait_describe_object(const struct thread_look *look);

/* As "waits for the mutex queue_lock" or "is running". */
char *wait_describe(const struct thread_look *look);

/* As "push (queue.cpp:31)": the innermost function that is neither libc's nor the C++ library's. */
char *wait_describe_site(const struct stack *stack);

/* The function that the place's code was compiled into, as "Pool::~Pool() (pool.cpp:12)". */
char *wait_describe_function(const struct place *place);
