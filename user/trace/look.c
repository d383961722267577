#include "trace/look.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "model/containers.h"
#include "stack/query.h"
#include "stack/unwind.h"
#include "trace/waits.h"

#define LONGEST_PERIOD_NS (500 * NS_PER_MS)
#define SHORTEST_PERIOD_NS (100 * NS_PER_MS)
#define LONGEST_STACK_AGE_NS (1400 * NS_PER_MS)
#define CLOSE_LOOKS 3
#define CLOSE_LOOK_PAUSE_US 100000
#define STACK_BYTES (128 << 10)
#define PAGE_BYTES 4096

/* A thread at the last look. */
struct memory {
    struct thread_sample sample;
    struct thread_look look;
    uint64_t round, stack_time;
};

struct looker {
    struct tracer *tracer;
    uint64_t period, next, round;
    bool is_close;
    GHashTable *memories; /* by tid */
    GByteArray *samples;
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
    return looker;
}

void looker_free(struct looker *looker)
{
    g_hash_table_destroy(looker->memories);
    g_byte_array_unref(looker->samples);
    g_free(looker);
}

uint64_t looker_next_time(const struct looker *looker)
{
    return looker->next;
}

static bool read_memory(pid_t pid, uint64_t address, void *into, size_t size)
{
    return process_vm_readv(pid, &(struct iovec){into, size}, 1, &(struct iovec){(void *)address, size}, 1,
                            0) == (ssize_t)size;
}

/* The read stops at the first page that is not mapped. */
static size_t copy_stack(struct looker *looker, const struct thread_sample *sample)
{
    uint64_t sp = sample->registers.sp;
    size_t size = MIN(MIN(sample->main_stack - sp, sample->tls - sp), STACK_BYTES);
    ssize_t got = process_vm_readv((pid_t)sample->tid, &(struct iovec){looker->stack, size}, 1,
                                   &(struct iovec){(void *)sp, size}, 1, 0);

    return got > 0 ? (size_t)got : 0;
}

/* Where a busy thread happens to be is of no interest, and would fill the catalog. */
static bool may_be_stuck(const struct unwound *unwound, const struct process *process, pid_t tid)
{
    for (size_t i = 0; i < unwound->depth; i++) {
        const struct module *module = unwound->places[i].module;
        if (module && module->roles & ROLE_GPU_RUNTIME)
            return true;
        /* libc calls back from exit(), and from little else but the outermost frames. */
        if (module && module->roles & ROLE_LIBC && process->origin == PROCESS_ATTACHED && i > 0 &&
            i + 4 < unwound->depth)
            return true;
    }
    return process->image->teardown.exit_call.tid == tid;
}

static void take_stack(struct looker *looker, const struct process *process, struct memory *memory,
                       bool always)
{
    const struct thread_sample *sample = &memory->sample;
    struct stack_copy copy = {sample->registers, sample->hijacks, looker->stack, copy_stack(looker, sample)};
    struct unwound unwound;

    memory->stack_time = monotonic_ns();
    if (!copy.size)
        return;
    unwind(&unwound, &process->image->layout, &copy);
    if (always || memory->look.wait != WAIT_NONE || may_be_stuck(&unwound, process, memory->look.tid))
        memory->look.stack = unwound_stack(&unwound, looker->tracer->analysis->catalog);
    memory->look.is_elsewhere = !memory->look.stack;
}

static bool is_same_call(const struct thread_sample *a, const struct thread_sample *b)
{
    return a->syscall == b->syscall && a->registers.ip == b->registers.ip &&
           a->registers.sp == b->registers.sp && a->args[0] == b->args[0];
}

/* A thread that has not run keeps its stack. One that keeps coming back to a lock is looked at each
 * time, and any other busy one a few times within --hang-after. */
static void look_at(struct looker *looker, const struct process *process, const struct wait_context *context,
                    const struct waiter *waiter, struct memory *memory)
{
    const struct thread_sample *sample = waiter->sample;
    bool is_new = memory->round + 1 != looker->round;
    bool has_run = is_new || memory->sample.run_time != sample->run_time || !sample->state;
    bool returns_to_lock = !is_new && memory->look.owner && is_same_call(&memory->sample, sample);
    const struct stack *former = has_run ? NULL : memory->look.stack;
    uint64_t patience = MIN(looker->tracer->analysis->settings.lock_hang_ns / 4, LONGEST_STACK_AGE_NS);

    memory->sample = *sample;
    memory->sample.comm[sizeof(sample->comm) - 1] = '\0';
    memory->round = looker->round;
    memory->look = (struct thread_look){.tid = (pid_t)sample->tid,
                                        .run_time = sample->run_time,
                                        .name = memory->sample.comm,
                                        .stack = former};
    waits_classify_call(context, waiter);
    if (!former &&
        (looker->is_close || !has_run || returns_to_lock || monotonic_ns() >= memory->stack_time + patience))
        take_stack(looker, process, memory, looker->is_close);
    if (memory->look.wait == WAIT_FUTEX && memory->look.stack)
        waits_classify_futex(waiter);
    waits_find_owner(context, waiter);
}

static struct memory *memory_of(struct looker *looker, uint32_t tid)
{
    struct memory *memory = g_hash_table_lookup(looker->memories, GUINT_TO_POINTER(tid));

    if (!memory)
        g_hash_table_insert(looker->memories, GUINT_TO_POINTER(tid), memory = g_new0(struct memory, 1));
    return memory;
}

static void complete(struct looker *looker, const struct process *process, const struct wait_context *context,
                     const struct waiter *waiter)
{
    struct memory *memory = memory_of(looker, waiter->sample->tid);

    if (memory->look.stack)
        return;
    take_stack(looker, process, memory, true);
    if (memory->look.wait == WAIT_FUTEX && memory->look.stack) {
        waits_classify_futex(waiter);
        waits_find_owner(context, waiter);
    }
}

/* Whoever is waited for must show its stack, busy or not. */
static void look_at_holders(struct looker *looker, const struct process *process,
                            const struct wait_context *context)
{
    const struct waiter *end = context->threads + context->count;
    g_autoptr(GHashTable) holders = g_hash_table_new(NULL, NULL);
    bool needs_all = false;

    for (const struct waiter *waiter = context->threads; waiter < end; waiter++) {
        needs_all |= waiter->look->wait == WAIT_ONCE || waiter->look->wait == WAIT_STATIC_GUARD;
        if (waiter->look->owner &&
            (waiter->look->wait != WAIT_JOIN || waiter->look->tid == process->image->teardown.exit_call.tid))
            g_hash_table_add(holders, GINT_TO_POINTER(waiter->look->owner));
    }
    for (const struct waiter *waiter = context->threads; waiter < end; waiter++)
        if (needs_all || g_hash_table_contains(holders, GINT_TO_POINTER(waiter->look->tid)))
            complete(looker, process, context, waiter);
    for (const struct waiter *waiter = context->threads; waiter < end && needs_all; waiter++)
        if (waiter->look->wait == WAIT_ONCE || waiter->look->wait == WAIT_STATIC_GUARD)
            waits_infer_owner(context, waiter);
}

static void look_at_process(struct looker *looker, const struct thread_sample *samples, size_t count,
                            uint64_t time)
{
    const struct dossier *dossier = analysis_running(looker->tracer->analysis, (pid_t)samples->pid);

    if (!dossier)
        return;
    g_autofree struct waiter *waiters = g_new(struct waiter, count);
    g_autofree struct thread_look *looks = g_new(struct thread_look, count);
    struct wait_context context = {(pid_t)samples->tid, &dossier->process->image->layout, waiters, count,
                                   .read = read_memory};
    for (size_t i = 0; i < count; i++)
        waiters[i] = (struct waiter){&samples[i], &memory_of(looker, samples[i].tid)->look};
    waits_begin(&context);
    for (size_t i = 0; i < count; i++)
        look_at(looker, dossier->process, &context, &waiters[i], memory_of(looker, samples[i].tid));
    look_at_holders(looker, dossier->process, &context);
    waits_end(&context);

    for (size_t i = 0; i < count; i++)
        looks[i] = *waiters[i].look;
    tracer_feed(looker->tracer, &(struct event){EVENT_THREADS, (pid_t)samples->pid, (pid_t)samples->pid, time,
                                                .threads = {looks, count}});
}

static int by_process(const void *a, const void *b)
{
    const struct thread_sample *left = a;
    const struct thread_sample *right = b;

    return COMPARE(left->pid, right->pid) ?: COMPARE(left->tid, right->tid);
}

static size_t read_samples(struct looker *looker)
{
    const guint chunk = 64 << 10;
    AUTO_CLOSE int fd = helper_ask_about(&looker->tracer->helper, REQUEST_SAMPLE, 0) ?: -1;
    guint used = 0;

    for (ssize_t got = fd > 0; got > 0; used += (guint)MAX(got, 0)) {
        g_byte_array_set_size(looker->samples, used + chunk);
        /* The kernel hands back a look that was cut short by time, and goes on at the next read. */
        while ((got = read(fd, looker->samples->data + used, chunk)) < 0 &&
               (errno == EAGAIN || errno == EINTR)) {
        }
        if (got < 0)
            return 0;
    }
    return used / sizeof(struct thread_sample);
}

void looker_look(struct looker *looker)
{
    uint64_t time = monotonic_ns();
    size_t count = g_hash_table_size(looker->tracer->traced) ? read_samples(looker) : 0;
    struct thread_sample *samples = (struct thread_sample *)looker->samples->data;
    const struct memory *memory;

    looker->round++;
    if (count)
        qsort(samples, count, sizeof(*samples), by_process);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && samples[end].pid == samples[first].pid)
            end++;
        look_at_process(looker, samples + first, end - first, time);
    }
    FOR_EACH_VALUE(memory, looker->memories)
        if (memory->round != looker->round)
            REMOVE_CURRENT_VALUE(memory);
    looker->next = time + looker->period;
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
