#include "output/event_text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>

#include "api/spec.h"
#include "check/check.h"
#include "model/calls.h"

#define MOST_HANDLES_NAMED 8
#define LONGEST_COMMAND 400

struct failure_name event_failure_name(const struct return_event *returned)
{
    const struct status_name *status = api_find_status(api_get(api_of_call(returned->call)), returned->code);
    struct failure_name name = {"failed"};

    if (returned->has_code && status)
        g_strlcpy(name.text, status->name, sizeof(name.text));
    else if (returned->has_code)
        snprintf(name.text, sizeof(name.text), "error %d", returned->code);
    return name;
}

static PRINTF_LIKE(2, 3) void add_argument(GString *line, const char *format, ...)
{
    va_list args;

    if (line->str[line->len - 1] != '(')
        g_string_append(line, ", ");
    va_start(args, format);
    g_string_append_vprintf(line, format, args);
    va_end(args);
}

static void add_handle(GString *line, const struct api *api, uint8_t type, uint64_t value)
{
    add_argument(line, "%s 0x%" PRIx64, api->types[type].name ?: "handle", value);
}

static void add_libc_arguments(GString *line, const struct process *process, const struct call_event *call)
{
    enum call_action action = call_by_id(call->call)->action;
    const struct layout *layout = &process->image->layout;
    const struct module *module =
        layout_module_at(layout, call->handle) ?: layout_module_at(layout, call->target);

    if (action == CALL_JOINS_THREAD || action == CALL_DETACHES_THREAD) {
        const struct thread *thread =
            g_hash_table_lookup(process->threads.by_pthread, GSIZE_TO_POINTER(call->handle));
        if (thread)
            add_argument(line, "thread %d", thread->tid);
        else
            add_argument(line, "0x%" PRIx64, call->handle);
    } else if (module) {
        add_argument(line, action == CALL_CREATES_THREAD ? "a routine in %s" : "%s", module->name);
    }
    if (call->detached)
        add_argument(line, "detached");
}

static void add_gpu_arguments(GString *line, const struct call_event *call)
{
    const struct api *api = api_get(api_of_call(call->call));
    const struct call *row = call_by_id(call->call);
    bool is_parent_used = false;

    for (size_t i = 0; i < call->used_count; i++)
        is_parent_used |= call->used[i].value == call->parent;
    if (row->handle.kind == OPERAND_ARG)
        add_handle(line, api, row->type, call->handle);
    if (row->parent.kind && !is_parent_used)
        add_handle(line, api, row->parent.type, call->parent);
    for (size_t i = 0; i < MIN(call->used_count, MOST_HANDLES_NAMED); i++)
        add_handle(line, api, call->used[i].type, call->used[i].value);
    if (call->used_count > MOST_HANDLES_NAMED)
        add_argument(line, "%zu more", call->used_count - MOST_HANDLES_NAMED);
    if (call->bytes)
        add_argument(line, "%" PRIu64 " bytes", call->bytes);
    if (call->name)
        add_argument(line, "\"%s\"", call->name);
}

static void describe_call(GString *line, const struct process *process, const struct call_event *call)
{
    const struct call *row = call_by_id(call->call);

    g_string_append_printf(line, "%s(", row->action == CALL_RUNS_EXIT_HANDLER ? "exit_handler" : row->symbol);
    if (api_of_call(call->call) == API_LIBC)
        add_libc_arguments(line, process, call);
    else
        add_gpu_arguments(line, call);
    g_string_append_c(line, ')');
}

void event_describe_result(GString *line, const struct process *process, const struct event *event)
{
    const struct return_event *returned = &event->returned;
    const struct call_in_progress *entry = calls_find_entry(process, event);
    const char *type = api_get(api_of_call(returned->call))->types[call_by_id(returned->call)->type].name;

    if (!returned->succeeded)
        g_string_append_printf(line, "= %s", event_failure_name(returned).text);
    else
        g_string_append_printf(line, "= %s", returned->handle_count && type ? type : "ok");
    for (size_t i = 0; returned->succeeded && i < MIN(returned->handle_count, MOST_HANDLES_NAMED); i++)
        g_string_append_printf(line, " 0x%" PRIx64, returned->handles[i]);
    if (returned->succeeded && returned->handle_count > MOST_HANDLES_NAMED)
        g_string_append_printf(line, " and %zu more", returned->handle_count - MOST_HANDLES_NAMED);
    if (entry)
        g_string_append_printf(line, " (%s)",
                               words_for_duration(time_between(entry->deed.time, event->time)).text);
}

static void describe_memory(GString *line, const struct memory_event *call)
{
    static const char *const names[] = {
        [MEMORY_MAP] = "mmap",
        [MEMORY_UNMAP] = "munmap",
        [MEMORY_REMAP] = "mremap",
        [MEMORY_PROTECT] = "mprotect",
        [MEMORY_PKEY_PROTECT] = "pkey_mprotect",
        [MEMORY_BREAK] = "brk",
    };

    g_string_append_printf(line, "%s(", call->call < ARRAY_SIZE(names) ? names[call->call] : "memory call");
    if (call->call == MEMORY_REMAP)
        add_argument(line, "0x%" PRIx64 ", %" PRIu64 " bytes", call->old_start, call->old_length);
    add_argument(line, "0x%" PRIx64, call->start);
    if (call->call != MEMORY_BREAK)
        add_argument(line, "%" PRIu64 " bytes", call->length);
    if (call->call == MEMORY_MAP || call->call == MEMORY_PROTECT || call->call == MEMORY_PKEY_PROTECT)
        add_argument(line, "%s", words_for_protection(call->protection).text);
    g_string_append_c(line, ')');
    if (call->error)
        g_string_append_printf(line, " = %s", words_for_errno(call->error).text);
}

static void describe_heap(GString *line, const struct heap_event *heap)
{
    static const char *const names[] = {
        [HEAP_RESIDENT] = "resident",
        [HEAP_TOUCHED] = "page fault",
        [HEAP_ALLOCATED] = "allocated",
        [HEAP_FREED] = "freed",
        [HEAP_BURST_BEGINS] = "the allocator is probed",
        [HEAP_BURST_ENDS] = "the allocator is no longer probed",
        [HEAP_BLOCK_CHANGED] = "a sampled block changed",
        [HEAP_BLOCK_INTACT] = "a sampled block is intact",
        [HEAP_DISCARDED] = "pages given back",
        [HEAP_BLOCK_GONE] = "a sampled block is gone",
    };

    g_string_append(line, heap->news < ARRAY_SIZE(names) && names[heap->news] ? names[heap->news] : "heap");
    if (heap->address)
        g_string_append_printf(line, " 0x%" PRIx64, heap->address);
    if (heap->bytes)
        g_string_append_printf(line, " %" PRIu64 " bytes", heap->bytes);
}

static void describe_command(GString *line, const struct command_event *command)
{
    g_string_append(line, "command: ");
    for (size_t i = 0; i + 1 < MIN(command->size, LONGEST_COMMAND); i++)
        g_string_append_c(line, command->words[i] ?: ' ');
    if (command->size > LONGEST_COMMAND)
        g_string_append(line, "...");
}

static void describe_process_event(GString *line, const struct event *event)
{
    if (event->type == EVENT_START && event->start.origin >= PROCESS_FORKED)
        g_string_append_printf(line, "process forked from %d", event->start.parent);
    else if (event->type == EVENT_START)
        g_string_append(line,
                        event->start.origin == PROCESS_LAUNCHED ? "process launched" : "process attached");
    else if (event->type == EVENT_EXEC)
        g_string_append(line, "exec");
    else if (event->type == EVENT_COMMAND)
        describe_command(line, &event->command);
    else if (event->type == EVENT_LABEL)
        g_string_append_printf(line, "label %s=%s", event->label.name, event->label.value);
    else if (event->type == EVENT_LOAD)
        g_string_append_printf(line, "loaded %s", event->load.module->path);
    else if (event->type == EVENT_VANISHED)
        g_string_append(line, "the process is no longer traced");
    else if (event->type == EVENT_EXIT && WIFSIGNALED(event->exit.status))
        g_string_append_printf(line, "process died of %s",
                               words_for_signal(WTERMSIG(event->exit.status)).text);
    else if (event->type == EVENT_EXIT)
        g_string_append_printf(line, "process exited with %d", WEXITSTATUS(event->exit.status));
}

static void describe_signal(GString *line, const struct signal_event *signal)
{
    g_string_append(line, words_for_signal(signal->number).text);
    if (signal->has_address)
        g_string_append_printf(line, " at 0x%" PRIx64, signal->address);
    g_string_append(line, signal->handled ? ", to a handler" : ", not handled");
}

void event_describe(GString *line, const struct process *process, const struct event *event)
{
    switch (event->type) {
    case EVENT_CALL:
        describe_call(line, process, &event->call);
        break;
    case EVENT_RETURN:
        g_string_append_printf(line, "... %s ", call_by_id(event->returned.call)->symbol);
        event_describe_result(line, process, event);
        break;
    case EVENT_MEMORY:
        describe_memory(line, &event->memory);
        break;
    case EVENT_HEAP:
        describe_heap(line, &event->heap);
        break;
    case EVENT_THREAD_START:
        g_string_append_printf(line, "thread %d started", event->thread_start.child);
        break;
    case EVENT_THREAD_EXIT:
        g_string_append(line, "thread ended");
        break;
    case EVENT_THREAD_FOUND:
        g_string_append(line, "thread found running");
        break;
    case EVENT_JOIN_FAILED:
        g_string_append(line, "the join gave up");
        break;
    case EVENT_THREAD_SETUP_FAILED:
        g_string_append(line, "the new thread could not be set up");
        break;
    case EVENT_SIGNAL:
        describe_signal(line, &event->signal);
        break;
    case EVENT_SIGNAL_ACTION:
        g_string_append_printf(line, "sigaction(%s, 0x%" PRIx64 ") replaces 0x%" PRIx64,
                               words_for_signal(event->signal_action.number).text,
                               event->signal_action.new_handler, event->signal_action.old_handler);
        break;
    case EVENT_GPU_FAULT:
        g_string_append_printf(line, "GPU memory fault at 0x%" PRIx64, event->gpu_fault.address);
        break;
    case EVENT_PROBES:
        g_string_append_printf(line, "probes for %s: %s", api_get(event->probes.api)->title,
                               event->probes.error ? words_for_errno(event->probes.error).text : "live");
        break;
    case EVENT_LOSS:
        g_string_append_printf(line, "%" PRIu64 " events lost", event->lost);
        break;
    case EVENT_GAP:
        g_string_append_printf(line, "gap: %s", event->gap.text);
        break;
    default:
        describe_process_event(line, event);
    }
}
