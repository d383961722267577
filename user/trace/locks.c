#include "trace/locks.h"

#include <linux/futex.h>

#define LARGEST_TID (4 << 20)
#define LOCK_CONTENDED 2

/* From glibc's bits/struct_mutex.h, bits/struct_rwlock.h, stdio-lock.h and tls.h. */
struct mutex {
    uint32_t lock, count;
    int32_t owner;
    uint32_t users, kind;
    uint16_t spins, elision;
    uint64_t robust_list[2];
};

enum {
    MUTEX_TYPE = 3,
    MUTEX_ROBUST = 16,
    MUTEX_INHERITS_PRIORITY = 32,
    MUTEX_PROTECTS_PRIORITY = 64,
    MUTEX_SHARED = 128, /* a robust mutex has this too */
    MUTEX_ELISION_FLAGS = 256 | 512,
};

struct rwlock {
    uint32_t readers, writers, phase_futex, writers_futex, padding[2];
    int32_t writer, shared;
};

#define RWLOCK_WRITE_HELD 3

struct stream_lock {
    uint32_t lock, count;
    uint64_t owner;
};

struct thread_header {
    uint64_t tcb, dtv, self;
};

/* A holder in another process may well be idle, as a prefork server's leader is. That cannot be seen
 * from here, so the wait counts as one on a bare futex. */
static void set_owner(struct wait_context *context, struct thread_look *look, int32_t own_tid, bool is_shared)
{
    bool is_tid = own_tid > 0 && own_tid < LARGEST_TID;

    look->owner = is_tid ? wait_context_find(context, BY_OWN_TID, (uint32_t)own_tid) : 0;
    if (!look->owner && is_shared)
        look->wait = WAIT_FUTEX;
    else
        look->owner_gone = is_tid && !look->owner;
}

static bool is_held_mutex(const struct mutex *mutex)
{
    const uint32_t known_flags = MUTEX_TYPE | MUTEX_ROBUST | MUTEX_INHERITS_PRIORITY |
                                 MUTEX_PROTECTS_PRIORITY | MUTEX_SHARED | MUTEX_ELISION_FLAGS;

    if (mutex->kind & ~known_flags || !mutex->users || mutex->users >= LARGEST_TID ||
        (!(mutex->kind & MUTEX_ROBUST) && (mutex->robust_list[0] || mutex->robust_list[1])))
        return false;
    if (mutex->kind & (MUTEX_ROBUST | MUTEX_INHERITS_PRIORITY))
        return (int32_t)(mutex->lock & FUTEX_TID_MASK) == mutex->owner;
    return (mutex->kind & MUTEX_PROTECTS_PRIORITY ? mutex->lock & 3 : mutex->lock) == LOCK_CONTENDED;
}

void locks_read_mutex(struct wait_context *context, struct thread_look *look)
{
    struct mutex mutex;

    if (context->read(context->pid, look->address, &mutex, sizeof(mutex)) && is_held_mutex(&mutex))
        set_owner(context, look, mutex.owner, mutex.kind & MUTEX_SHARED);
}

void locks_read_rwlock(struct wait_context *context, struct thread_look *look)
{
    struct rwlock lock;

    look->address -=
        look->address % 8 ? offsetof(struct rwlock, writers_futex) : offsetof(struct rwlock, phase_futex);
    if (context->read(context->pid, look->address, &lock, sizeof(lock)) && !lock.padding[0] &&
        !lock.padding[1])
        set_owner(context, look, (lock.readers & RWLOCK_WRITE_HELD) == RWLOCK_WRITE_HELD ? lock.writer : 0,
                  lock.shared);
}

/* glibc keeps the stacks of finished threads for a while, and their headers with them. */
static bool was_thread(const struct wait_context *context, uint64_t pthread)
{
    struct thread_header header;

    return context->read(context->pid, pthread, &header, sizeof(header)) && header.tcb == pthread &&
           header.self == pthread;
}

/* No function's name gives a stream's lock away, but its owner is a pthread_t. */
void locks_read_stream(struct wait_context *context, struct thread_look *look)
{
    struct stream_lock lock;

    if (!context->read(context->pid, look->address, &lock, sizeof(lock)) || lock.lock != LOCK_CONTENDED ||
        lock.count >= LARGEST_TID)
        return;
    look->owner = wait_context_find(context, BY_TLS, lock.owner);
    look->owner_gone = !look->owner && was_thread(context, lock.owner);
    if (look->owner || look->owner_gone)
        look->wait = WAIT_STDIO;
}
