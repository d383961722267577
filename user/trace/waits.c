#include "trace/waits.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "stack/module_file.h"
#include "stack/query.h"
#include "trace/locks.h"

/* From the kernel's linux/sched.h. */
#define TASK_INTERRUPTIBLE 0x1
#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_STOPPED_TRACED_OR_FROZEN 0x800c

#define FUTEX_LOCK_PI_2 13
#define LIBC_FRAMES 6
#define LIBC_FRAME_BYTES 512
#define ONCE_CODE_BYTES 192

void wait_context_clear(struct wait_context *context)
{
    for (size_t key = 0; key < THREAD_KEY_COUNT; key++)
        g_clear_pointer(&context->tids[key], g_hash_table_destroy);
    g_clear_pointer(&context->first_waiters, g_hash_table_destroy);
}

pid_t wait_context_find(struct wait_context *context, enum thread_key key, uint64_t value)
{
    if (!context->tids[key]) {
        context->tids[key] = g_hash_table_new(NULL, NULL);
        for (size_t i = 0; i < context->count; i++) {
            const struct thread_sample *sample = context->threads[i].sample;
            const uint64_t values[] = {[BY_OWN_TID] = sample->own_tid,
                                       [BY_TID_ADDRESS] = sample->tid_address,
                                       [BY_TLS] = sample->tls};
            g_hash_table_insert(context->tids[key], GSIZE_TO_POINTER(values[key]),
                                GUINT_TO_POINTER(sample->tid));
        }
    }
    return value ? GPOINTER_TO_INT(g_hash_table_lookup(context->tids[key], GSIZE_TO_POINTER(value))) : 0;
}

static uint32_t futex_operation(const struct thread_sample *sample)
{
    return (uint32_t)sample->args[1] & (uint32_t)FUTEX_CMD_MASK;
}

static bool takes_pi_futex(const struct thread_sample *sample)
{
    return futex_operation(sample) == FUTEX_LOCK_PI || futex_operation(sample) == FUTEX_LOCK_PI_2;
}

static bool is_futex_wait(const struct thread_sample *sample)
{
    /* A timed wait that was stopped goes on as restart_syscall, with the same registers. So do poll
     * and the sleeps, whose arguments look different. */
    bool is_restarted = sample->syscall == SYS_restart_syscall && sample->args[0] > UINT16_MAX &&
                        sample->args[1] >= FUTEX_PRIVATE_FLAG && sample->args[1] < 2UL * FUTEX_CLOCK_REALTIME;

    return (sample->syscall == SYS_futex || is_restarted) &&
           (futex_operation(sample) == FUTEX_WAIT || futex_operation(sample) == FUTEX_WAIT_BITSET ||
            takes_pi_futex(sample));
}

static bool is_sleep(const struct thread_sample *sample)
{
    switch (sample->syscall) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return true;
    case SYS_select:
    case SYS_pselect6:
        return !(int)sample->args[0];
    case SYS_poll:
    case SYS_ppoll:
        return !(int)sample->args[1];
    case SYS_restart_syscall:
        return sample->args[0] <= UINT16_MAX;
    default:
        return false;
    }
}

void waits_classify_call(struct wait_context *context, const struct waiter *waiter)
{
    const struct thread_sample *sample = waiter->sample;
    struct thread_look *look = waiter->look;

    /* Asleep outside any call is how a frozen cgroup holds a thread that was running. */
    if (sample->state & TASK_STOPPED_TRACED_OR_FROZEN ||
        (sample->state & TASK_INTERRUPTIBLE && sample->syscall < 0)) {
        look->wait = WAIT_STOPPED;
    } else if (is_futex_wait(sample) &&
               (sample->state & (TASK_INTERRUPTIBLE | TASK_UNINTERRUPTIBLE) || sample->args[3])) {
        look->address = sample->args[0];
        look->has_timeout = sample->args[3] != 0;
        look->owner = wait_context_find(context, BY_TID_ADDRESS, look->address);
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
        const char *start;
        enum wait_kind kind;
    } functions[] = {
        {"pthread_cond_", WAIT_CONDITION},
        {"cnd_", WAIT_CONDITION},
        {"pthread_mutex_", WAIT_MUTEX},
        {"mtx_", WAIT_MUTEX},
        {"pthread_rwlock_", WAIT_RWLOCK},
        {"pthread_once", WAIT_ONCE},
        {"call_once", WAIT_ONCE},
        {"cxa_guard_acquire", WAIT_STATIC_GUARD},
        {"lll_lock_wait_private", WAIT_STDIO},
    };

    if (!name)
        return WAIT_FUTEX;
    name += strspn(name, "_");
    for (size_t i = 0; i < ARRAY_SIZE(functions); i++)
        if (g_str_has_prefix(name, functions[i].start))
            return functions[i].kind;
    return WAIT_FUTEX;
}

/* A stripped libc names only its exports, and those may have left by a tail jump. The name is then in
 * the caller's call instruction. `caller` receives the index of the frame that made the call. */
static enum wait_kind kind_by_name(const struct stack *stack, size_t *caller)
{
    for (*caller = 1; *caller < MIN(stack->depth, LIBC_FRAMES); ++*caller) {
        const struct place *place = stack->frames[*caller - 1];
        enum wait_kind kind = kind_of_function(place_function(place));
        if (kind == WAIT_FUTEX)
            kind = kind_of_function(place_callee(stack->frames[*caller]));
        /* libstdc++ may be linked into anything. pthread_once waits in its own frame; further out, it is
         * running a routine that waits for something else. */
        if (kind == WAIT_STATIC_GUARD)
            return kind;
        if (!(place_roles(place) & (ROLE_PLUMBING | ROLE_LIBC)) || (kind == WAIT_ONCE && *caller > 1))
            break;
        if (kind != WAIT_FUTEX)
            return kind;
    }
    *caller = 1;
    return WAIT_FUTEX;
}

/* Tells apart, by the futex call, what the names in a stripped libc do not. */
static enum wait_kind kind_of_wait(const struct waiter *waiter)
{
    const struct stack *stack = waiter->look->stack;
    uint32_t expected = (uint32_t)waiter->sample->args[2];
    bool is_plain_wait = futex_operation(waiter->sample) == FUTEX_WAIT && !waiter->look->has_timeout;
    size_t caller;
    enum wait_kind kind = kind_by_name(stack, &caller);

    if (stack->depth < 2 || !(place_roles(stack->frames[0]) & ROLE_LIBC) ||
        !g_strcmp0(place_function(stack->frames[0]), "syscall"))
        return kind == WAIT_STATIC_GUARD ? kind : WAIT_FUTEX;
    /* A thread that a condition has woken takes the mutex back before it returns. */
    if (takes_pi_futex(waiter->sample) ||
        (kind == WAIT_CONDITION && is_plain_wait && (expected == 2 || expected & FUTEX_WAITERS)))
        return WAIT_MUTEX;
    /* Only pthread_once waits in a function that has no name and is entered from outside libc. */
    if (kind == WAIT_FUTEX && is_plain_wait && (expected & 3) == 1 && !place_function(stack->frames[0]) &&
        !(place_roles(stack->frames[1]) & ROLE_LIBC))
        return WAIT_ONCE;
    return kind;
}

/* When the kernel refuses a PI mutex, glibc forgets it and sleeps on a zero on its own stack. */
static bool was_refused(const struct thread_sample *sample)
{
    return futex_operation(sample) == FUTEX_WAIT_BITSET && !(uint32_t)sample->args[2] &&
           sample->args[0] - sample->registers.sp < LIBC_FRAME_BYTES;
}

static void read_owner(struct wait_context *context, const struct waiter *waiter)
{
    struct thread_look *look = waiter->look;

    if (look->wait == WAIT_MUTEX && was_refused(waiter->sample)) {
        look->address = 0;
    } else if (look->wait == WAIT_MUTEX) {
        locks_read_mutex(context, look);
    } else if (look->wait == WAIT_RWLOCK) {
        locks_read_rwlock(context, look);
    } else if (look->wait == WAIT_STDIO) {
        /* libc's other locks, such as malloc's, wait in the same function and record no owner. */
        look->wait = WAIT_MUTEX;
        locks_read_stream(context, look);
    }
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

static void copy_lock(struct thread_look *look, const struct thread_look *from)
{
    look->wait = from->wait;
    look->address = from->address;
    look->owner = from->owner;
    look->owner_gone = from->owner_gone;
    look->is_loader_lock = from->is_loader_lock;
    look->lock_name = from->lock_name;
    look->lock_offset = from->lock_offset;
}

/* A lock is read once in a look, so that all who wait for it agree on its owner. */
void waits_classify_futex(struct wait_context *context, const struct waiter *waiter)
{
    struct thread_look *look = waiter->look;
    void *word = GSIZE_TO_POINTER(look->address);

    if (!context->first_waiters)
        context->first_waiters = g_hash_table_new(NULL, NULL);
    const struct thread_look *first = g_hash_table_lookup(context->first_waiters, word);
    if (first) {
        copy_lock(look, first);
        return;
    }
    look->wait = kind_of_wait(waiter);
    if (look->wait != WAIT_FUTEX)
        g_hash_table_insert(context->first_waiters, word, look);
    read_owner(context, waiter);
    name_lock(context, look);
}

/* A function with a static is often inlined, and its name is then among the place's inner ones. */
static bool is_in_function_of(const struct place *place, const struct place *gate)
{
    const struct names *names = place_names(place);
    const char *function = place_names(gate)->count ? place_names(gate)->frames[0].function : NULL;

    for (size_t i = 0; function && i < names->count; i++)
        if (!g_strcmp0(names->frames[i].function, function))
            return true;
    return place == gate;
}

/* pthread_once calls the routine a few instructions away from where it makes the others wait. */
static bool runs_once_routine(const struct place *place, const struct place *waiting)
{
    return place->kind == PLACE_RETURN && place->module == waiting->module &&
           !g_strcmp0(place_function(place), place_function(waiting)) &&
           (place_function(place) ||
            place->offset - waiting->offset + ONCE_CODE_BYTES < 2UL * ONCE_CODE_BYTES);
}

/* The frames up to the caller of a thread's own wait show only that it is outside. */
static size_t first_frame_past_wait(const struct thread_look *look, enum wait_kind kind)
{
    size_t caller = 0;

    if (look->wait != kind)
        return 0;
    kind_by_name(look->stack, &caller);
    return caller + 1;
}

static const struct place *gate_of(const struct thread_look *look)
{
    return look->stack->frames[MIN(first_frame_past_wait(look, look->wait), look->stack->depth) - 1];
}

enum evidence { NOT_INSIDE, MAY_BE_INSIDE, CAME_THE_SAME_WAY };

static enum evidence weigh(const struct thread_look *suspect, const struct thread_look *waiting)
{
    const struct place *gate = gate_of(waiting);
    enum evidence evidence = NOT_INSIDE;

    if (!suspect->stack)
        return MAY_BE_INSIDE;
    for (size_t i = first_frame_past_wait(suspect, waiting->wait); i < suspect->stack->depth; i++) {
        const struct place *place = suspect->stack->frames[i];
        if (waiting->wait == WAIT_ONCE ? runs_once_routine(place, waiting->stack->frames[0])
                                       : is_in_function_of(place, gate))
            evidence = MAY_BE_INSIDE;
        if (evidence && place == gate)
            return CAME_THE_SAME_WAY;
    }
    return evidence;
}

void waits_infer_owner(const struct wait_context *context, const struct waiter *waiter)
{
    struct thread_look *look = waiter->look;
    enum evidence best = NOT_INSIDE;
    const struct thread_look *likeliest = NULL;

    for (size_t i = 0; i < context->count; i++) {
        const struct thread_look *suspect = context->threads[i].look;
        enum evidence evidence = weigh(suspect, look);
        if (evidence >= best)
            likeliest = evidence > best ? suspect : NULL;
        best = MAX(best, evidence);
    }
    if (!likeliest || !likeliest->stack)
        return;
    /* To wait on itself is a deadlock, which is not claimed while anyone else may be the one. */
    for (size_t i = 0; likeliest == look && i < context->count; i++)
        if (context->threads[i].look != look && weigh(context->threads[i].look, look))
            return;
    look->owner = likeliest->tid;
}
