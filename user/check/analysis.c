#include "check/analysis.h"

#include <sys/wait.h>

#include "api/spec.h"
#include "check/memory.h"
#include "model/containers.h"

#define WATCH_EVERY_NS (NS_PER_SECOND / 2)
#define MAX_QUIET_ENDED 10000
#define MAX_INCIDENTS 10000

static const struct check *const checks[CHECK_COUNT] = {
    [CHECK_MISUSE] = &check_misuse,
    [CHECK_API_ERRORS] = &check_api_errors,
    [CHECK_PROTECTION] = &check_protection,
    [CHECK_UNLOAD] = &check_unload,
    [CHECK_CRASH] = &check_crash,
    [CHECK_HANGS] = &check_hangs,
    [CHECK_HANDLE_LEAKS] = &check_handle_leaks,
    [CHECK_THREAD_LEAKS] = &check_thread_leaks,
    [CHECK_MEMORY] = &check_memory,
};

#define TELL(analysis, hook, ...)                                                                            \
    for (guint told = 0; told < (analysis)->listeners->len; told++) {                                        \
        const struct listener *listener = &g_array_index((analysis)->listeners, struct listener, told);      \
        if (listener->hook)                                                                                  \
            listener->hook(listener->context, __VA_ARGS__);                                                  \
    }

static void drop_states(struct dossier *dossier)
{
    for (size_t i = 0; i < CHECK_COUNT; i++)
        if (dossier->states[i])
            checks[i]->free_state(g_steal_pointer(&dossier->states[i]));
    g_clear_pointer(&dossier->announced, g_hash_table_destroy);
}

static void free_dossier(void *data)
{
    struct dossier *dossier = data;

    drop_states(dossier);
    memory_summary_free(dossier->last_memory);
    findings_clear(&dossier->findings);
    process_free(dossier->process);
    g_free(dossier);
}

struct analysis *analysis_new(struct catalog *catalog, struct model_limits limits,
                              struct check_settings settings)
{
    struct analysis *analysis = g_new(struct analysis, 1);

    *analysis = (struct analysis){
        .catalog = catalog,
        .limits = limits,
        .settings = settings,
        .host.name = g_strdup(""),
        .dossiers = g_ptr_array_new_with_free_func(free_dossier),
        .running = g_hash_table_new(NULL, NULL),
        .listeners = g_array_new(false, false, sizeof(struct listener)),
    };
    return analysis;
}

void analysis_free(struct analysis *analysis)
{
    if (!analysis)
        return;
    g_array_unref(analysis->listeners);
    g_hash_table_destroy(analysis->running);
    g_ptr_array_unref(analysis->dossiers);
    g_free((char *)analysis->host.name);
    g_free(analysis);
}

void analysis_listen(struct analysis *analysis, struct listener listener)
{
    g_array_append_val(analysis->listeners, listener);
}

struct dossier *analysis_running(const struct analysis *analysis, pid_t pid)
{
    return g_hash_table_lookup(analysis->running, GINT_TO_POINTER(pid));
}

void dossier_announce(struct dossier *dossier, const struct finding *finding)
{
    TELL(dossier->analysis, finding, dossier, finding)
}

bool dossier_is_news(struct dossier *dossier, const void *subject)
{
    if (!dossier->announced)
        dossier->announced = g_hash_table_new(NULL, NULL);
    return g_hash_table_add(dossier->announced, (void *)subject);
}

static void judge(struct dossier *dossier, struct findings *standing, enum occasion occasion)
{
    for (size_t i = 0; i < CHECK_COUNT; i++)
        if (checks[i]->judge)
            checks[i]->judge(dossier, standing, occasion, dossier->analysis->now);
}

void dossier_judge(struct dossier *dossier, struct findings *standing)
{
    if (dossier->process->image)
        judge(dossier, standing, OCCASION_INTERRUPTED);
}

static void watch(struct analysis *analysis)
{
    struct dossier *dossier;
    const struct finding *finding;
    struct findings news;

    analysis->next_watch = analysis->now + WATCH_EVERY_NS;
    findings_init(&news);
    FOR_EACH_VALUE(dossier, analysis->running) {
        judge(dossier, &news, OCCASION_WATCHING);
        FOR_EACH_ITEM(finding, news.all)
            dossier_announce(dossier, finding);
        g_hash_table_remove_all(news.by_key);
        g_ptr_array_set_size(news.all, 0);
    }
    findings_clear(&news);
}

static bool is_quiet(const struct dossier *dossier)
{
    const struct process *process = dossier->process;

    return process->origin >= PROCESS_FORKED && !dossier->findings.all->len && !process->handles.counts &&
           !process->coverage.gaps->len && !process->coverage.lost_events;
}

void analysis_drop(struct analysis *analysis, struct dossier *dossier)
{
    analysis->quiet_ended -= is_quiet(dossier);
    g_ptr_array_remove(analysis->dossiers, dossier);
}

static void close_dossier(struct dossier *dossier)
{
    struct analysis *analysis = dossier->analysis;

    g_hash_table_remove(analysis->running, GINT_TO_POINTER(dossier->process->pid));
    drop_states(dossier);
    process_retire(dossier->process);
    analysis->quiet_ended += is_quiet(dossier);
    TELL(analysis, ended, dossier)
    if (analysis->quiet_ended > MAX_QUIET_ENDED && is_quiet(dossier)) {
        analysis_drop(analysis, dossier);
        analysis->omitted++;
    }
}

static void observe(struct dossier *dossier, const struct event *event)
{
    GPtrArray *findings = dossier->findings.all;
    guint known = findings->len;

    if (known >= MAX_INCIDENTS &&
        (event->type == EVENT_CALL || event->type == EVENT_RETURN || event->type == EVENT_MEMORY)) {
        coverage_add_gap(&dossier->process->coverage, "after %d findings, calls were no longer checked",
                         MAX_INCIDENTS);
        return;
    }
    for (size_t i = 0; i < CHECK_COUNT; i++)
        if (checks[i]->events & EVENT_BIT(event->type))
            checks[i]->observe(dossier, event);
    /* A crash is the end, and the report follows it. */
    for (; known < findings->len && event->type != EVENT_EXIT; known++)
        if (((const struct finding *)findings->pdata[known])->severity == SEVERITY_ERROR)
            dossier_announce(dossier, findings->pdata[known]);
}

static void apply(struct dossier *dossier, const struct event *event)
{
    bool ends = event->type == EVENT_EXIT || event->type == EVENT_VANISHED;

    if (!process_admits(dossier->process, event))
        return;
    TELL(dossier->analysis, applying, dossier, event)
    observe(dossier, event);
    if (event->type == EVENT_EXEC || (event->type == EVENT_EXIT && WIFEXITED(event->exit.status)))
        judge(dossier, &dossier->findings, OCCASION_FINISHED);
    else if (ends)
        judge(dossier, &dossier->findings, OCCASION_INTERRUPTED);
    if (event->type == EVENT_EXEC)
        drop_states(dossier);
    process_apply(dossier->process, event);
    TELL(dossier->analysis, applied, dossier, event)
    if (ends)
        close_dossier(dossier);
}

static void open_dossier(struct analysis *analysis, const struct event *event)
{
    struct dossier *former = analysis_running(analysis, event->pid);

    if (former)
        apply(former, &(struct event){.type = EVENT_VANISHED, .pid = event->pid, .time = event->time});
    const struct dossier *parent = analysis_running(analysis, event->start.parent);
    struct dossier *dossier = g_new(struct dossier, 1);
    *dossier = (struct dossier){
        .process = process_new(event, parent ? parent->process : NULL, analysis->limits),
        .analysis = analysis,
        .settings = &analysis->settings,
        .host = &analysis->host,
    };
    findings_init(&dossier->findings);
    g_ptr_array_add(analysis->dossiers, dossier);
    g_hash_table_insert(analysis->running, GINT_TO_POINTER(event->pid), dossier);
    TELL(analysis, applied, dossier, event)
}

static bool names_known_types(const struct call_event *call)
{
    for (size_t i = 0; i < call->used_count; i++)
        if (call->used[i].type >= api_get(api_of_call(call->call))->type_count)
            return false;
    return true;
}

/* The numbers that index a table. */
static bool is_well_formed(const struct event *event)
{
    if (event->type == EVENT_CALL)
        return call_by_id(event->call.call) && api_of_call(event->call.call) <= API_LIBC &&
               names_known_types(&event->call);
    if (event->type == EVENT_RETURN)
        return call_by_id(event->returned.call) && api_of_call(event->returned.call) < GPU_API_COUNT;
    if (event->type == EVENT_THREADS)
        for (size_t i = 0; i < event->threads.count; i++)
            if (event->threads.threads[i].wait >= WAIT_KIND_COUNT)
                return false;
    return event->type < EVENT_TYPE_COUNT && (event->type != EVENT_PROBES || event->probes.api <= API_LIBC);
}

void analysis_feed(struct analysis *analysis, const struct event *event)
{
    struct dossier *dossier;

    if (!is_well_formed(event))
        return;
    TELL(analysis, event, event)
    analysis->now = MAX(analysis->now, event->time);
    if (event->type == EVENT_HOST) {
        g_free((char *)analysis->host.name);
        analysis->host = event->host;
        analysis->host.name = g_strdup(event->host.name);
    } else if (event->type == EVENT_START) {
        open_dossier(analysis, event);
    } else if (event->type == EVENT_TICK) {
        if (analysis->now >= analysis->next_watch)
            watch(analysis);
    } else if ((dossier = analysis_running(analysis, event->pid))) {
        apply(dossier, event);
    }
}
