#include "trace/waits.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "stack/module_file.h"
#include "stack/query.h"

#define TASK_ASLEEP 0x3
#define TASK_STOPPED_OR_TRACED 0xc
#define FUTEX_LOCK_PI_2 13
#define LARGEST_TID (4 << 20)
#define LIBC_FRAMES 6

/* From glibc's bits/struct_mutex.h, bits/struct_rwlock.h and stdio-lock.h. */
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
    MUTEX_SHARED = 128,
    MUTEX_ELISION_FLAGS = 256 | 512,
};

struct rwlock {
    uint32_t readers, writers, phase_futex, writers_futex, padding[2];
    int32_t writer, shared;
};

#define RWLOCK_WRITE_HELD 3

struct stdio_lock {
    uint32_t lock, count;
    uint64_t owner;
};

void waits_begin(struct wait_context *context)
{
    context->by_own_tid = g_hash_table_new(NULL, NULL);
    context->by_tid_address = g_hash_table_new(NULL, NULL);
    context->by_tls = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < context->count; i++) {
        void *sample = (void *)context->threads[i].sample;
        g_hash_table_insert(context->by_own_tid, GUINT_TO_POINTER(context->threads[i].sample->own_tid),
                            sample);
        g_hash_table_insert(context->by_tid_address,
                            GSIZE_TO_POINTER(context->threads[i].sample->tid_address), sample);
        g_hash_table_insert(context->by_tls, GSIZE_TO_POINTER(context->threads[i].sample->tls), sample);
    }
}

void waits_end(struct wait_context *context)
{
    g_hash_table_destroy(context->by_own_tid);
    g_hash_table_destroy(context->by_tid_address);
    g_hash_table_destroy(context->by_tls);
}

static pid_t tid_by(GHashTable *table, uint64_t key)
{
    const struct thread_sample *sample = key ? g_hash_table_lookup(table, GSIZE_TO_POINTER(key)) : NULL;

    return sample ? (pid_t)sample->tid : 0;
}

static bool is_futex_wait(const struct thread_sample *sample)
{
    uint32_t operation = (uint32_t)sample->args[1] & (uint32_t)FUTEX_CMD_MASK;

    /* A timed wait that a signal interrupted goes on as restart_syscall, with the same registers. */
    return (sample->syscall == SYS_futex || (sample->syscall == SYS_restart_syscall &&
                                             sample->args[0] > UINT16_MAX && sample->args[1] < 512)) &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET || operation == FUTEX_LOCK_PI ||
            operation == FUTEX_LOCK_PI_2);
}

static bool is_sleep(const struct thread_sample *sample)
{
    bool waits_on_nothing =
        (sample->syscall == SYS_select || sample->syscall == SYS_pselect6) && !(int)sample->args[0];

    return sample->syscall == SYS_nanosleep || sample->syscall == SYS_clock_nanosleep || waits_on_nothing ||
           (sample->syscall == SYS_restart_syscall && sample->args[0] <= UINT16_MAX);
}

void waits_classify_call(const struct wait_context *context, const struct waiter *waiter)
{
    const struct thread_sample *sample = waiter->sample;
    struct thread_look *look = waiter->look;

    if (sample->state & TASK_STOPPED_OR_TRACED ||
        (sample->state && sample->syscall < 0 && !(sample->state & 2))) {
        look->wait = WAIT_STOPPED;
    } else if (is_futex_wait(sample) && (sample->state & TASK_ASLEEP || sample->args[3])) {
        look->address = sample->args[0];
        look->has_timeout = sample->args[3] != 0;
        look->owner = tid_by(context->by_tid_address, look->address);
        look->wait = look->owner ? WAIT_JOIN : WAIT_FUTEX;
    } else if (is_sleep(sample)) {
        look->wait = WAIT_SLEEP;
    } else if (sample->syscall == SYS_sched_yield) {
        look->wait = WAIT_YIELD;
    } else {
        look->wait = sample->state ? WAIT_SYSCALL : WAIT_NONE;
    }
}

static enum wait_kind kind_of_function(const char *name)
{
    static const struct {
        const char *part;
        enum wait_kind kind;
    } functions[] = {
        {"pthread_cond_", WAIT_CONDITION}, {"cnd_", WAIT_CONDITION},
        {"pthread_mutex_", WAIT_MUTEX},    {"mtx_", WAIT_MUTEX},
        {"pthread_rwlock_", WAIT_RWLOCK},  {"pthread_once", WAIT_ONCE},
        {"call_once", WAIT_ONCE},          {"__cxa_guard_acquire", WAIT_STATIC_GUARD},
    };

    while (name && g_str_has_prefix(name, "_") && !g_str_has_prefix(name, "__cxa"))
        name++;
    for (size_t i = 0; name && i < ARRAY_SIZE(functions); i++)
        if (g_str_has_prefix(name, functions[i].part))
            return functions[i].kind;
    return WAIT_FUTEX;
}

/* A stripped libc names only its exports, and those may have left by a tail jump. The name is then in
 * the caller's call instruction. */
static size_t find_waiting_call(const struct stack *stack, enum wait_kind *kind)
{
    for (size_t i = 0; stack && i + 1 < MIN(stack->depth, LIBC_FRAMES); i++) {
        const struct place *place = stack->frames[i];
        *kind = kind_of_function(place_function(place));
        if (*kind == WAIT_FUTEX)
            *kind = kind_of_function(place_names(stack->frames[i + 1])->callee);
        if (*kind != WAIT_FUTEX || !place->module || !(place->module->roles & (ROLE_PLUMBING | ROLE_LIBC)))
            return i;
    }
    *kind = WAIT_FUTEX;
    return 0;
}

void waits_classify_futex(const struct waiter *waiter)
{
    const struct stack *stack = waiter->look->stack;
    enum wait_kind kind;
    size_t at = find_waiting_call(stack, &kind);

    /* Code of the program's that runs inside pthread_once may wait for something else. */
    if (kind != WAIT_FUTEX &&
        (!at ||
         (stack->frames[at]->module && stack->frames[at]->module->roles & (ROLE_PLUMBING | ROLE_LIBC)) ||
         kind == WAIT_STATIC_GUARD))
        waiter->look->wait = kind;
}

static void set_owner(const struct wait_context *context, struct thread_look *look, int32_t own_tid,
                      bool may_be_elsewhere)
{
    if (own_tid <= 0 || own_tid >= LARGEST_TID)
        return;
    look->owner = tid_by(context->by_own_tid, (uint32_t)own_tid);
    look->owner_gone = !look->owner && !may_be_elsewhere;
}

static void read_mutex(const struct wait_context *context, struct thread_look *look)
{
    const uint32_t known_flags = MUTEX_TYPE | MUTEX_ROBUST | MUTEX_INHERITS_PRIORITY |
                                 MUTEX_PROTECTS_PRIORITY | MUTEX_SHARED | MUTEX_ELISION_FLAGS;
    struct mutex mutex;

    if (!context->read(context->pid, look->address, &mutex, sizeof(mutex)) || mutex.kind & ~known_flags ||
        !mutex.users || mutex.users >= LARGEST_TID ||
        (!(mutex.kind & MUTEX_ROBUST) && (mutex.robust_list[0] || mutex.robust_list[1])))
        return;
    bool word_holds_tid = mutex.kind & (MUTEX_ROBUST | MUTEX_INHERITS_PRIORITY);
    if (word_holds_tid ? (int32_t)(mutex.lock & FUTEX_TID_MASK) == mutex.owner
                       : (mutex.lock & 3) == 2 || mutex.kind & MUTEX_PROTECTS_PRIORITY)
        set_owner(context, look, mutex.owner, mutex.kind & (MUTEX_SHARED | MUTEX_ROBUST));
}

static void read_rwlock(const struct wait_context *context, struct thread_look *look)
{
    struct rwlock lock;

    look->address -=
        look->address % 8 ? offsetof(struct rwlock, writers_futex) : offsetof(struct rwlock, phase_futex);
    if (context->read(context->pid, look->address, &lock, sizeof(lock)) && !lock.padding[0] &&
        !lock.padding[1] && (lock.readers & RWLOCK_WRITE_HELD) == RWLOCK_WRITE_HELD)
        set_owner(context, look, lock.writer, lock.shared);
}

/* No function's name gives a stream's lock away, but its owner is a live thread's pthread_t. */
static void read_stdio_lock(const struct wait_context *context, const struct waiter *waiter)
{
    const struct stack *stack = waiter->look->stack;
    const struct module *module = stack && stack->depth ? stack->frames[0]->module : NULL;
    struct stdio_lock lock;

    if (!module || !(module->roles & ROLE_LIBC) || (uint32_t)waiter->sample->args[2] != 2 ||
        !g_strcmp0(place_function(stack->frames[0]), "syscall") ||
        !context->read(context->pid, waiter->look->address, &lock, sizeof(lock)) || lock.lock != 2 ||
        lock.count >= LARGEST_TID)
        return;
    if ((waiter->look->owner = tid_by(context->by_tls, lock.owner)))
        waiter->look->wait = WAIT_STDIO;
}

static void name_lock(const struct wait_context *context, struct thread_look *look)
{
    const struct loaded *loaded = layout_at(context->layout, look->address);
    struct symbols *symbols = loaded ? module_file_symbols(loaded->module->file) : NULL;
    uint64_t distance = 0;

    look->is_loader_lock = loaded && loaded->module->roles & ROLE_LOADER;
    look->lock_name = symbols && !look->is_loader_lock
                          ? symbols_variable_at(symbols, look->address - loaded->bias, &distance)
                          : NULL;
    look->lock_offset = look->lock_name ? distance : 0;
}

void waits_find_owner(const struct wait_context *context, const struct waiter *waiter)
{
    struct thread_look *look = waiter->look;

    if (look->wait == WAIT_MUTEX)
        read_mutex(context, look);
    else if (look->wait == WAIT_RWLOCK)
        read_rwlock(context, look);
    else if (look->wait == WAIT_FUTEX)
        read_stdio_lock(context, waiter);
    if (look->address && look->wait != WAIT_JOIN)
        name_lock(context, look);
}

static bool in_same_function(const struct place *a, const struct place *b)
{
    return a == b ||
           (a->module == b->module && place_function(a) && !g_strcmp0(place_function(a), place_function(b)));
}

/* Whether the thread is past the gate that `gate` waits at: in the same function, or for pthread_once
 * in any routine that it runs. */
static bool is_initializing(const struct thread_look *look, const struct place *gate, enum wait_kind kind)
{
    enum wait_kind own_kind = WAIT_FUTEX;
    size_t own_call = look->wait == kind ? find_waiting_call(look->stack, &own_kind) : 0;

    for (size_t i = own_kind == kind ? own_call + 2 : 0; look->stack && i < look->stack->depth; i++) {
        const struct place *place = look->stack->frames[i];
        if (kind == WAIT_ONCE ? kind_of_function(place_names(place)->callee) == WAIT_ONCE
                              : in_same_function(place, gate))
            return true;
    }
    return false;
}

static bool passes(const struct stack *stack, const struct place *gate)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (stack->frames[i] == gate)
            return true;
    return false;
}

void waits_infer_owner(const struct wait_context *context, const struct waiter *waiter)
{
    struct thread_look *look = waiter->look;
    enum wait_kind kind;
    const struct place *gate = look->stack->frames[find_waiting_call(look->stack, &kind) + 1];
    size_t others = 0;
    size_t through_same_call = 0;
    pid_t other = 0;
    pid_t likeliest = 0;

    for (const struct waiter *thread = context->threads; thread < context->threads + context->count;
         thread++) {
        if (thread->look == look || (thread->look->stack && !is_initializing(thread->look, gate, kind)))
            continue;
        others++;
        other = thread->look->stack ? thread->look->tid : 0;
        if (passes(thread->look->stack, gate) && ++through_same_call)
            likeliest = other;
    }
    /* It waits on itself only if nobody else can be the one. */
    if (!others && is_initializing(look, gate, kind))
        look->owner = look->tid;
    else if (others == 1 || through_same_call == 1)
        look->owner = others == 1 ? other : likeliest;
}
