/* Reads a call's handles, sizes and status out of its raw arguments, as its row says. */
#include <string.h>

#include "api/spec.h"
#include "trace/decode.h"

/* glibc's pthread_attr_t has its flags after two ints. thrd_create passes -1 for the defaults. */
#define ATTRIBUTE_FLAGS_OFFSET 8
#define ATTRIBUTE_DETACHED 1
#define C11_ATTRIBUTES UINT64_MAX

struct filled_array {
    uint64_t sp;
    bool is_after;
    size_t count, certain_count;
    uint64_t entries[];
};

static uint64_t value_of(const struct operand *operand, const struct entry_record *record)
{
    uint64_t value = operand->kind == OPERAND_ARG ? record->args[operand->arg] : 0;

    return operand->narrow ? (uint32_t)value : value;
}

static const void *span_of(const struct entry_record *record, size_t i)
{
    return record->span_sizes[i] ? record->spans[i] : NULL;
}

static void add_used(struct call_event *call, struct used_handle *used, uint8_t type, uint64_t value)
{
    if (value && call->used_count < CALL_MAX_USED)
        used[call->used_count++] = (struct used_handle){value, type};
}

static void add_list(struct call_event *call, struct used_handle *used, uint8_t type,
                     const struct entry_record *record, size_t span)
{
    for (size_t i = 0; i < record->span_sizes[span] / sizeof(uint64_t); i++)
        add_used(call, used, type, record->spans[span][i]);
}

static void read_thread_attributes(struct call_event *call, const struct call *row,
                                   const struct entry_record *record)
{
    uint64_t pointer = record->args[row->peeks[0].arg];
    const uint8_t *attributes = span_of(record, 0);

    call->has_attributes = pointer && pointer != C11_ATTRIBUTES;
    /* Attributes that cannot be read may say detached, and no leak may be made of that. */
    call->detached =
        call->has_attributes && (!attributes || attributes[ATTRIBUTE_FLAGS_OFFSET] & ATTRIBUTE_DETACHED);
}

static void read_size(struct call_event *call, const struct call *row, const struct entry_record *record)
{
    if (row->measure) {
        struct call_values values = {.peeks = {span_of(record, 0), span_of(record, 1)}};
        memcpy(values.args, record->args, sizeof(values.args));
        call->bytes = row->measure(&values);
        call->target = row->view_of ? row->view_of(&values) : 0;
        return;
    }
    call->bytes = row->bytes.kind == OPERAND_OUT ? 1 : value_of(&row->bytes, record);
    if (row->times.kind && __builtin_mul_overflow(call->bytes, value_of(&row->times, record), &call->bytes))
        call->bytes = 0;
}

void decode_entry(struct tracer *tracer, struct event *event, const struct entry_record *record)
{
    unsigned id = record->call % CALL_IDS;
    const struct call *row = call_by_id(id);
    const struct call *second = call_second_row(id);
    struct used_handle used[CALL_MAX_USED];
    struct call_event *call = &event->call;

    event->type = EVENT_CALL;
    *call =
        (struct call_event){.call = (uint16_t)id, .library = record->library, .sp = record->sp, .used = used};
    call->awaits_return =
        record->call & CALL_WITH_RETURN && (!(row->flags & CALL_ENQUEUES) || record->args[row->handle.arg]);
    call->handle = value_of(&row->handle, record);
    call->parent = value_of(&row->parent, record);
    read_size(call, row, record);

    add_used(call, used, row->parent.type, call->parent);
    for (size_t i = 0; i < CALL_MAX_USES; i++)
        add_used(call, used, row->uses[i].type, value_of(&row->uses[i], record));
    if (second) {
        add_list(call, used, second->type, record, 1);
        /* What is freed beyond the part of the list that was read would pass for a leak. */
        if ((uint32_t)record->args[second->handle.count_arg] * sizeof(uint64_t) > record->span_sizes[1])
            tracer_feed(tracer,
                        &(struct event){.type = EVENT_GAP,
                                        .pid = event->pid,
                                        .time = event->time,
                                        .gap = {"a call freed more allocations at once than can be read",
                                                .forgets = true}});
    }
    if (row->list.kind)
        add_list(call, used, row->list.type, record, 0);

    if (row->action == CALL_CREATES && !row->parent.kind && row->uses[0].type == row->type)
        call->target = value_of(&row->uses[0], record);
    else if (row->action == CALL_CREATES_THREAD || row->action == CALL_SETS_THREAD_DEFAULTS)
        read_thread_attributes(call, row, record);
    else if (row->action == CALL_RUNS_EXIT_HANDLER)
        call->target = record->args[CALL_TARGET(record->call)];
    else if (row->action == CALL_LOOKS_UP)
        call->name = span_of(record, 0);
    tracer_feed(tracer, event);
}

/* Where the caller did not ask how many entries were filled, those up to the last changed one were. */
void decode_array(struct tracer *tracer, const struct array_record *record)
{
    void *tid = GUINT_TO_POINTER(record->head.tid);
    const struct filled_array *before = g_hash_table_lookup(tracer->arrays, tid);
    size_t count = MIN(record->count, ARRAY_MAX_ENTRIES);
    struct filled_array *array = g_malloc(sizeof(*array) + count * sizeof(uint64_t));

    *array = (struct filled_array){record->sp, record->is_after, count, record->count_is_exact ? count : 0};
    memcpy(array->entries, record->entries, count * sizeof(uint64_t));
    /* A driver may clear the entries that it does not fill. */
    if (record->is_after && !record->count_is_exact && before && !before->is_after &&
        before->sp == record->sp && before->count == count)
        for (size_t i = 0; i < count; i++)
            array->certain_count =
                array->entries[i] && before->entries[i] != array->entries[i] ? i + 1 : array->certain_count;
    g_hash_table_insert(tracer->arrays, tid, array);
}

static bool has_out(const struct return_record *record, int out)
{
    return record->outs_read & 1u << out;
}

void decode_return(struct tracer *tracer, struct event *event, const struct return_record *record)
{
    unsigned id = record->call % CALL_IDS;
    const struct call *row = call_by_id(id);
    bool returns_pointer = row->status.kind || row->handle.kind == OPERAND_RESULT;
    struct return_event *returned = &event->returned;
    g_autofree struct filled_array *array = NULL;
    uint64_t handle = row->handle.kind == OPERAND_RESULT ? record->result : record->outs[OUT_HANDLE];

    event->type = EVENT_RETURN;
    *returned = (struct return_event){
        .call = (uint16_t)id,
        .library = record->library,
        .succeeded = returns_pointer ? record->result != 0 : (int32_t)record->result == 0,
        .has_code = !returns_pointer || has_out(record, OUT_STATUS),
        .code = (int32_t)(returns_pointer ? record->outs[OUT_STATUS] : record->result),
        .sp = record->sp,
        .bytes = row->alias.kind ? 0 : record->outs[OUT_BYTES],
        .dispatch = row->alias.kind ? record->outs[OUT_BYTES] : record->dispatch,
        .handles = &handle,
    };
    if (row->handle.kind == OPERAND_OUT_ARRAY) {
        g_hash_table_steal_extended(tracer->arrays, GUINT_TO_POINTER(record->head.tid), NULL,
                                    (void **)&array);
        if (array && array->is_after && array->sp == record->sp && returned->succeeded) {
            returned->handles = array->entries;
            returned->handle_count = array->count;
            returned->certain_count = array->certain_count;
        }
    } else if (returned->succeeded && (row->handle.kind == OPERAND_RESULT || has_out(record, OUT_HANDLE))) {
        /* An allocation of no bytes succeeds with NULL. */
        returned->handle_count = 1;
        returned->certain_count = handle != 0;
    }
    tracer_feed(tracer, event);
}
