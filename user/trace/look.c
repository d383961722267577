#include "trace/look.h"

#include <errno.h>
#include <string.h>

#include "base/proc.h"
#include "check/wait_words.h"
#include "model/containers.h"
#include "stack/query.h"
#include "stack/unwind.h"
#include "trace/waits.h"

#define LONGEST_PERIOD_NS (500 * NS_PER_MS)
#define SHORTEST_PERIOD_NS (100 * NS_PER_MS)
#define LONGEST_STACK_AGE_NS (1400 * NS_PER_MS)
#define LONGEST_IDLE_STACK_AGE_NS (60 * NS_PER_SECOND)
#define CLOSE_LOOKS 4
#define CLOSE_LOOK_PAUSE_US 50000
#define LONGEST_CHAIN 16
#define STACK_BYTES (128 << 10)

/* What a thread was doing when its stack was last taken. */
enum activity { ACTIVITY_OTHER, ACTIVITY_IDLE, ACTIVITY_LOCKING };

/* A thread at the last look. */
struct memory {
    struct thread_sample sample;
    struct thread_look look;
    uint64_t round, last_run;
    struct {
        uint64_t time, ip, sp;
        enum activity activity;
    } taken;
};

struct looker {
    struct tracer *tracer;
    uint64_t period, next, round, now;
    bool is_close;
    GHashTable *memories; /* by tid */
    GByteArray *samples, *later_samples;
    uint8_t stack[STACK_BYTES];
};

struct looker *looker_new(struct tracer *tracer)
{
    const struct check_settings *settings = &tracer->analysis->settings;
    struct looker *looker = g_new0(struct looker, 1);

    looker->tracer = tracer;
    looker->period =
        CLAMP(MIN(settings->lock_hang_ns, settings->call_hang_ns) / 4, SHORTEST_PERIOD_NS, LONGEST_PERIOD_NS);
    looker->next = monotonic_ns() + SHORTEST_PERIOD_NS;
    looker->memories = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    looker->samples = g_byte_array_new();
    looker->later_samples = g_byte_array_new();
    return looker;
}

void looker_free(struct looker *looker)
{
    g_hash_table_destroy(looker->memories);
    g_byte_array_unref(looker->samples);
    g_byte_array_unref(looker->later_samples);
    g_free(looker);
}

uint64_t looker_next_time(const struct looker *looker)
{
    return looker->next;
}

static bool read_memory(pid_t pid, uint64_t address, void *into, size_t size)
{
    return proc_read_memory(pid, address, into, size) == (ssize_t)size;
}

static size_t copy_stack(struct looker *looker, const struct thread_sample *sample)
{
    uint64_t sp = sample->registers.sp;
    size_t size = MIN(MIN(sample->main_stack - sp, sample->tls - sp), STACK_BYTES);
    ssize_t got = proc_read_memory((pid_t)sample->tid, sp, looker->stack, size);

    return got > 0 ? (size_t)got : 0;
}

/* Each process's threads, oldest first. Ids wrap around, so they only break ties. */
static int by_thread(const void *a, const void *b)
{
    const struct thread_sample *left = a;
    const struct thread_sample *right = b;

    if (left->pid != right->pid)
        return COMPARE(left->pid, right->pid);
    return COMPARE(left->start_time, right->start_time) ?: COMPARE(left->tid, right->tid);
}

/* Returns how many there are, sorted. */
static size_t read_samples(struct looker *looker, GByteArray *samples)
{
    const guint chunk = 64 << 10;
    AUTO_CLOSE int fd = helper_ask_about(&looker->tracer->helper, REQUEST_SAMPLE, 0) ?: -1;
    guint used = 0;

    for (ssize_t got = fd > 0; got > 0; used += (guint)MAX(got, 0)) {
        g_byte_array_set_size(samples, used + chunk);
        /* The kernel hands back a look that was cut short by time, and goes on at the next read. */
        while ((got = read(fd, samples->data + used, chunk)) < 0 && (errno == EAGAIN || errno == EINTR)) {
        }
        if (got < 0)
            return 0;
    }
    size_t count = used / sizeof(struct thread_sample);
    if (count)
        qsort(samples->data, count, sizeof(struct thread_sample), by_thread);
    return count;
}

/* Whether a thread is in a GPU call or in exit(). Where else a busy thread happens to be is of no
 * interest, and would fill the catalog. */
static bool is_in_long_call(struct catalog *catalog, const struct unwound *unwound)
{
    struct stack *stack = g_alloca(sizeof(*stack) + unwound->depth * sizeof(void *));

    stack->depth = (uint16_t)unwound->depth;
    for (size_t i = 0; i < unwound->depth; i++) {
        const struct place *place = stack->frames[i] = &unwound->places[i];
        if (place->kind == PLACE_RETURN && place_roles(place) & ROLE_LIBC &&
            !g_strcmp0(place_function(catalog_place(catalog, place->module, place->offset, place->kind)),
                       "exit"))
            return true;
    }
    return stack_gpu_entry(stack) != 0;
}

static bool stack_is_yielding(const struct stack *stack)
{
    const struct place *top = stack && stack->depth ? stack->frames[0] : NULL;

    return top && place_roles(top) & ROLE_LIBC && g_str_has_suffix(place_function(top) ?: "", "sched_yield");
}

static void take_stack(struct looker *looker, struct wait_context *context, struct memory *memory,
                       bool keep_if_busy)
{
    struct catalog *catalog = looker->tracer->analysis->catalog;
    const struct thread_sample *sample = &memory->sample;
    struct thread_look *look = &memory->look;
    struct stack_copy copy = {sample->registers, sample->hijacks, looker->stack, copy_stack(looker, sample)};
    struct unwound unwound;

    memory->taken = (typeof(memory->taken)){looker->now, sample->registers.ip, sample->registers.sp,
                                            look->wait == WAIT_NONE ? ACTIVITY_OTHER : ACTIVITY_IDLE};
    if (!copy.size)
        return;
    unwind(&unwound, context->layout, &copy);
    bool is_long = is_in_long_call(catalog, &unwound);
    if (keep_if_busy || is_long || look->wait != WAIT_NONE)
        look->stack = unwound_stack(&unwound, catalog);
    look->is_elsewhere = !look->stack;
    /* An interrupt that came in the call is taken as it returns, and hides the call's number. */
    if (look->wait == WAIT_NONE && stack_is_yielding(look->stack))
        look->wait = WAIT_YIELD;
    if (look->wait == WAIT_FUTEX && look->stack)
        waits_classify_futex(context, &(struct waiter){sample, look});
    if (wait_is_for_lock(look->wait))
        memory->taken.activity = ACTIVITY_LOCKING;
    else if (is_long)
        memory->taken.activity = ACTIVITY_OTHER;
}

/* Stacks are the dear part of a look. A thread that keeps coming back to a lock shows its own each time,
 * one that keeps coming back to an idle wait hardly ever, and any other a few times in --hang-after. */
static bool is_stack_due(const struct looker *looker, const struct memory *memory)
{
    uint64_t hang_after = looker->tracer->analysis->settings.lock_hang_ns;
    uint64_t age = looker->now - memory->taken.time;
    uint64_t stillness = looker->now - memory->last_run;
    bool is_back =
        memory->taken.ip == memory->sample.registers.ip && memory->taken.sp == memory->sample.registers.sp;

    if (looker->is_close || memory->look.wait == WAIT_STOPPED)
        return looker->is_close;
    if (is_back && memory->taken.activity == ACTIVITY_IDLE)
        return age >= LONGEST_IDLE_STACK_AGE_NS || (stillness >= hang_after / 2 && age >= stillness);
    return stillness || (is_back && memory->taken.activity == ACTIVITY_LOCKING) ||
           age >= MIN(hang_after / 4, LONGEST_STACK_AGE_NS);
}

/* A thread that has not run keeps its stack, and only a lock can have changed under it. */
static void look_at(struct looker *looker, struct wait_context *context, const struct thread_sample *sample,
                    struct memory *memory)
{
    bool has_run = memory->round + 1 != looker->round || memory->sample.run_time != sample->run_time ||
                   memory->sample.state != sample->state || !sample->state;
    const struct stack *kept = has_run ? NULL : memory->look.stack;
    struct waiter waiter = {sample, &memory->look};

    memory->sample = *sample;
    memory->sample.comm[sizeof(sample->comm) - 1] = '\0';
    memory->round = looker->round;
    if (has_run)
        memory->last_run = looker->now;
    if (kept && memory->taken.activity != ACTIVITY_LOCKING)
        return;
    memory->look = (struct thread_look){
        .tid = (pid_t)sample->tid, .run_time = sample->run_time, .name = memory->sample.comm, .stack = kept};
    waits_classify_call(context, &waiter);
    if (kept && memory->look.wait == WAIT_FUTEX)
        waits_classify_futex(context, &waiter);
    else if (!kept && is_stack_due(looker, memory))
        take_stack(looker, context, memory, looker->is_close);
}

static struct memory *memory_of(struct looker *looker, pid_t tid)
{
    struct memory *memory = g_hash_table_lookup(looker->memories, GINT_TO_POINTER(tid));

    if (!memory)
        g_hash_table_insert(looker->memories, GINT_TO_POINTER(tid), memory = g_new0(struct memory, 1));
    return memory;
}

static void show_stack(struct looker *looker, struct wait_context *context, pid_t tid)
{
    struct memory *memory = memory_of(looker, tid);

    if (!memory->look.stack)
        take_stack(looker, context, memory, true);
}

/* Whoever is waited for must show its stack, and a running holder once the wait has grown long. A plain
 * join may last for good, so it counts only on the way from a lock, a GPU call or an exit. */
static void look_at_holders(struct looker *looker, struct wait_context *context)
{
    for (size_t i = 0; i < context->count; i++) {
        const struct thread_look *look = context->threads[i].look;
        const struct memory *waiter = look->owner ? memory_of(looker, look->tid) : NULL;
        if (!waiter || (look->wait == WAIT_JOIN && waiter->taken.activity == ACTIVITY_IDLE))
            continue;
        bool is_long = looker->now - waiter->last_run >= looker->tracer->analysis->settings.lock_hang_ns / 2;
        for (int links = 0; look->owner && links < LONGEST_CHAIN; links++) {
            look = &memory_of(looker, look->owner)->look;
            if (is_long || look->wait != WAIT_NONE)
                show_stack(looker, context, look->tid);
        }
    }
}

/* Threads that wait in the same way for one initialiser share the answer. */
static void infer_owners(struct looker *looker, struct wait_context *context)
{
    const struct thread_look *last = NULL;

    for (size_t i = 0; i < context->count; i++) {
        struct thread_look *look = context->threads[i].look;
        if (!wait_has_inferred_owner(look->wait))
            continue;
        for (size_t other = 0; !last && other < context->count; other++)
            show_stack(looker, context, context->threads[other].look->tid);
        if (last && last->address == look->address && last->stack == look->stack && last->owner != last->tid)
            look->owner = last->owner;
        else
            waits_infer_owner(context, &context->threads[i]);
        last = look;
    }
}

/* Whether the wait could be part of a proof. One with a timeout is part of none, unless it is alone. */
static bool hints_at_deadlock(struct looker *looker, const struct thread_look *look)
{
    return look->owner_gone || look->owner == look->tid ||
           (look->owner && !look->has_timeout && memory_of(looker, look->owner)->look.owner);
}

/* A lock is read a moment after its waiter was seen. By then a busy lock may have gone to that very
 * thread, or to a new one. So the owner stands only if the waiter has slept through the read. */
static void confirm_owners(struct looker *looker, const struct wait_context *context)
{
    g_autoptr(GPtrArray) doubtful = g_ptr_array_new();
    struct memory *memory;

    for (size_t i = 0; i < context->count; i++) {
        const struct thread_look *look = context->threads[i].look;
        if (hints_at_deadlock(looker, look) &&
            (memory = memory_of(looker, look->tid))->last_run == looker->now)
            g_ptr_array_add(doubtful, memory);
    }
    size_t count = doubtful->len ? read_samples(looker, looker->later_samples) : 0;
    FOR_EACH_ITEM(memory, doubtful) {
        const struct thread_sample *later =
            count ? bsearch(&memory->sample, looker->later_samples->data, count, sizeof(*later), by_thread)
                  : NULL;
        if (later && later->state && later->run_time == memory->sample.run_time)
            continue;
        memory->taken.activity = ACTIVITY_LOCKING;
        memory->look.wait = WAIT_NONE;
        memory->look.owner = 0;
        memory->look.owner_gone = false;
    }
}

static void look_at_process(struct looker *looker, const struct thread_sample *samples, size_t count)
{
    pid_t pid = (pid_t)samples->pid;
    const struct layout *layout = tracer_layout(looker->tracer, pid);

    if (!layout)
        return;
    g_autofree struct waiter *waiters = g_new(struct waiter, count);
    g_autofree struct thread_look *looks = g_new(struct thread_look, count);
    struct wait_context context = {(pid_t)samples->tid, layout, waiters, count, .read = read_memory};
    for (size_t i = 0; i < count; i++)
        waiters[i].sample = &samples[i];
    for (size_t i = 0; i < count; i++) {
        struct memory *memory = memory_of(looker, (pid_t)samples[i].tid);
        waiters[i].look = &memory->look;
        look_at(looker, &context, &samples[i], memory);
    }
    look_at_holders(looker, &context);
    infer_owners(looker, &context);
    confirm_owners(looker, &context);
    wait_context_clear(&context);

    bool is_dying = false;
    for (size_t i = 0; i < count; i++) {
        looks[i] = *waiters[i].look;
        is_dying |= samples[i].is_dying;
    }
    tracer_feed(looker->tracer,
                &(struct event){EVENT_THREADS, pid, pid, looker->now, .threads = {looks, count, is_dying}});
}

void looker_look(struct looker *looker)
{
    looker->now = monotonic_ns();
    size_t count = g_hash_table_size(looker->tracer->traced) ? read_samples(looker, looker->samples) : 0;
    const struct thread_sample *samples = (struct thread_sample *)looker->samples->data;
    const struct memory *memory;

    /* A sleeping thread keeps its stack, so that must be unwound with every library that it passes. */
    tracer_read_ring(looker->tracer);
    looker->round++;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && samples[end].pid == samples[first].pid)
            end++;
        look_at_process(looker, samples + first, end - first);
    }
    FOR_EACH_VALUE(memory, looker->memories)
        if (memory->round != looker->round)
            REMOVE_CURRENT_VALUE(memory);
    looker->next = looker->now + looker->period;
}

void looker_look_closely(struct looker *looker)
{
    looker->is_close = true;
    for (int i = 0; i < CLOSE_LOOKS; i++) {
        if (i)
            usleep(CLOSE_LOOK_PAUSE_US);
        tracer_read_ring(looker->tracer);
        looker_look(looker);
    }
    looker->is_close = false;
}
