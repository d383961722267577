/* The timeline's GPU calls, handle lifetimes and counters. */
#include <inttypes.h>

#include "api/spec.h"
#include "model/calls.h"
#include "model/containers.h"
#include "output/event_text.h"
#include "output/timeline_track.h"
#include "stack/query.h"

struct span {
    uint64_t value, time;
    struct handle_kind kind;
};

static guint hash_span(const void *span)
{
    return (guint)hash_word(((const struct span *)span)->time, ((const struct span *)span)->value);
}

static gboolean are_same_span(const void *a, const void *b)
{
    const struct span *left = a;
    const struct span *right = b;

    return left->value == right->value && left->time == right->time && left->kind.api == right->kind.api;
}

GHashTable *track_new_handles(void)
{
    return g_hash_table_new_full(hash_span, are_same_span, g_free, NULL);
}

static struct span span_of(const struct handle *handle)
{
    return (struct span){handle->value, handle->time, handle->site->kind};
}

static void add_caller(struct track *track, const struct stack *stack, enum api_id api)
{
    const struct place *caller = stack_blame(stack, 1u << api);
    g_autofree char *text = caller ? place_describe(caller) : NULL;

    trace_events_add(track->events, "\"from\":");
    trace_events_add_text(track->events, text ?: "?");
}

/* Leaves "args" open. */
static void begin_call(struct track *track, unsigned call, struct deed entry, uint64_t end)
{
    enum api_id api = api_of_call(call);

    track_begin(track, end ? 'X' : 'i', api_get(api)->name, call_by_id(call)->symbol, entry.tid, entry.time);
    if (end)
        trace_events_add(track->events, ",\"dur\":%" PRIu64 ",\"args\":{",
                         time_between(track_time(track, entry.time), track_time(track, end)));
    else
        trace_events_add(track->events, ",\"s\":\"t\",\"args\":{");
    add_caller(track, entry.stack, api);
}

static void end_arguments(struct track *track)
{
    trace_events_add(track->events, "}");
    trace_events_end(track->events);
}

static void begin_span_event(struct track *track, char phase, const struct span *span, uint64_t time)
{
    g_autofree char *name =
        g_strdup_printf("%s %s%s", api_get(span->kind.api)->name, handle_type_of(span->kind)->name,
                        span->kind.by_runtime ? " (the runtime's own)" : "");

    track_begin(track, phase, "handle", name, track->pid, time);
    trace_events_add(track->events, ",\"id2\":{\"local\":\"%" PRIx64 "-%" PRIx64 "\"}", span->value,
                     span->time);
}

static void end_span(struct track *track, const struct span *span, uint64_t time, const char *fate)
{
    begin_span_event(track, 'e', span, time);
    trace_events_add(track->events, ",\"args\":{\"end\":\"%s\"", fate);
    end_arguments(track);
}

static void track_entry(struct track *track, const struct event *event)
{
    const struct call_event *call = &event->call;
    const struct call *row = call_by_id(call->call);

    if (!call->awaits_return) {
        begin_call(track, call->call, deed_of(event), 0);
        if (call->handle)
            trace_events_add(track->events, ",\"handle\":\"0x%" PRIx64 "\"", call->handle);
        end_arguments(track);
    }
    const struct handle *handle = row->action == CALL_RELEASES
                                      ? handles_find(&track->dossier->process->handles,
                                                     api_of_call(call->call), row->type, call->handle)
                                      : NULL;
    if (!handle || handle->references != 1)
        return;
    struct span span = span_of(handle);
    if (g_hash_table_remove(track->handles, &span))
        end_span(track, &span, event->time, "released");
}

static void track_return(struct track *track, const struct event *event)
{
    const struct call_in_progress *entry = calls_find_entry(track->dossier->process, event);

    track->given = entry ? entry->handle : 0;
    if (!entry)
        return;
    begin_call(track, entry->call, entry->deed, event->time);
    if (!event->returned.succeeded)
        trace_events_add(track->events, ",\"error\":\"%s\"", event_failure_name(&event->returned).text);
    end_arguments(track);
}

void track_calls(struct track *track, const struct event *event)
{
    if (event->type == EVENT_RETURN)
        track_return(track, event);
    else if (api_of_call(event->call.call) != API_LIBC)
        track_entry(track, event);
}

void track_end_calls(struct track *track, pid_t tid, uint64_t time)
{
    const struct thread *thread = threads_find(&track->dossier->process->threads, tid);

    for (size_t i = 0; thread && thread->calls && i < thread->calls->depth; i++) {
        begin_call(track, thread->calls->pending[i].call, thread->calls->pending[i].deed, time);
        trace_events_add(track->events, ",\"returned\":false");
        end_arguments(track);
    }
}

static void begin_span(struct track *track, const struct event *event, uint64_t value)
{
    enum api_id api = api_of_call(event->returned.call);
    const struct handle *handle =
        handles_find(&track->dossier->process->handles, api, call_by_id(event->returned.call)->type, value);

    if (!handle || !handle->references || handle->time != event->time)
        return;
    struct span span = span_of(handle);
    if (!g_hash_table_add(track->handles, g_memdup2(&span, sizeof(span))))
        return;
    begin_span_event(track, 'b', &span, event->time);
    trace_events_add(track->events, ",\"args\":{\"handle\":\"0x%" PRIx64 "\",\"bytes\":%" PRIu64 ",", value,
                     handle->bytes);
    add_caller(track, handle->site->stack, api);
    end_arguments(track);
}

/* Handles also go without a release of their own: with their context, or when events were lost. */
static void end_vanished_spans(struct track *track, uint64_t time)
{
    const struct handles *handles = &track->dossier->process->handles;
    const struct span *span;

    if ((int64_t)(g_hash_table_size(track->handles) - handles->live_count) > track->unmatched) {
        FOR_EACH_VALUE(span, track->handles) {
            const struct handle *handle = handles_find(handles, span->kind.api, span->kind.type, span->value);
            if (handle && handle->references && handle->time == span->time)
                continue;
            end_span(track, span, time, "no longer tracked");
            REMOVE_CURRENT_VALUE(span);
        }
    }
    track->unmatched = (int64_t)(g_hash_table_size(track->handles) - handles->live_count);
}

static void count(struct track *track, struct handle_kind kind, const char *unit, uint64_t value,
                  uint64_t time)
{
    g_autofree char *name = g_strdup_printf("%s %s", api_get(kind.api)->name, handle_type_of(kind)->name);

    track_begin(track, 'C', "counter", name, track->pid, time);
    trace_events_add(track->events, ",\"args\":{\"%s\":%" PRIu64, unit, value);
    end_arguments(track);
}

static void update_counters(struct track *track, enum api_id api, uint64_t time)
{
    for (size_t type = 1; type < api_get(api)->type_count; type++) {
        struct handle_kind kind = {api, (uint8_t)type, false};
        struct handle_totals now = handles_totals(&track->dossier->process->handles, kind);
        if (now.live != track->counted[api][type].live)
            count(track, kind, "live", now.live, time);
        if (now.live_bytes != track->counted[api][type].live_bytes)
            count(track, kind, "bytes", now.live_bytes, time);
        track->counted[api][type] = now;
    }
}

void track_handles(struct track *track, const struct event *event)
{
    const struct return_event *returned = &event->returned;

    if (event->type == EVENT_RETURN && returned->succeeded && call_by_id(returned->call)->type) {
        if (call_by_id(returned->call)->handle.kind == OPERAND_ARG)
            begin_span(track, event, track->given);
        for (size_t i = 0; i < returned->handle_count; i++)
            begin_span(track, event, returned->handles[i]);
    }
    end_vanished_spans(track, event->time);
    for (enum api_id api = 0; api < GPU_API_COUNT; api++)
        update_counters(track, api, event->time);
}

void track_end_handles(struct track *track, uint64_t time)
{
    const struct span *span;

    FOR_EACH_VALUE(span, track->handles)
        end_span(track, span, time, "still live");
    g_hash_table_remove_all(track->handles);
}
