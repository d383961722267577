#include "trace/decode.h"

#include <elf.h>
#include <signal.h>
#include <string.h>

#include "api/spec.h"
#include "stack/query.h"
#include "stack/unwind.h"
#include "trace/heap.h"
#include "trace/labels.h"
#include "trace/modules.h"

#define TRAP_PAGE_FAULT 14
#define FAULT_WRITE 2
#define FAULT_INSTRUCTION 16

/* While copies are piling up, a stack is taught without waiting for it to come again. */
static void learn(struct tracer *tracer, const struct stack_record *record, const struct stack_shape *shape,
                  const struct stack *stack)
{
    struct stack_lesson lesson;

    known_stacks_add(tracer->known, record, shape, stack);
    if (ring_end(&tracer->ring) - *tracer->ring.consumed > tracer->ring.size / 16 &&
        known_stacks_find(tracer->known, record, &lesson) && lesson.id)
        helper_teach(&tracer->helper, &lesson);
}

static void decode_stack(struct tracer *tracer, const struct stack_record *record)
{
    const struct layout *layout = tracer_layout(tracer, (pid_t)record->head.pid);
    struct stack_lesson lesson;
    const struct stack *stack = known_stacks_find(tracer->known, record, &lesson);

    if (stack && lesson.id)
        helper_teach(&tracer->helper, &lesson);
    if (!stack && layout) {
        struct unwound unwound;
        unwind(&unwound, layout,
               &(struct stack_copy){record->registers, record->hijacks, record->bytes, record->size});
        stack = unwound_stack(&unwound, tracer->analysis->catalog);
        if (stack && unwound.repeatable && !(record->shortened && unwound.cut) && !tracer->copies_every_stack)
            learn(tracer, record, &unwound.shape, stack);
    }
    g_hash_table_insert(tracer->copied_stacks, GUINT_TO_POINTER(record->head.tid), (void *)stack);
}

static bool should_have_stack(const struct record *head)
{
    if (head->type == RECORD_ENTRY)
        return !call_spec_of(((const struct entry_record *)head)->call % CALL_IDS).skips_stack;
    return head->type == RECORD_MEMORY_CALL || head->type == RECORD_SIGNAL;
}

static const struct stack *stack_of(struct tracer *tracer, struct traced *traced, const struct record *head)
{
    const struct stack *stack = NULL;

    if (head->stack == STACK_JUST_COPIED)
        g_hash_table_steal_extended(tracer->copied_stacks, GUINT_TO_POINTER(head->tid), NULL,
                                    (void **)&stack);
    else
        stack = catalog_stack_by_id(tracer->analysis->catalog, head->stack);
    if (!stack && !traced->lacks_stacks && (traced->lacks_stacks = should_have_stack(head)))
        tracer_report_gap(tracer, traced->pid, "some events have no stack, because %s",
                          catalog_is_full(tracer->analysis->catalog)
                              ? "the table of stacks is full; raise --limit stacks=N"
                              : "the ring was nearly full; raise --ring-size");
    return stack;
}

static void decode_fork(struct tracer *tracer, const struct traced *parent, struct event *event,
                        const struct fork_record *record)
{
    if (record->untraced) {
        tracer_report_gap(
            tracer, parent->pid,
            "some children were not traced, as the table of processes was full; raise --limit processes=N");
        return;
    }
    event->type = EVENT_START;
    event->pid = (pid_t)record->child;
    event->start =
        (struct start_event){record->shares_memory ? PROCESS_VFORKED : PROCESS_FORKED, parent->pid};
    tracer_add(tracer, event->pid)->cgroup = g_strdup(parent->cgroup);
    tracer_feed(tracer, event);
}

static uint64_t auxiliary_value(const struct exec_record *record, uint64_t type)
{
    for (size_t i = 0; i + 1 < EXEC_AUXV_WORDS && record->auxv[i] != AT_NULL; i += 2)
        if (record->auxv[i] == type)
            return record->auxv[i + 1];
    return 0;
}

static void decode_exec(struct tracer *tracer, struct traced *traced, struct event *event,
                        const struct exec_record *record)
{
    event->type = EVENT_EXEC;
    event->exec_user = record->user;
    tracer_feed(tracer, event);
    if (record->privileged) {
        tracer_report_gap(
            tracer, event->pid,
            "tracing stopped when it ran a setuid or otherwise privileged program; use sudo to follow that");
        event->type = EVENT_VANISHED;
        tracer_feed(tracer, event);
        return;
    }
    traced->program_entry = auxiliary_value(record, AT_ENTRY);
    traced->loader_base = auxiliary_value(record, AT_BASE);
    traced->vdso = auxiliary_value(record, AT_SYSINFO_EHDR);
    heap_carry_over_exec(tracer, traced, event);
    event->type = EVENT_COMMAND;
    event->command = (struct command_event){record->args, MIN(record->arg_bytes, EXEC_ARG_BYTES)};
    tracer_feed(tracer, event);
    labels_read(tracer, traced, NULL);
}

static void decode_exit(const struct traced *traced, struct event *event, const struct exit_record *record)
{
    event->type = EVENT_EXIT;
    event->exit = (struct exit_event){
        .status = record->status,
        .out_of_memory = record->out_of_memory,
        .peak_resident_bytes = record->peak_resident_pages * (uint64_t)getpagesize(),
    };
    if (record->out_of_memory)
        labels_read_memory_limit(traced, &event->exit);
}

static void decode_memory(struct event *event, const struct memory_record *record)
{
    struct memory_event *call = &event->memory;

    event->type = EVENT_MEMORY;
    *call = (struct memory_event){.call = record->call,
                                  .facts = record->facts,
                                  .map_count = record->map_count,
                                  .start = record->args[0],
                                  .length = record->args[1]};
    if (record->call == MEMORY_MAP || record->call == MEMORY_REMAP || record->call == MEMORY_BREAK)
        call->start = (uint64_t)record->result;
    else
        call->error = (int32_t)-record->result;
    if (record->call == MEMORY_REMAP) {
        call->old_start = record->args[0];
        call->old_length = record->args[1];
        call->length = record->args[2];
    }
    if (record->call == MEMORY_BREAK)
        call->length = 0;
    else if (record->call != MEMORY_UNMAP && record->call != MEMORY_REMAP)
        call->protection = (uint32_t)record->args[2];
    if (record->call == MEMORY_MAP || record->call == MEMORY_REMAP)
        call->flags = (uint32_t)record->args[3];
}

static void decode_signal(struct tracer *tracer, struct event *event, const struct signal_record *record)
{
    g_autofree char *name = g_strndup(record->comm, sizeof(record->comm));
    bool is_page_fault = (record->number == SIGSEGV || record->number == SIGBUS) && record->code > 0 &&
                         record->code != SI_KERNEL && record->trap == TRAP_PAGE_FAULT;

    event->type = EVENT_SIGNAL;
    event->signal = (struct signal_event){
        .number = record->number,
        .code = record->code,
        .handled = record->handler != 0,
        .has_address = is_page_fault,
        .sent_by_self = record->code <= 0 && (uint32_t)record->address == record->own_pid,
        .address = is_page_fault ? record->address : 0,
        .ip = record->ip,
        .sp = record->sp,
        .tls = record->tls,
        .main_stack = record->main_stack,
        .main_stack_limit = record->main_stack_limit,
        .thread_name = name,
    };
    if (is_page_fault)
        event->signal.access = record->error_code & FAULT_INSTRUCTION ? ACCESS_EXECUTE
                               : record->error_code & FAULT_WRITE     ? ACCESS_WRITE
                                                                      : ACCESS_READ;
    tracer_feed(tracer, event);
}

/* "Memory access fault by GPU node-1 (Agent handle: 0x...) on address 0x7f.... Reason: ..." */
static void decode_gpu_fault(struct tracer *tracer, struct event *event,
                             const struct gpu_fault_record *record)
{
    static const char lead[] = "on address ";
    g_autofree char *text = g_strndup(record->text, sizeof(record->text));
    const char *address = strstr(text, lead);
    bool from_runtime = false;

    for (size_t i = 0; event->stack && i < event->stack->depth; i++)
        from_runtime |= (place_roles(event->stack->frames[i]) & 1u << API_HSA) != 0;
    if (!address || !from_runtime)
        return;
    event->type = EVENT_GPU_FAULT;
    event->gpu_fault.address = strtoull(address + strlen(lead), NULL, 16);
    tracer_feed(tracer, event);
}

static void decode_note(struct tracer *tracer, struct traced *traced, struct event *event,
                        const struct note_record *note)
{
    static const struct gap_event blindnesses[] = {
        [BLIND_TO_RETURNS] =
            {"return probes were removed, since this kernel lets the process's seccomp filter kill them",
             true, true},
        [BLIND_AFTER_LEADER_EXIT] =
            {"the first thread exited, and the kernel ties probes to it: later calls were not seen", true,
             true},
        [BLIND_UNTIL_PROBED_AGAIN] =
            {"a thread other than the first called exec, and the probes had to be placed again", true, true},
        [BLIND_TO_NEW_LIBRARIES] = {"the first thread exited, and the kernel ties probes to it: a runtime "
                                    "that is loaded after that is not seen"},
        [BLIND_UNDER_EMULATOR] = {"it runs under Valgrind or another emulator, which probes would break, so "
                                  "none of its calls are seen",
                                  true, true},
        [BLIND_TO_HEAP] = {"--heap needs return probes on the allocator, and they could not be placed"},
    };

    if (note->kind == NOTE_PROBED || note->kind == NOTE_UNPROBED) {
        event->type = EVENT_PROBES;
        event->probes =
            (struct probes_event){note->values[2], (uint16_t)note->values[0], (uint8_t)note->values[1], 0, 0};
        if (note->kind == NOTE_PROBED)
            event->probes.shortfall = (uint8_t)note->values[3];
        else
            event->probes.error = (int32_t)note->values[3];
    } else if (note->kind == NOTE_BLIND && note->values[0] < ARRAY_SIZE(blindnesses)) {
        event->type = EVENT_GAP;
        event->gap = blindnesses[note->values[0]];
    } else if (note->kind == NOTE_BURST_BEGINS || note->kind == NOTE_BURST_ENDS) {
        heap_decode_note(tracer, traced, event, note);
        return;
    } else if (note->kind == NOTE_DROPPED) {
        event->type = EVENT_VANISHED;
    } else if (note->kind == NOTE_GONE) {
        tracer_report_gap(tracer, event->pid, "its end was not seen");
        event->type = EVENT_VANISHED;
    } else {
        return;
    }
    tracer_feed(tracer, event);
}

static void decode_thread(struct event *event, const struct thread_record *record)
{
    if (record->head.type == RECORD_THREAD_START) {
        event->type = EVENT_THREAD_START;
        event->thread_start =
            (struct thread_start_event){(pid_t)record->child, record->tls, record->tid_address};
    } else if (record->head.type == RECORD_WAIT_TIMEOUT) {
        event->type = EVENT_JOIN_FAILED;
        event->join_futex = record->tid_address;
    } else {
        event->type = record->head.type == RECORD_THREAD_EXIT ? EVENT_THREAD_EXIT : EVENT_THREAD_SETUP_FAILED;
    }
}

static bool is_allocator_call(unsigned call)
{
    return api_of_call(call % CALL_IDS) == API_HEAP;
}

static bool decode_result(struct tracer *tracer, struct traced *traced, struct event *event,
                          const struct return_record *record)
{
    if (is_allocator_call(record->call)) {
        heap_decode_return(tracer, traced, event, record);
        return false;
    }
    if (record->head.type == RECORD_RETURN) {
        decode_return(tracer, event, record);
        return false;
    }
    event->type = EVENT_JOIN_FAILED;
    event->join_futex = 0;
    return true;
}

static void decode_range(struct event *event, const struct range_record *record)
{
    event->type = EVENT_HEAP;
    event->heap = (struct heap_event){record->head.type == RECORD_TOUCH ? HEAP_TOUCHED : HEAP_DISCARDED,
                                      record->start, record->length, 0};
}

/* Returns false if the record has been dealt with, and true if `event` is still to be fed. */
static bool decode_body(struct tracer *tracer, struct traced *traced, struct event *event, const void *record)
{
    const struct signal_action_record *action = record;

    switch (((const struct record *)record)->type) {
    case RECORD_ENTRY:
        if (is_allocator_call(((const struct entry_record *)record)->call))
            heap_decode_entry(tracer, traced, event, record);
        else
            decode_entry(tracer, event, record);
        return false;
    case RECORD_RETURN:
    case RECORD_REFUSAL:
        return decode_result(tracer, traced, event, record);
    case RECORD_TOUCH:
    case RECORD_DISCARD:
        decode_range(event, record);
        return true;
    case RECORD_ARRAY:
        decode_array(tracer, record);
        return false;

    case RECORD_THREAD_START:
    case RECORD_THREAD_EXIT:
    case RECORD_WAIT_TIMEOUT:
    case RECORD_THREAD_SETUP_FAILED:
        decode_thread(event, record);
        return true;
    case RECORD_FORK:
        decode_fork(tracer, traced, event, record);
        return false;
    case RECORD_EXEC:
        decode_exec(tracer, traced, event, record);
        return false;
    case RECORD_EXIT:
        decode_exit(traced, event, record);
        return true;
    case RECORD_MAPPING:
        modules_add_mapped(tracer, traced, record);
        return false;
    case RECORD_MEMORY_CALL:
        decode_memory(event, record);
        return true;
    case RECORD_SIGNAL:
        decode_signal(tracer, event, record);
        return false;
    case RECORD_SIGNAL_ACTION:
        event->type = EVENT_SIGNAL_ACTION;
        event->signal_action =
            (struct signal_action_event){(int32_t)action->number, action->old_handler, action->new_handler};
        return true;
    case RECORD_GPU_FAULT:
        decode_gpu_fault(tracer, event, record);
        return false;
    case RECORD_NOTE:
        decode_note(tracer, traced, event, record);
        return false;
    default:
        return false;
    }
}

void decode_record(const void *record, UNUSED size_t size, void *context)
{
    struct tracer *tracer = context;
    const struct record *head = record;
    struct traced *traced = g_hash_table_lookup(tracer->traced, GUINT_TO_POINTER(head->pid));
    struct event event;

    if (head->type == RECORD_STACK) {
        decode_stack(tracer, record);
        return;
    }
    /* It was discovered, or its fork was lost. */
    if (!traced && (head->type == RECORD_NOTE ? ((const struct note_record *)record)->kind == NOTE_FOUND
                                              : head->type != RECORD_EXIT))
        traced = tracer_describe(tracer, (pid_t)head->pid);
    if (!traced)
        return;

    event.pid = traced->pid;
    event.tid = (pid_t)head->tid;
    event.time = head->time;
    if (head->lost > traced->lost) {
        tracer_feed(tracer, &(struct event){EVENT_LOSS, event.pid, event.tid, event.time,
                                            .lost = head->lost - traced->lost});
        traced->lost = head->lost;
    }
    event.stack = stack_of(tracer, traced, head);
    if (decode_body(tracer, traced, &event, record))
        tracer_feed(tracer, &event);
}
