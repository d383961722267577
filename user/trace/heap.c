#include "trace/heap.h"

#include "api/spec.h"
#include "base/file.h"
#include "check/memory.h"
#include "model/containers.h"
#include "stack/query.h"
#include "trace/chunk.h"
#include "trace/witnesses.h"

#define QUIET_AFTER_NS (5 * NS_PER_SECOND)
#define QUIET_PERIOD_NS (2 * NS_PER_SECOND)
#define MOST_PENDING 65536

struct pending_allocation {
    uint64_t sp; /* the key: no two threads share one */
    uint64_t bytes;
    const struct stack *stack;
};

struct heap_watch {
    bool is_armed, is_exact;
    GHashTable *pending;
    struct witnesses witnesses;
};

void heap_watch_free(struct heap_watch *watch)
{
    if (!watch)
        return;
    g_hash_table_destroy(watch->pending);
    witnesses_clear(&watch->witnesses);
    g_free(watch);
}

static struct heap_watch *watch_of(struct traced *traced)
{
    if (!traced->heap) {
        traced->heap = g_new0(struct heap_watch, 1);
        traced->heap->pending = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
        witnesses_init(&traced->heap->witnesses);
    }
    return traced->heap;
}

static void tell(struct tracer *tracer, struct event *event, struct heap_event news)
{
    event->type = EVENT_HEAP;
    event->heap = news;
    tracer_feed(tracer, event);
}

static bool is_glibc(const struct stack *stack)
{
    return stack && stack->depth && place_roles(stack->frames[0]) & ROLE_LIBC;
}

void heap_decode_entry(struct tracer *tracer, struct traced *traced, struct event *event,
                       const struct entry_record *record)
{
    const struct call *row = call_by_id(record->call % CALL_IDS);
    struct heap_watch *watch = watch_of(traced);
    uint64_t freed = row->uses[0].kind ? record->args[row->uses[0].arg] : 0;
    struct pending_allocation allocation = {record->sp, record->args[row->bytes.arg], event->stack};

    if (freed) {
        witnesses_note_freed(&watch->witnesses, freed);
        tell(tracer, event,
             (struct heap_event){HEAP_FREED, freed, is_glibc(event->stack) ? chunk_size(record->args[0]) : 0,
                                 0});
    }
    if (row->action != CALL_ALLOCATES ||
        (row->times.kind &&
         __builtin_mul_overflow(allocation.bytes, record->args[row->times.arg], &allocation.bytes)))
        return;
    if (g_hash_table_size(watch->pending) >= MOST_PENDING)
        g_hash_table_remove_all(watch->pending);
    g_hash_table_add(watch->pending, g_memdup2(&allocation, sizeof(allocation)));
}

void heap_decode_return(struct tracer *tracer, struct traced *traced, struct event *event,
                        const struct return_record *record)
{
    struct heap_watch *watch = watch_of(traced);
    const struct pending_allocation *allocation = g_hash_table_lookup(watch->pending, &record->sp);
    bool by_pointer = call_by_id(record->call % CALL_IDS)->handle.kind == OPERAND_OUT;
    uint64_t address = !by_pointer ? record->result : (int32_t)record->result ? 0 : record->outs[OUT_HANDLE];

    if (allocation && address) {
        uint64_t chunk = is_glibc(allocation->stack) ? chunk_size_for(allocation->bytes) : 0;
        if (!watch->is_exact)
            witnesses_note_made(&watch->witnesses, address, chunk);
        event->stack = allocation->stack;
        tell(tracer, event, (struct heap_event){HEAP_ALLOCATED, address, allocation->bytes, chunk});
    }
    g_hash_table_remove(watch->pending, &record->sp);
}

static void examine_witnesses(struct tracer *tracer, struct heap_watch *watch, struct event *event)
{
    struct heap_event verdict;

    while (witnesses_examine_next(&watch->witnesses, event->pid, &verdict))
        tell(tracer, event, verdict);
}

void heap_decode_note(struct tracer *tracer, struct traced *traced, struct event *event,
                      const struct note_record *note)
{
    struct heap_watch *watch = watch_of(traced);

    watch->is_armed = note->kind == NOTE_BURST_BEGINS;
    if (watch->is_armed) {
        watch->is_exact = note->values[0];
        examine_witnesses(tracer, watch, event);
    } else {
        g_hash_table_remove_all(watch->pending);
        witnesses_choose(&watch->witnesses, traced->pid);
    }
    tell(tracer, event,
         (struct heap_event){watch->is_armed ? HEAP_BURST_BEGINS : HEAP_BURST_ENDS, 0, 0, watch->is_exact});
}

void heap_carry_over_exec(struct tracer *tracer, const struct traced *traced, struct event *event)
{
    if (traced->heap && traced->heap->is_exact)
        tell(tracer, event, (struct heap_event){HEAP_BURST_BEGINS, 0, 0, true});
}

static void sample_resident(struct tracer *tracer, struct traced *traced, uint64_t now)
{
    AUTO_FREE char *pages = file_read(256, NULL, "/proc/%d/statm", traced->pid);
    uint64_t page = (uint64_t)getpagesize();
    char *rest;

    if (!pages || !strtoull(pages, &rest, 10))
        return;
    uint64_t resident = strtoull(rest, &rest, 10) * page;
    uint64_t of_files = strtoull(rest, NULL, 10) * page;
    if (resident != traced->resident)
        traced->resident_changed = now;
    traced->resident = resident;
    traced->resident_sampled = now;
    tell(tracer, &(struct event){.pid = traced->pid, .tid = traced->pid, .time = now},
         (struct heap_event){HEAP_RESIDENT, 0, resident, resident - MIN(of_files, resident)});
}

void heap_tick(struct tracer *tracer, uint64_t now)
{
    struct traced *traced;

    FOR_EACH_VALUE(traced, tracer->traced) {
        if (now > traced->resident_changed + QUIET_AFTER_NS &&
            now < traced->resident_sampled + QUIET_PERIOD_NS)
            continue;
        sample_resident(tracer, traced, now);
        const struct dossier *dossier = analysis_running(tracer->analysis, traced->pid);
        bool is_armed = traced->heap && traced->heap->is_armed;
        if (dossier && !(traced->heap && traced->heap->is_exact) && memory_wants_bursts(dossier) != is_armed)
            helper_ask_about(&tracer->helper, is_armed ? REQUEST_END_BURST : REQUEST_BURST, traced->pid);
    }
}
