#include "model/process.h"

#include <inttypes.h>
#include <string.h>

#include "api/spec.h"
#include "model/calls.h"
#include "model/containers.h"
#include "model/teardown.h"
#include "stack/query.h"

#define MAX_LABELS 32

static int compare_names(const void *a, const void *b, UNUSED void *context)
{
    return strcmp(a, b);
}

static void begin_image(struct process *process)
{
    process->image = g_new0(struct image, 1);
    layout_init(&process->image->layout);
    regions_init(&process->image->regions);
    process->image->teardown.torn_down = g_ptr_array_new();
    handles_init(&process->handles, process->limits.handles, process->limits.released);
    threads_init(&process->threads);
    threads_get(&process->threads, process->pid);
}

/* No OpenCL handle exists before the loader has loaded a driver. */
static unsigned idle_apis(const struct process *process)
{
    if (!process->image)
        return process->idle_apis;
    if (process->origin == PROCESS_VFORKED && process->coverage.unprobed->len &&
        g_array_index(process->coverage.unprobed, struct unprobed_library, 0).inherited)
        return ROLE_GPU_APIS;
    return layout_roles(&process->image->layout) & ROLE_OPENCL_DRIVER ? 0 : 1u << API_OPENCL;
}

void process_retire(struct process *process)
{
    if (!process->image)
        return;
    process->threads_running = process_threads_running(process);
    process->idle_apis = idle_apis(process);
    threads_clear(&process->threads);
    handles_clear(&process->handles);
    layout_clear(&process->image->layout);
    regions_clear(&process->image->regions);
    g_ptr_array_unref(process->image->teardown.torn_down);
    g_clear_pointer(&process->image, g_free);
}

static void note_missed_calls(struct process *process, unsigned apis)
{
    for (enum api_id api = 0; api < GPU_API_COUNT; api++)
        process->image->runtimes[api].calls_were_missed |= (apis >> api & 1) != 0;
}

static void load(struct process *process, const struct module *module, uint64_t bias, struct deed deed,
                 bool inherited)
{
    struct image *image = process->image;
    bool is_behind_loader =
        module->roles & ROLE_OPENCL_DRIVER && layout_roles(&image->layout) & 1u << API_OPENCL;

    bool is_older_than_attach = process->origin == PROCESS_ATTACHED && deed.time == process->start_time;

    if (!layout_add(&image->layout, module, bias))
        return;
    if (!g_ptr_array_find(process->modules, module, NULL))
        g_ptr_array_add(process->modules, (void *)module);
    if (!is_behind_loader && !(inherited && module->roles & ROLE_OPENCL_DRIVER))
        note_missed_calls(process, coverage_load(&process->coverage, module,
                                                 is_older_than_attach ? 0 : deed.time, inherited));
    /* The loader loads its drivers in the first call, which may have come before the probes. */
    if (is_behind_loader && !inherited && !image->runtimes[API_OPENCL].first_call.time)
        image->runtimes[API_OPENCL].first_call = deed;
}

static gboolean copy_label(void *name, void *value, void *labels)
{
    g_tree_replace(labels, g_strdup(name), g_strdup(value));
    return false;
}

/* The parent's handles and threads stay unknown here: the child may not use them anyway. */
static void inherit(struct process *child, const struct process *parent, const struct event *start)
{
    const GArray *modules = parent->image->layout.modules;
    const char *word;

    FOR_EACH_ITEM(word, parent->command)
        g_ptr_array_add(child->command, g_strdup(word));
    g_tree_foreach(parent->labels, copy_label, child->labels);
    for (guint i = 0; i < modules->len; i++) {
        const struct loaded *loaded = &g_array_index(modules, struct loaded, i);
        load(child, loaded->module, loaded->bias, deed_of(start), true);
    }
    if (child->origin == PROCESS_FORKED)
        regions_copy(&child->image->regions, &parent->image->regions);
    child->threads.detached_by_default = parent->threads.detached_by_default;
    memcpy(child->image->signal_handlers, parent->image->signal_handlers,
           sizeof(child->image->signal_handlers));
    for (enum api_id api = 0; api < GPU_API_COUNT; api++) {
        const struct runtime *theirs = &parent->image->runtimes[api];
        struct runtime *ours = &child->image->runtimes[api];
        ours->calls_were_missed = true;
        if (!theirs->first_call.time || theirs->shut_down.time)
            continue;
        ours->first_call = theirs->first_call;
        ours->inherited_by = theirs->inherited_by.time ? theirs->inherited_by : deed_of(start);
    }
}

struct process *process_new(const struct event *start, const struct process *parent,
                            struct model_limits limits)
{
    struct process *process = g_new0(struct process, 1);

    process->pid = start->pid;
    process->ppid = start->start.parent;
    process->origin = start->start.origin;
    process->start_time = start->time;
    process->limits = limits;
    process->command = g_ptr_array_new_with_free_func(g_free);
    process->labels = g_tree_new_full(compare_names, NULL, g_free, g_free);
    process->modules = g_ptr_array_new();
    coverage_init(&process->coverage);
    begin_image(process);
    if (process->origin == PROCESS_ATTACHED) {
        coverage_add_gap(&process->coverage, "attached while it ran: older handles and threads are unknown");
        note_missed_calls(process, ROLE_GPU_APIS);
    } else if (process->origin != PROCESS_LAUNCHED && parent && parent->image) {
        inherit(process, parent, start);
    }
    return process;
}

void process_free(struct process *process)
{
    process_retire(process);
    handles_destroy(&process->handles);
    coverage_clear(&process->coverage);
    g_ptr_array_unref(process->modules);
    g_tree_destroy(process->labels);
    g_ptr_array_unref(process->command);
    g_free(process);
}

bool process_admits(const struct process *process, const struct event *event)
{
    if (!process->image)
        return false;
    if (event->type == EVENT_RETURN)
        return coverage_probes(&process->coverage, event->returned.library);
    return event->type != EVENT_CALL ||
           (coverage_probes(&process->coverage, event->call.library) && !call_is_passed_on(process, event));
}

void process_remember(struct process *process, struct recent_event recent)
{
    process->image->recent[process->image->recent_count++ % RECENT_EVENTS] = recent;
}

static void exec(struct process *process)
{
    process_retire(process);
    begin_image(process);
    coverage_exec(&process->coverage);
}

static void set_command(struct process *process, const struct command_event *command)
{
    g_ptr_array_set_size(process->command, 0);
    for (size_t at = 0; at < command->size;) {
        char *word = g_strndup(command->words + at, strnlen(command->words + at, command->size - at));
        g_ptr_array_add(process->command, word);
        at += strlen(word) + 1;
    }
}

static bool any_handle(UNUSED const struct handle *handle, UNUSED const void *context)
{
    return true;
}

static void forget(struct process *process)
{
    handles_forget_if(&process->handles, any_handle, NULL);
    threads_forget(&process->threads);
    note_missed_calls(process, ROLE_GPU_APIS);
    g_tree_remove_all(process->image->regions.by_start);
    for (enum api_id api = 0; api < GPU_API_COUNT; api++) {
        process->image->runtimes[api].starts = 0;
        process->image->runtimes[api].shut_down = (struct deed){0};
    }
}

static void apply_gap(struct process *process, const struct gap_event *gap)
{
    coverage_add_gap(&process->coverage, "%s", gap->text);
    if (gap->forgets)
        forget(process);
    if (gap->drops_probes)
        g_array_set_size(process->coverage.probes, 0);
}

static void unload_within(struct process *process, const struct event *event)
{
    struct image *image = process->image;
    const struct loaded *loaded;

    while ((loaded = layout_within(&image->layout, event->memory.start, memory_event_end(&event->memory)))) {
        image->unloaded[image->unloaded_count++ % MAX_UNLOADED] = (struct unloaded){*loaded, deed_of(event)};
        process_remember(process, (struct recent_event){deed_of(event), "munmap", loaded->start, false});
        g_ptr_array_remove(image->teardown.torn_down, (void *)loaded->module);
        layout_remove(&image->layout, loaded);
    }
}

static void apply_memory(struct process *process, const struct event *event)
{
    const struct memory_event *call = &event->memory;

    if (call->call == MEMORY_UNMAP)
        unload_within(process, event);
    if (call->error)
        process_remember(process, (struct recent_event){deed_of(event), "mprotect", call->start, true});
    if (!regions_apply(&process->image->regions, event))
        coverage_add_gap(&process->coverage,
                         "too many address ranges: the history of their protections was dropped");
}

static void remember_fault(struct process *process, const struct event *event)
{
    struct thread *thread = threads_get(&process->threads, event->tid);

    /* A handler that raises the signal again, or faults itself, does not replace the first fault. */
    if (event->signal.code <= 0 ||
        (thread->fault && stack_was_interrupted_at(event->stack, thread->fault->deed.stack)))
        return;
    if (!thread->fault)
        thread->fault = g_new(struct handled_fault, 1);
    *thread->fault = (struct handled_fault){deed_of(event), event->signal};
    thread->fault->signal.thread_name = NULL;
}

static void note_whereabouts(struct process *process, const struct threads_event *look)
{
    for (const struct thread_look *seen = look->threads; seen < look->threads + look->count; seen++) {
        struct thread *thread = threads_find(&process->threads, seen->tid);
        if (thread && seen->stack)
            thread->seen_at = seen->stack;
    }
}

static void apply_call(struct process *process, const struct event *event)
{
    if (api_of_call(event->call.call) != API_LIBC)
        calls_enter(process, event);
    else if (!teardown_apply(process, event))
        threads_apply(&process->threads, event);
}

void process_apply(struct process *process, const struct event *event)
{
    switch (event->type) {
    case EVENT_EXEC:
        exec(process);
        break;
    case EVENT_COMMAND:
        set_command(process, &event->command);
        break;
    case EVENT_LABEL:
        if (g_tree_nnodes(process->labels) < MAX_LABELS)
            copy_label((void *)event->label.name, (void *)event->label.value, process->labels);
        break;
    case EVENT_EXIT:
        process->end = event->exit;
        __attribute__((fallthrough));
    case EVENT_VANISHED:
        process->state = event->type == EVENT_EXIT ? PROCESS_EXITED : PROCESS_VANISHED;
        process->end_time = event->time;
        break;
    case EVENT_LOAD:
        load(process, event->load.module, event->load.bias, deed_of(event), false);
        break;
    case EVENT_PROBES:
        note_missed_calls(process, coverage_add_probes(&process->coverage, event, idle_apis(process)));
        break;
    case EVENT_LOSS:
        process->coverage.lost_events += event->lost;
        forget(process);
        break;
    case EVENT_GAP:
        apply_gap(process, &event->gap);
        break;
    case EVENT_CALL:
        apply_call(process, event);
        break;
    case EVENT_RETURN:
        calls_return(process, event);
        break;
    case EVENT_THREAD_FOUND:
    case EVENT_THREAD_START:
    case EVENT_THREAD_EXIT:
    case EVENT_JOIN_FAILED:
    case EVENT_THREAD_SETUP_FAILED:
        threads_apply(&process->threads, event);
        break;
    case EVENT_MEMORY:
        apply_memory(process, event);
        break;
    case EVENT_SIGNAL:
        if (event->signal.handled)
            remember_fault(process, event);
        break;
    case EVENT_SIGNAL_ACTION:
        if ((unsigned)event->signal_action.number < FAULT_SIGNALS)
            process->image->signal_handlers[event->signal_action.number] = deed_of(event);
        break;
    case EVENT_GPU_FAULT:
        process->image->gpu_fault = deed_of(event);
        process->image->gpu_fault_address = event->gpu_fault.address;
        break;
    case EVENT_HEAP:
        if (event->heap.news == HEAP_RESIDENT)
            process->resident_bytes = event->heap.bytes;
        break;
    case EVENT_THREADS:
        note_whereabouts(process, &event->threads);
        break;
    default:
        break;
    }
}

const char *process_name(const struct process *process)
{
    const char *first = process->command->len ? process->command->pdata[0] : "";
    const char *slash = strrchr(first, '/');

    return slash && slash[1] ? slash + 1 : *first ? first : "?";
}

uint64_t process_threads_running(const struct process *process)
{
    if (!process->image)
        return process->threads_running;
    return g_hash_table_size(process->threads.running) -
           (threads_find(&process->threads, process->pid) != NULL);
}

GPtrArray *process_gaps(const struct process *process)
{
    GPtrArray *gaps = coverage_gaps(&process->coverage, idle_apis(process));
    uint64_t unseen = process->threads.totals.unseen;

    if (unseen)
        g_ptr_array_add(gaps,
                        g_strdup_printf("%" PRIu64
                                        " %s started by no pthread_create that was probed, so %s not checked",
                                        unseen, unseen == 1 ? "thread was" : "threads were",
                                        unseen == 1 ? "it is" : "they are"));
    return gaps;
}
