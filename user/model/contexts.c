#include "model/contexts.h"

#include <string.h>

#include "model/containers.h"

struct ending {
    enum api_id api;
    uint64_t address;
    bool is_known;
};

/* The current one first. */
static uint64_t *contexts_of(struct process *process, pid_t tid)
{
    struct thread *thread = threads_find(&process->threads, tid);

    return thread && thread->calls ? thread->calls->contexts : NULL;
}

static void push(uint64_t *contexts, uint64_t address)
{
    memmove(contexts + 1, contexts, (MAX_NESTED_CONTEXTS - 1) * sizeof(*contexts));
    contexts[0] = address;
}

static void pop(uint64_t *contexts)
{
    memmove(contexts, contexts + 1, (MAX_NESTED_CONTEXTS - 1) * sizeof(*contexts));
    contexts[MAX_NESTED_CONTEXTS - 1] = 0;
}

void contexts_switch(struct process *process, const struct call *row, const struct event *event)
{
    const unsigned switches = CALL_SELECTS_CONTEXT | CALL_PUSHES_CONTEXT | CALL_POPS_CONTEXT;
    uint64_t *contexts = row->flags & switches ? contexts_of(process, event->tid) : NULL;

    if (contexts && row->flags & (CALL_SELECTS_CONTEXT | CALL_POPS_CONTEXT))
        pop(contexts);
    if (contexts && event->call.handle)
        push(contexts, event->call.handle);
}

void contexts_adopt(struct process *process, struct handle *handle, const struct call *row,
                    const struct event *event)
{
    unsigned flags = handle_type_of(handle->site->kind)->flags;
    uint64_t *contexts = handle->api == API_CUDA ? contexts_of(process, event->tid) : NULL;

    if (!contexts)
        return;
    if (flags & TYPE_IN_CONTEXT)
        handle->context = contexts[0];
    if (flags & TYPE_IS_CONTEXT)
        handle->context = row->alias.kind ? event->returned.dispatch : handle->value;
    if (flags & TYPE_IS_CONTEXT && row->action == CALL_CREATES)
        push(contexts, handle->context);
}

static bool may_be_in(const struct handle *handle, const void *context)
{
    const struct ending *ending = context;

    return handle->api == ending->api && handle_type_of(handle->site->kind)->flags & TYPE_IN_CONTEXT &&
           (!ending->is_known || !handle->context || handle->context == ending->address);
}

/* Whether a live handle that is about to be forgotten may be another context's. */
static bool is_in_doubt(const struct handles *handles, const struct ending *ending)
{
    const struct handle *handle;
    bool has_other_context = false;
    bool has_stray = false;

    FOR_EACH_VALUE(handle, handles->table) {
        if (handle->api != ending->api || !handle->references)
            continue;
        has_other_context |=
            handle_type_of(handle->site->kind)->flags & TYPE_IS_CONTEXT && handle->context != ending->address;
        has_stray |= may_be_in(handle, ending) && !(ending->is_known && handle->context);
    }
    return has_other_context && has_stray;
}

/* The handles are forgotten rather than released: the CUDA runtime may hold references to a primary
 * context that no probe sees. */
void contexts_end(struct process *process, enum api_id api, const struct handle *context, pid_t tid)
{
    struct ending ending = {api, context ? context->context : 0, context && context->context};
    uint64_t *contexts = contexts_of(process, tid);

    if (is_in_doubt(&process->handles, &ending))
        coverage_add_gap(
            &process->coverage,
            "one of several %s contexts ended, and handles whose context is unknown are no longer tracked",
            api_get(api)->title);
    handles_forget_if(&process->handles, may_be_in, &ending);
    if (contexts && context && context->value == ending.address && contexts[0] == ending.address)
        pop(contexts);
}
