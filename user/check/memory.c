/* memory-growth, and the largest sites behind an OOM kill. */
#include <inttypes.h>
#include <string.h>

#include "api/spec.h"
#include "base/words.h"
#include "check/leaks.h"
#include "check/memory_summary.h"
#include "model/containers.h"
#include "stack/query.h"

#define LEAST_SITE_BYTES (8 << 20)
#define WARM_UP_BYTES (16 << 20)
#define WARM_UP_NS (30 * NS_PER_SECOND)
#define OOM_SITES 3
#define MANY_COMMANDS 100
#define WATCH_EVERY_NS (2 * NS_PER_SECOND)

/* A start-up or a warm-up also grows for a while. What is told at once cannot be taken back, and a
 * garbage collector's heap takes longer still to level off. */
#define TOLD_AT_ONCE_AFTER_NS (8 * NS_PER_SECOND)
#define COLLECTED_HEAP_AFTER_NS (60 * NS_PER_SECOND)

static void free_state(void *state)
{
    footprint_clear(&((struct memory_state *)state)->footprint);
    g_free(state);
}

static struct memory_state *state_of(struct dossier *dossier)
{
    struct memory_state *state = dossier->states[CHECK_MEMORY];

    if (!state) {
        dossier->states[CHECK_MEMORY] = state = g_new0(struct memory_state, 1);
        footprint_init(&state->footprint, dossier->process->limits.handles);
    }
    return state;
}

bool memory_wants_bursts(const struct dossier *dossier)
{
    const struct memory_state *state = dossier->states[CHECK_MEMORY];

    return state && state->footprint.wants_bursts;
}

static void explain_oom_kill(struct finding *crash, const struct memory_summary *summary)
{
    for (guint i = 0, shown = 0; i < summary->sites->len && shown < OOM_SITES; i++) {
        const struct memory_site *site = &g_array_index(summary->sites, struct memory_site, i);
        if (!site->is_host || site->bytes * 50 < summary->peak_resident)
            continue;
        shown++;
        finding_add_stack(crash, "allocated", (struct deed){site->stack, site->first_time, 0}, 0, "%s%s %s",
                          words_for_bytes(site->bytes).text, site->is_growing ? ", growing," : "",
                          site->evidence == EVIDENCE_TOUCHED ? "first touched" : "allocated");
    }
}

static void note_end(struct dossier *dossier, const struct event *event)
{
    const GPtrArray *findings = dossier->findings.all;
    struct finding *last = findings->len ? findings->pdata[findings->len - 1] : NULL;

    dossier->last_memory = memory_summarize_state(dossier);
    if (event->type != EVENT_EXIT)
        return;
    dossier->last_memory->peak_resident =
        MAX(dossier->last_memory->peak_resident, event->exit.peak_resident_bytes);
    if (event->exit.out_of_memory && last && last->kind == FINDING_CRASH)
        explain_oom_kill(last, dossier->last_memory);
}

static void note_call(struct memory_state *state, const struct event *event)
{
    unsigned flags = call_by_id(event->call.call)->flags;

    state->calls++;
    if (flags & CALL_WAITS)
        state->unwaited = 0;
    if (flags & CALL_ENQUEUES) {
        state->unwaited++;
        state->last_enqueue = deed_of(event);
    }
}

static void note_memory(struct dossier *dossier, struct memory_state *state, const struct event *event)
{
    if (event->type == EVENT_HEAP && event->heap.news == HEAP_RESIDENT)
        trend_set(&state->calls_trend, event->time, state->calls);
    if (!footprint_apply(&state->footprint, dossier->process->image, event))
        coverage_add_gap(&dossier->process->coverage,
                         "more than %zu heap blocks were live, and the others were not "
                         "tracked; raise --limit handles=N",
                         dossier->process->limits.handles);
}

static void observe(struct dossier *dossier, const struct event *event)
{
    if (event->type == EVENT_EXIT || event->type == EVENT_VANISHED)
        note_end(dossier, event);
    else if (event->type != EVENT_CALL)
        note_memory(dossier, state_of(dossier), event);
    else if (api_of_call(event->call.call) != API_LIBC)
        note_call(state_of(dossier), event);
}

/* A short rise is a start-up if it is small, or if it is a GPU runtime's and the program was not
 * calling all along: a compiler grows for seconds within one call. */
static bool is_warm_up(const struct memory_state *state, const struct host_site *site,
                       const struct growth *growth, uint64_t now)
{
    struct growth of_calls;

    return growth->duration < WARM_UP_NS &&
           (growth->amount < WARM_UP_BYTES ||
            (stack_passes_runtime(site->stack, 0) &&
             !trend_grows(&state->calls_trend, now, MANY_COMMANDS, &of_calls)));
}

static bool handles_pile_up(const struct process *process, uint64_t now)
{
    const struct handle_site *site;
    struct growth growth;

    FOR_EACH_VALUE(site, process->handles.sites)
        if (!site->kind.by_runtime && site->trend && trend_grows(site->trend, now, LEAK_LEAST_COUNT, &growth))
            return true;
    return false;
}

static void explain_runtime_growth(struct finding *finding, const struct dossier *dossier,
                                   const struct stack *stack, uint64_t now)
{
    const struct memory_state *state = dossier->states[CHECK_MEMORY];
    size_t entry = stack_gpu_entry(stack);

    if (handles_pile_up(dossier->process, now)) {
        finding->severity = SEVERITY_NOTE;
        finding_say(finding, "%s, behind the handles that are leaking", finding->message);
        return;
    }
    finding_add_detail(finding, "It is inside the GPU runtime, and the program's handles do not grow.");
    if (entry) {
        g_autofree char *where = place_describe(stack->frames[entry]);
        finding_add_detail(finding, "The program's call that led there is %s, from %s.",
                           stack_gpu_call(stack) ?: "one", where);
    }
    if (state->unwaited < MANY_COMMANDS) {
        finding_set_help(finding,
                         "the memory is the runtime's. Try a newer version, or send its makers this stack.");
        return;
    }
    finding_add_detail(finding,
                       "%" PRIu64 " commands have been enqueued since the last clFinish or clWaitForEvents.",
                       state->unwaited);
    finding_set_number(finding, "unwaited", (int64_t)state->unwaited);
    finding_add_stack(finding, "enqueued", state->last_enqueue, 0, "the last of them was enqueued");
    finding_set_help(
        finding, "wait for the queue now and then (clFinish), so that the runtime can retire its commands.");
}

static bool is_collected_heap(const struct stack *stack)
{
    static const char *const runtimes[] = {"libjvm", "libnode", "libv8", "libcoreclr", "libjulia"};
    const struct place *blamed = stack_blame(stack, 0);
    const char *name = blamed && blamed->module ? blamed->module->name : NULL;

    for (size_t i = 0; name && i < ARRAY_SIZE(runtimes); i++)
        if (g_str_has_prefix(name, runtimes[i]))
            return true;
    return !name || !strcmp(name, "node") || g_str_has_prefix(place_function(blamed) ?: "", "runtime.");
}

static void report_growth(struct findings *standing, const struct dossier *dossier,
                          const struct host_estimate *estimate, const struct growth *growth,
                          bool is_only_candidate, uint64_t now)
{
    const struct host_site *site = estimate->site;
    struct finding *finding = findings_add(standing, FINDING_MEMORY_GROWTH, site->first_time);
    g_autofree char *where = place_describe(stack_blame(site->stack, 0));
    uint64_t rate = (uint64_t)((double)growth->amount / (double)growth->duration * NS_PER_SECOND);
    bool only_touched = site->evidence == EVIDENCE_TOUCHED;

    finding->is_growth = true;
    finding->last = now;
    finding->count = site->blocks ?: 1;
    finding_say(finding, "%s%s of host memory %s %s keeps growing, by %s a second",
                site->evidence == EVIDENCE_EXACT ? "" : "about ", words_for_bytes(estimate->bytes).text,
                only_touched ? "first touched by" : "from", where, words_for_bytes(rate).text);
    finding_set_number(finding, "bytes", (int64_t)estimate->bytes);
    finding_set_number(finding, "bytes_per_second", (int64_t)rate);
    finding_add_stack(finding, "allocated", (struct deed){site->stack, site->first_time, 0}, 0,
                      only_touched ? "first touched" : "allocated");
    finding_set_help(finding, "free it when it is no longer needed, or bound what keeps it.%s",
                     site->evidence == EVIDENCE_EXACT ? "" : " --heap counts every block.");
    if (only_touched)
        finding_add_detail(finding,
                           "No surviving blocks were sampled, so other code may hold the memory now.");
    if (stack_passes_runtime(site->stack, 0) && !(finding->module && finding->module->roles & ROLE_PROGRAM))
        explain_runtime_growth(finding, dossier, site->stack, now);
    if ((only_touched && !is_only_candidate) ||
        (is_collected_heap(site->stack) && growth->duration < COLLECTED_HEAP_AFTER_NS))
        finding->severity = SEVERITY_NOTE;
}

static int by_first_time(const void *a, const void *b)
{
    return COMPARE(((const struct host_estimate *)a)->site->first_time,
                   ((const struct host_estimate *)b)->site->first_time);
}

static void judge(struct dossier *dossier, struct findings *standing, enum occasion occasion, uint64_t now)
{
    struct memory_state *state = dossier->states[CHECK_MEMORY];
    bool watching = occasion == OCCASION_WATCHING;
    struct growth of_heap = {0};
    struct growth growth;

    if (!state || (watching && (now < state->next_watch || !trend_grows(&state->footprint.anonymous_trend,
                                                                        now, LEAST_SITE_BYTES, &growth))))
        return;
    if (watching)
        state->next_watch = now + WATCH_EVERY_NS;
    g_autoptr(GArray) estimates = footprint_estimate(&state->footprint, now, LEAST_SITE_BYTES);
    g_array_sort(estimates, by_first_time);
    trend_grows(&state->footprint.heap_trend, now, LEAST_SITE_BYTES, &of_heap);
    for (guint i = 0; i < estimates->len; i++) {
        const struct host_estimate *estimate = &g_array_index(estimates, struct host_estimate, i);
        if (!memory_site_grows(&state->footprint, estimate, now, &growth) ||
            is_warm_up(state, estimate->site, &growth, now))
            continue;
        bool is_only_candidate = (double)growth.amount * (double)of_heap.duration >=
                                 0.9 * (double)of_heap.amount * (double)growth.duration;
        if (watching &&
            (growth.duration < TOLD_AT_ONCE_AFTER_NS || !dossier_is_news(dossier, estimate->site)))
            continue;
        report_growth(standing, dossier, estimate, &growth, is_only_candidate, now);
    }
}

const struct check check_memory = {
    .events = EVENT_BIT(EVENT_HEAP) | EVENT_BIT(EVENT_MEMORY) | EVENT_BIT(EVENT_CALL) |
              EVENT_BIT(EVENT_LOSS) | EVENT_BIT(EVENT_EXIT) | EVENT_BIT(EVENT_VANISHED),
    .observe = observe,
    .judge = judge,
    .free_state = free_state,
};
