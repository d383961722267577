#include "model/calls.h"

#include <string.h>

#include "api/spec.h"
#include "model/containers.h"
#include "model/contexts.h"
#include "stack/query.h"

bool call_is_by_runtime(const struct stack *stack)
{
    return module_is_runtime(stack_caller(stack));
}

static bool is_called_within_api(const struct stack *stack, enum api_id api)
{
    return call_is_by_runtime(stack) && stack_caller(stack)->roles & 1u << api;
}

static bool repeats(const struct event *event, const struct call_in_progress *outer)
{
    const struct call_event *inner = &event->call;

    if (!outer->deed.time || inner->sp > outer->sp || inner->handle != outer->handle ||
        (inner->call == outer->call && inner->library == outer->library))
        return false;
    const struct call *row = call_by_id(inner->call);
    if (row->action != call_by_id(outer->call)->action || (call_needs_return(row) && !outer->awaits_return) ||
        (row->action == CALL_USES && inner->call != outer->call))
        return false;
    /* Either a tail jump, or a call from a library of the same API. Without the stacks, the second
     * probe on one function is sign enough. */
    if (!event->stack || !outer->deed.stack)
        return inner->call == outer->call;
    if (inner->sp == outer->sp)
        return event->stack->depth > 1 && outer->deed.stack->depth > 1 &&
               event->stack->frames[1] == outer->deed.stack->frames[1];
    return is_called_within_api(event->stack, api_of_call(inner->call));
}

bool call_is_passed_on(const struct process *process, const struct event *event)
{
    enum api_id api = api_of_call(event->call.call);
    const struct thread *thread = api == API_LIBC ? NULL : threads_find(&process->threads, event->tid);

    if (!thread || !thread->calls)
        return false;
    /* A wrapper may make calls of its own first. */
    const struct call_in_progress *outermost = &thread->calls->last_from_outside[api];
    return repeats(event, &thread->calls->last[api]) ||
           (repeats(event, outermost) && stack_is_inside(event->stack, outermost->deed.stack));
}

static void begin(struct process *process, const struct event *event)
{
    const struct call_event *call = &event->call;
    struct thread *thread = threads_get(&process->threads, event->tid);
    struct call_in_progress entry = {deed_of(event),      call->call,  call->library,
                                     call->awaits_return, call->sp,    call->handle,
                                     call->parent,        call->bytes, call->target};

    if (!thread->calls)
        thread->calls = g_new0(struct thread_calls, 1);
    struct thread_calls *calls = thread->calls;
    calls->last[api_of_call(call->call)] = entry;
    if (!is_called_within_api(event->stack, api_of_call(call->call)))
        calls->last_from_outside[api_of_call(call->call)] = entry;
    if (!call->awaits_return)
        return;
    /* The oldest makes room: it was left by a longjmp, or its handle will count as unknown. */
    if (calls->depth == MAX_NESTED_CALLS)
        memmove(calls->pending, calls->pending + 1, --calls->depth * sizeof(entry));
    calls->pending[calls->depth++] = entry;
}

const struct call_in_progress *calls_find_entry(const struct process *process, const struct event *event)
{
    const struct thread *thread = threads_find(&process->threads, event->tid);

    for (size_t i = thread && thread->calls ? thread->calls->depth : 0; i-- > 0;) {
        const struct call_in_progress *entry = &thread->calls->pending[i];
        if (entry->sp == event->returned.sp && entry->call == event->returned.call &&
            entry->library == event->returned.library)
            return entry;
    }
    return NULL;
}

static bool is_of_api(const struct handle *handle, const void *api)
{
    return handle->api == *(const enum api_id *)api && !handle->outlived_runtime;
}

struct address_range {
    enum api_id api;
    uint8_t type;
    uint64_t start, length;
};

static bool starts_in_range(const struct handle *handle, const void *context)
{
    const struct address_range *range = context;

    return handle->api == range->api && handle->site->kind.type == range->type &&
           handle->value - range->start < range->length;
}

static void release(struct process *process, const struct call *row, const struct event *event)
{
    const struct call_event *call = &event->call;
    enum api_id api = api_of_call(call->call);
    struct handle *handle = handles_find(&process->handles, api, row->type, call->handle);
    bool is_last = !handle || handle->references == 1;
    struct address_range rest = {api, row->type, call->handle + (handle ? handle->bytes : 0), 0};

    rest.length = call->handle + call->bytes > rest.start ? call->handle + call->bytes - rest.start : 0;
    if (is_last && api_get(api)->types[row->type].flags & TYPE_IS_CONTEXT)
        contexts_end(process, api, handle, event->tid);
    if (handle)
        handles_release(&process->handles, handle, deed_of(event));
    if (rest.length)
        handles_forget_if(&process->handles, starts_in_range, &rest);
}

static void shut_down(struct process *process, enum api_id api, struct deed deed)
{
    struct runtime *runtime = &process->image->runtimes[api];

    if (runtime->starts > 1) {
        runtime->starts--;
    } else if (runtime->calls_were_missed) {
        runtime->starts = 0;
        handles_forget_if(&process->handles, is_of_api, &api);
    } else if (runtime->starts) {
        runtime->starts = 0;
        runtime->shut_down = deed;
        handles_orphan(&process->handles, api);
    }
}

/* The types that an OpenCL extension function may make behind the loader's back. */
static uint32_t types_made_by(const struct api *api, const char *function)
{
    bool enqueues = g_str_has_prefix(function, "clEnqueue");
    uint32_t types = 0;

    if (!enqueues && !strstr(function, "Create") && !strstr(function, "Import") &&
        !strstr(function, "Alloc") && !strstr(function, "Retain"))
        return 0;
    for (size_t type = 1; type < api->type_count; type++)
        if (!enqueues || !strcmp(api->types[type].name, "event"))
            types |= 1u << type;
    return types;
}

static void look_up(struct process *process, enum api_id api, const struct event *event)
{
    const char *name = event->call.name;
    uint32_t types = name && !call_is_by_runtime(event->stack) ? types_made_by(api_get(api), name) : 0;

    if (types && !process->image->runtimes[api].bypassed_types)
        coverage_add_gap(&process->coverage,
                         "the program asked for %s, and what it makes through such extension "
                         "functions is not seen",
                         name);
    process->image->runtimes[api].bypassed_types |= types;
}

static void mark_used(struct process *process, const struct call *row, const struct event *event)
{
    const struct call_event *call = &event->call;
    const struct call *second = call_second_row(call->call);

    if (!second && !(row->flags & (CALL_SETS_CALLBACK | CALL_COMPLETES_EVENT)))
        return;
    for (size_t i = 0; i < call->used_count; i++) {
        struct handle *handle =
            handles_find(&process->handles, api_of_call(call->call), call->used[i].type, call->used[i].value);
        if (!handle)
            continue;
        handle->has_callback |= (row->flags & CALL_SETS_CALLBACK) != 0;
        handle->is_open_user_event &= !(row->flags & CALL_COMPLETES_EVENT);
        /* It may be left to a callback to free it again, so no history is kept. */
        if (second && call->used[i].type == second->type)
            handles_forget(&process->handles, handle);
    }
}

void calls_enter(struct process *process, const struct event *event)
{
    const struct call_event *call = &event->call;
    const struct call *row = call_by_id(call->call);
    enum api_id api = api_of_call(call->call);
    struct runtime *runtime = &process->image->runtimes[api];
    struct handle *handle;

    begin(process, event);
    if (!runtime->first_call.stack && !runtime->inherited_by.time)
        runtime->first_call = deed_of(event);
    if (!call_is_by_runtime(event->stack))
        process_remember(process, (struct recent_event){deed_of(event), row->symbol, call->handle, false});
    runtime->captures_graphs |= (row->flags & CALL_BEGINS_CAPTURE) != 0;
    mark_used(process, row, event);
    if (row->action == CALL_RELEASES)
        release(process, row, event);
    else if (row->action == CALL_RETAINS &&
             (handle = handles_find(&process->handles, api, row->type, call->handle)))
        handles_retain(&process->handles, handle, deed_of(event));
    else if (row->action == CALL_SHUTS_DOWN)
        shut_down(process, api, deed_of(event));
    else if (row->action == CALL_RESETS)
        contexts_end(process, api,
                     row->type ? handles_find(&process->handles, api, row->type, call->handle) : NULL, 0);
    else if (row->action == CALL_USES)
        contexts_switch(process, row, event);
    else if (row->action == CALL_LOOKS_UP)
        look_up(process, api, event);
}

static void create(struct process *process, const struct call_in_progress *entry, const struct event *event,
                   uint64_t value)
{
    const struct call *row = call_by_id(entry->call);
    struct handle_kind kind = {api_of_call(entry->call), row->type, call_is_by_runtime(entry->deed.stack)};
    struct handles *handles = &process->handles;
    struct handle *handle =
        row->action == CALL_ACQUIRES ? handles_find(handles, kind.api, kind.type, value) : NULL;

    if (handle && handle->references) {
        handles_retain(handles, handle, entry->deed);
        return;
    }
    struct handle *parent = entry->target ? handles_find(handles, kind.api, row->type, entry->target) : NULL;
    /* A clone has its original's parent. */
    if (parent && !row->view_of)
        parent = parent->parent;
    if (!parent && row->parent.kind)
        parent = handles_find(handles, kind.api, row->parent.type, entry->parent);
    struct deed deed = {entry->deed.stack, event->time, event->tid};
    if (!(handle = handles_create(handles, kind, value, entry->bytes * (event->returned.bytes ?: 1), parent,
                                  deed))) {
        coverage_add_gap(&process->coverage,
                         "more than %zu handles were live, and the others were not tracked; "
                         "raise --limit handles=N",
                         handles->max_live);
        return;
    }
    /* References from before the trace may be released later. */
    const struct runtime *runtime = &process->image->runtimes[kind.api];
    handle->count_is_unsure |= row->action == CALL_ACQUIRES && runtime->calls_were_missed;
    handle->count_is_unsure |= handle_type_of(kind)->flags & TYPE_REPLAYABLE && runtime->captures_graphs;
    contexts_adopt(process, handle, row, event);
    handle->is_open_user_event = (row->flags & CALL_MAKES_USER_EVENT) != 0;
    const struct module *driver = layout_module_at(&process->image->layout, event->returned.dispatch);
    if (driver && driver->roles & ROLE_OPENCL_DRIVER)
        handle->driver = driver;
}

static void start(struct process *process, enum api_id api, struct deed deed)
{
    struct runtime *runtime = &process->image->runtimes[api];

    if (!runtime->starts++ && runtime->shut_down.time) {
        runtime->shut_down = (struct deed){0};
        runtime->first_call = deed;
        handles_next_generation(&process->handles, api);
    }
}

static bool finish(struct process *process, const struct event *event, struct call_in_progress *entry)
{
    const struct call_in_progress *found = calls_find_entry(process, event);

    if (!found)
        return false;
    struct thread_calls *calls = threads_find(&process->threads, event->tid)->calls;
    size_t at = (size_t)(found - calls->pending);
    *entry = *found;
    memmove(&calls->pending[at], &calls->pending[at + 1], (--calls->depth - at) * sizeof(*entry));
    if (calls->last[api_of_call(entry->call)].sp == entry->sp)
        calls->last[api_of_call(entry->call)].awaits_return = false;
    if (calls->last_from_outside[api_of_call(entry->call)].sp == entry->sp)
        calls->last_from_outside[api_of_call(entry->call)].awaits_return = false;
    return true;
}

void calls_return(struct process *process, const struct event *event)
{
    const struct return_event *returned = &event->returned;
    const struct call *row = call_by_id(returned->call);
    enum api_id api = api_of_call(returned->call);
    struct call_in_progress entry;
    bool entered = api != API_LIBC && finish(process, event, &entry);

    if (!returned->succeeded || api == API_LIBC || !call_needs_return(row))
        return;
    if (row->action == CALL_STARTS) {
        if (entered)
            start(process, api, entry.deed);
        return;
    }
    if (entered && row->handle.kind == OPERAND_ARG)
        create(process, &entry, event, entry.handle);
    for (size_t i = 0; i < returned->handle_count; i++) {
        struct handle *former;
        if (entered && i < returned->certain_count)
            create(process, &entry, event, returned->handles[i]);
        else if ((former = handles_find(&process->handles, api, row->type, returned->handles[i])) &&
                 !former->references)
            handles_forget(&process->handles, former);
    }
    /* The handle's place could not be read, so any released one may have come back. */
    if (entered && row->handle.kind == OPERAND_OUT && !returned->handle_count)
        process_apply(process, &(struct event){.type = EVENT_LOSS, .lost = 1});
}
