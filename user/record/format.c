#include "record/format.h"

#define MAX_LOOKED_AT_THREADS (1u << 18)

// clang-format off
#define AT(how, member) {.kind = (how), .offset = offsetof(OWNER, member), .size = sizeof(__typeof__(((OWNER *)0)->member))}
#define UNSIGNED(member)      AT(FIELD_UNSIGNED, member)
#define SIGNED(member)        AT(FIELD_SIGNED, member)
#define FLAG(member)          AT(FIELD_FLAG, member)
#define TEXT(member)          AT(FIELD_TEXT, member)
#define OPTIONAL_TEXT(member) AT(FIELD_OPTIONAL_TEXT, member)
#define BYTES(member, count) \
    {.kind = FIELD_BYTES, .offset = offsetof(OWNER, member), .count_offset = offsetof(OWNER, count)}
#define ITEMS(member, count, limit, fields) \
    {.kind = FIELD_LIST, .offset = offsetof(OWNER, member), .size = sizeof(__typeof__(*((OWNER *)0)->member)), \
     .count_offset = offsetof(OWNER, count), .most = (limit), .items = (fields)}
#define FIELDS(...) (const struct field[]){__VA_ARGS__, {FIELD_NONE}}
#define NO_FIELDS   (const struct field[]){{FIELD_NONE}}

static const struct field place_item[] = {{.kind = FIELD_PLACE}, {FIELD_NONE}};
static const struct field handle_item[] = {{.kind = FIELD_UNSIGNED, .size = sizeof(uint64_t)}, {FIELD_NONE}};

#define OWNER struct source_frame
static const struct field frame_item[] = {OPTIONAL_TEXT(function), OPTIONAL_TEXT(file), UNSIGNED(line), {FIELD_NONE}};
#undef OWNER

#define OWNER struct used_handle
static const struct field used_item[] = {UNSIGNED(value), UNSIGNED(type), {FIELD_NONE}};
#undef OWNER

#define OWNER struct thread_look
static const struct field look_item[] = {
    SIGNED(tid), SIGNED(owner), FLAG(owner_gone), FLAG(has_timeout), FLAG(is_loader_lock), FLAG(is_elsewhere),
    UNSIGNED(wait), UNSIGNED(address), UNSIGNED(run_time), TEXT(name), OPTIONAL_TEXT(lock_name),
    UNSIGNED(lock_offset), AT(FIELD_STACK, stack), {FIELD_NONE}};
#undef OWNER

static const struct field *const definitions[ENTRY_DEFINITION_COUNT] = {
#define OWNER struct settings_entry
    [ENTRY_SETTINGS] = FIELDS(TEXT(writer), UNSIGNED(limits.handles), UNSIGNED(limits.released),
                              UNSIGNED(checks.lock_hang_ns), UNSIGNED(checks.call_hang_ns)),
#undef OWNER
#define OWNER struct module
    [ENTRY_MODULE] = FIELDS(TEXT(path), TEXT(build_id), UNSIGNED(roles), UNSIGNED(key), UNSIGNED(start), UNSIGNED(end)),
#undef OWNER
#define OWNER struct place_entry
    [ENTRY_PLACE] = FIELDS(AT(FIELD_MODULE, module), UNSIGNED(offset), UNSIGNED(kind)),
#undef OWNER
#define OWNER struct names_entry
    [ENTRY_NAMES] = FIELDS(AT(FIELD_PLACE, place), OPTIONAL_TEXT(callee),
                           ITEMS(frames, count, SYMBOLS_MAX_INLINED, frame_item)),
#undef OWNER
#define OWNER struct stack_entry
    [ENTRY_STACK] = FIELDS(FLAG(cut), ITEMS(frames, depth, STACK_MAX_FRAMES, place_item)),
#undef OWNER
#define OWNER struct call_entry
    [ENTRY_CALL] = FIELDS(TEXT(api), TEXT(symbol), UNSIGNED(row)),
#undef OWNER
#define OWNER struct end_entry
    [ENTRY_END] = FIELDS(UNSIGNED(cap), UNSIGNED(dropped_events)),
#undef OWNER
};

#define OWNER struct event
const struct field event_head_fields[] = {SIGNED(pid), SIGNED(tid), AT(FIELD_STACK, stack), {FIELD_NONE}};

static const struct field *const events[EVENT_TYPE_COUNT] = {
    [EVENT_HOST]     = FIELDS(TEXT(host.name), SIGNED(host.wall_clock_offset), UNSIGNED(host.max_map_count)),
    [EVENT_TICK]     = NO_FIELDS,
    [EVENT_START]    = FIELDS(UNSIGNED(start.origin), SIGNED(start.parent)),
    [EVENT_EXEC]     = NO_FIELDS,
    [EVENT_COMMAND]  = FIELDS(BYTES(command.words, command.size)),
    [EVENT_LABEL]    = FIELDS(TEXT(label.name), TEXT(label.value)),
    [EVENT_EXIT]     = FIELDS(UNSIGNED(exit.status), FLAG(exit.out_of_memory), FLAG(exit.limit_is_cgroups),
                              UNSIGNED(exit.memory_limit), UNSIGNED(exit.peak_resident_bytes)),
    [EVENT_VANISHED] = NO_FIELDS,
    [EVENT_LOAD]     = FIELDS(AT(FIELD_MODULE, load.module), UNSIGNED(load.bias)),
    [EVENT_PROBES]   = FIELDS(UNSIGNED(probes.module_key), UNSIGNED(probes.library), UNSIGNED(probes.api),
                              UNSIGNED(probes.shortfall), SIGNED(probes.error)),
    [EVENT_LOSS]     = FIELDS(UNSIGNED(lost)),
    [EVENT_GAP]      = FIELDS(TEXT(gap.text), FLAG(gap.forgets), FLAG(gap.drops_probes)),
    [EVENT_CALL]     = FIELDS(AT(FIELD_CALL, call.call), UNSIGNED(call.library), FLAG(call.awaits_return),
                              FLAG(call.detached), FLAG(call.has_attributes), UNSIGNED(call.sp), UNSIGNED(call.handle),
                              UNSIGNED(call.parent), UNSIGNED(call.bytes), UNSIGNED(call.target),
                              OPTIONAL_TEXT(call.name), ITEMS(call.used, call.used_count, CALL_MAX_USED, used_item)),
    [EVENT_RETURN]   = FIELDS(AT(FIELD_CALL, returned.call), UNSIGNED(returned.library), FLAG(returned.succeeded),
                              FLAG(returned.has_code), SIGNED(returned.code), UNSIGNED(returned.sp),
                              UNSIGNED(returned.bytes), UNSIGNED(returned.dispatch),
                              ITEMS(returned.handles, returned.handle_count, ARRAY_MAX_ENTRIES, handle_item),
                              UNSIGNED(returned.certain_count)),
    [EVENT_THREAD_START] = FIELDS(SIGNED(thread_start.child), UNSIGNED(thread_start.pthread),
                                  UNSIGNED(thread_start.tid_address)),
    [EVENT_THREAD_EXIT]  = NO_FIELDS,
    [EVENT_JOIN_FAILED]  = FIELDS(UNSIGNED(join_futex)),
    [EVENT_THREAD_SETUP_FAILED] = NO_FIELDS,
    [EVENT_MEMORY]   = FIELDS(UNSIGNED(memory.call), UNSIGNED(memory.facts), SIGNED(memory.error),
                              UNSIGNED(memory.protection), UNSIGNED(memory.flags), UNSIGNED(memory.map_count),
                              UNSIGNED(memory.start), UNSIGNED(memory.length), UNSIGNED(memory.old_start),
                              UNSIGNED(memory.old_length)),
    [EVENT_SIGNAL]   = FIELDS(SIGNED(signal.number), SIGNED(signal.code), UNSIGNED(signal.access), FLAG(signal.handled),
                              FLAG(signal.has_address), FLAG(signal.sent_by_self), UNSIGNED(signal.address),
                              UNSIGNED(signal.ip), UNSIGNED(signal.sp), UNSIGNED(signal.tls), UNSIGNED(signal.main_stack),
                              UNSIGNED(signal.main_stack_limit), TEXT(signal.thread_name)),
    [EVENT_SIGNAL_ACTION] = FIELDS(SIGNED(signal_action.number), UNSIGNED(signal_action.old_handler),
                                   UNSIGNED(signal_action.new_handler)),
    [EVENT_GPU_FAULT]    = FIELDS(UNSIGNED(gpu_fault.address)),
    [EVENT_THREAD_FOUND] = NO_FIELDS,
    [EVENT_THREADS]  = FIELDS(ITEMS(threads.threads, threads.count, MAX_LOOKED_AT_THREADS, look_item),
                              FLAG(threads.is_dying)),
    [EVENT_HEAP]     = FIELDS(UNSIGNED(heap.news), UNSIGNED(heap.address), UNSIGNED(heap.bytes), UNSIGNED(heap.other)),
};
#undef OWNER
// clang-format on

const struct field *entry_fields(uint64_t type)
{
    if (type < ENTRY_DEFINITION_COUNT)
        return definitions[type];
    return type - ENTRY_FIRST_EVENT < EVENT_TYPE_COUNT ? events[type - ENTRY_FIRST_EVENT] : NULL;
}
