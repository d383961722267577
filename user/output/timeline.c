#include "output/timeline.h"

#include <inttypes.h>

#include "base/words.h"
#include "model/containers.h"
#include "output/report.h"
#include "output/timeline_track.h"

#define FIRST_SPARE_PID (1 << 23) /* above any of Linux's */

struct timeline {
    struct trace_events events;
    struct suppressions *suppressions;
    GHashTable *tracks; /* by dossier */
    GHashTable *pids;   /* that have been given out */
    int spare_pid;
};

static void free_track(void *data)
{
    struct track *track = data;

    g_hash_table_destroy(track->threads);
    g_hash_table_destroy(track->handles);
    g_hash_table_destroy(track->marked);
    g_free(track);
}

struct timeline *timeline_new(struct sink sink, bool can_seek, struct suppressions *suppressions)
{
    struct timeline *timeline = g_new(struct timeline, 1);

    *timeline = (struct timeline){.suppressions = suppressions,
                                  .tracks = g_hash_table_new_full(NULL, NULL, NULL, free_track),
                                  .pids = g_hash_table_new(NULL, NULL),
                                  .spare_pid = FIRST_SPARE_PID};
    trace_events_init(&timeline->events, sink, can_seek);
    return timeline;
}

void timeline_free(struct timeline *timeline)
{
    trace_events_close(&timeline->events);
    g_hash_table_destroy(timeline->tracks);
    g_hash_table_destroy(timeline->pids);
    g_free(timeline);
}

void timeline_flush(struct timeline *timeline)
{
    trace_events_flush(&timeline->events);
}

static void end_with_text(struct track *track, const char *name, const char *text)
{
    trace_events_add(track->events, ",\"args\":{\"%s\":", name);
    trace_events_add_text(track->events, text);
    trace_events_add(track->events, "}");
    trace_events_end(track->events);
}

static void name_process(struct track *track, uint64_t time)
{
    const struct process *process = track->dossier->process;
    const char *rank = g_tree_lookup(process->labels, "rank");
    g_autoptr(GString) name = g_string_new(process_name(process));

    if (rank)
        g_string_append_printf(name, ", rank %s", rank);
    if (rank || track->pid != process->pid)
        g_string_append_printf(name, " (pid %d on %s)", process->pid, track->dossier->host->name);
    track_begin(track, 'M', "process", "process_name", track->pid, time);
    end_with_text(track, "name", name->str);
}

static void count(struct track *track, const char *name, const char *unit, uint64_t value, uint64_t time)
{
    track_begin(track, 'C', "counter", name, track->pid, time);
    trace_events_add(track->events, ",\"args\":{\"%s\":%" PRIu64 "}", unit, value);
    trace_events_end(track->events);
}

static void begin_thread(struct track *track, pid_t tid, uint64_t time)
{
    if (!g_hash_table_add(track->threads, GINT_TO_POINTER(tid)))
        return;
    track_begin(track, 'B', "thread", "thread", tid, time);
    trace_events_end(track->events);
    count(track, "threads", "running", g_hash_table_size(track->threads), time);
}

static void end_thread(struct track *track, pid_t tid, uint64_t time)
{
    track_end_calls(track, tid, time);
    if (!g_hash_table_remove(track->threads, GINT_TO_POINTER(tid)))
        return;
    track_begin(track, 'E', "thread", "thread", tid, time);
    trace_events_end(track->events);
}

static void add_phase_edge(struct track *track, char phase, const char *name, uint64_t time)
{
    track_begin(track, phase, "exit", name, track->pid, time);
    trace_events_add(track->events, ",\"id2\":{\"local\":\"exit\"}");
    trace_events_end(track->events);
}

static void add_exit_phases(struct track *track, uint64_t end)
{
    const struct teardown *teardown = &track->dossier->process->image->teardown;

    if (!teardown->exit_call.time)
        return;
    add_phase_edge(track, 'b', "exit", teardown->exit_call.time);
    for (size_t i = 0; i < teardown->step_count; i++) {
        const struct exit_step *step = &teardown->steps[i];
        g_autofree char *name = g_strdup_printf(
            "%s of %s", step->is_finalizer ? "finalizers" : "exit handlers", step->module->name);
        add_phase_edge(track, 'b', name, step->time);
        add_phase_edge(track, 'e', name, i + 1 < teardown->step_count ? step[1].time : end);
    }
    add_phase_edge(track, 'e', "exit", end);
}

/* At the process's end or exec, or at the end of the trace. */
static void end_image(struct track *track, uint64_t time)
{
    g_autoptr(GList) tids = g_hash_table_get_keys(track->threads);

    add_exit_phases(track, time);
    track_end_handles(track, time);
    for (const GList *tid = tids; tid; tid = tid->next)
        end_thread(track, GPOINTER_TO_INT(tid->data), time);
}

static void begin_mark(struct track *track, const char *category, const char *name, uint64_t time)
{
    track_begin(track, 'i', category, name, track->pid, time);
    trace_events_add(track->events, ",\"s\":\"p\"");
}

static void mark_finding(void *context, const struct dossier *dossier, const struct finding *finding)
{
    struct timeline *timeline = context;
    struct track *track = g_hash_table_lookup(timeline->tracks, dossier);
    g_autoptr(json_object) object = report_finding(dossier, finding);

    if (!track || suppressions_match(timeline->suppressions, object) ||
        !g_hash_table_add(track->marked,
                          g_strconcat(json_get_text(object, "id"), severity_name(finding->severity), NULL)))
        return;
    g_autofree char *name =
        g_strdup_printf("%s[%s]", severity_name(finding->severity), finding_kind_name(finding->kind));
    begin_mark(track, "finding", name, finding->first);
    end_with_text(track, "message", finding->message ?: "");
}

static void mark_findings(struct timeline *timeline, const struct dossier *dossier,
                          const struct findings *findings)
{
    const struct finding *finding;

    FOR_EACH_ITEM(finding, findings->all)
        mark_finding(timeline, dossier, finding);
}

static void open_track(struct timeline *timeline, const struct dossier *dossier, uint64_t time)
{
    struct track *track = g_new0(struct track, 1);
    pid_t pid = dossier->process->pid;

    track->events = &timeline->events;
    track->dossier = dossier;
    track->pid = g_hash_table_add(timeline->pids, GINT_TO_POINTER(pid)) ? pid : timeline->spare_pid++;
    track->threads = g_hash_table_new(NULL, NULL);
    track->handles = track_new_handles();
    track->marked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_insert(timeline->tracks, (void *)dossier, track);
    name_process(track, time);
    begin_thread(track, pid, time);
}

static void before(void *context, const struct dossier *dossier, const struct event *event)
{
    struct track *track = g_hash_table_lookup(((struct timeline *)context)->tracks, dossier);

    if (!track)
        return;
    if (event->type == EVENT_CALL || event->type == EVENT_RETURN) {
        track_calls(track, event);
    } else if (event->type == EVENT_THREAD_EXIT) {
        end_thread(track, event->tid, event->time);
        count(track, "threads", "running", g_hash_table_size(track->threads), event->time);
    } else if (event->type == EVENT_EXEC || event->type == EVENT_EXIT || event->type == EVENT_VANISHED) {
        end_image(track, event->time);
    }
}

static void after(void *context, const struct dossier *dossier, const struct event *event)
{
    struct track *track = g_hash_table_lookup(((struct timeline *)context)->tracks, dossier);

    if (event->type == EVENT_START)
        open_track(context, dossier, event->time);
    if (!track)
        return;
    switch (event->type) {
    case EVENT_COMMAND:
    case EVENT_LABEL:
        name_process(track, event->time);
        return;
    case EVENT_THREAD_START:
        begin_thread(track, event->thread_start.child, event->time);
        return;
    case EVENT_THREAD_FOUND:
        begin_thread(track, event->tid, event->time);
        return;
    case EVENT_HEAP:
        if (event->heap.news == HEAP_RESIDENT)
            count(track, "resident", "bytes", event->heap.bytes, event->time);
        return;
    case EVENT_SIGNAL:
        begin_mark(track, "signal", words_for_signal(event->signal.number).text, event->time);
        trace_events_end(track->events);
        return;
    case EVENT_EXEC:
        begin_thread(track, event->pid, event->time);
        break;
    case EVENT_LOSS:
        begin_mark(track, "gap", "events lost", event->time);
        trace_events_add(track->events, ",\"args\":{\"count\":%" PRIu64 "}", event->lost);
        trace_events_end(track->events);
        break;
    case EVENT_GAP:
        begin_mark(track, "gap", "gap", event->time);
        end_with_text(track, "what", event->gap.text);
        break;
    case EVENT_CALL:
    case EVENT_RETURN:
        break;
    default:
        return;
    }
    track_handles(track, event);
}

static void close_track(void *context, const struct dossier *dossier)
{
    mark_findings(context, dossier, &dossier->findings);
    g_hash_table_remove(((struct timeline *)context)->tracks, dossier);
}

static void flush_on_tick(void *timeline, const struct event *event)
{
    if (event->type == EVENT_TICK)
        timeline_flush(timeline);
}

void timeline_listen(struct timeline *timeline, struct analysis *analysis)
{
    g_hash_table_remove_all(timeline->tracks);
    analysis_listen(analysis,
                    (struct listener){timeline, flush_on_tick, before, after, mark_finding, close_track});
}

void timeline_conclude(struct timeline *timeline, const struct analysis *analysis)
{
    struct dossier *dossier;

    FOR_EACH_ITEM(dossier, analysis->dossiers) {
        struct track *track = g_hash_table_lookup(timeline->tracks, dossier);
        struct findings standing;
        if (!track)
            continue;
        end_image(track, analysis->now);
        findings_init(&standing);
        dossier_judge(dossier, &standing);
        mark_findings(timeline, dossier, &standing);
        findings_clear(&standing);
        close_track(timeline, dossier);
    }
}
