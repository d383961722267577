/* thread-leak and thread-growth. Leaks are judged when the process is gone, since a runtime may join
 * its threads in its last exit handler. */
#include <inttypes.h>

#include "base/words.h"
#include "check/check.h"
#include "check/leaks.h"
#include "model/containers.h"
#include "stack/query.h"

struct group {
    const struct thread_site *site;
    struct deed oldest;
    uint64_t count, newest;
    bool is_being_joined;
    struct stretches stretches;
};

static void add_member(struct group *group, const struct thread *thread)
{
    if (!group->count++ || thread->created.time < group->oldest.time)
        group->oldest = thread->created;
    group->newest = MAX(group->newest, thread->created.time);
    stretches_add(&group->stretches, thread->finished_before);
}

static struct finding *start_finding(struct findings *standing, enum finding_kind kind,
                                     const struct group *group)
{
    struct finding *finding = findings_add(standing, kind, group->oldest.time);

    finding->count = group->count;
    finding->last = group->newest;
    finding_add_stack(finding, "created", group->oldest, 0, "created");
    return finding;
}

static void judge_leak(const struct threads *threads, struct findings *standing,
                       const struct thread_site *site, enum occasion occasion, bool grows)
{
    struct group group = {.site = site};
    const struct thread *thread;

    FOR_EACH_VALUE(thread, threads->by_pthread) {
        if (thread->site == site && thread_is_leaked(thread))
            add_member(&group, thread);
        group.is_being_joined |= thread->site == site && thread->disposal == DISPOSAL_JOINED;
    }
    if (!group.count)
        return;
    struct finding *finding = start_finding(standing, FINDING_THREAD_LEAK, &group);
    finding_say(finding, "%" PRIu64 " %s finished and %s joined or detached", group.count,
                one_or_many(group.count, "thread", "threads"),
                occasion == OCCASION_FINISHED ? one_or_many(group.count, "was never", "were never")
                                              : one_or_many(group.count, "has not been", "have not been"));
    if (module_is_runtime(finding->module))
        finding_set_help(
            finding,
            "the fault is in %s, not in the program. Try a newer version, or send its makers this stack.",
            finding->module->name);
    else
        finding_set_help(finding,
                         "call pthread_join or pthread_detach on %s, or create it detached. Until then it "
                         "keeps its stack.",
                         one_or_many(group.count, "it", "each"));
    if (occasion == OCCASION_FINISHED)
        return;

    /* A program that was cut short may have been about to join them. */
    finding->is_growth = true;
    if (group.is_being_joined || !(grows || (kept_leaking(group.count, &group.stretches) && !site->joined)))
        finding->severity = SEVERITY_NOTE;
}

/* The stack at which most of the site's threads were last seen. */
static void add_whereabouts(struct finding *finding, const struct threads *threads,
                            const struct thread_site *site)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    const struct thread *thread;
    struct deed commonest = {0};
    size_t most = 0;

    FOR_EACH_VALUE(thread, threads->running) {
        if (thread->site != site || !thread->seen_at)
            continue;
        size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, thread->seen_at)) + 1;
        g_hash_table_insert(counts, (void *)thread->seen_at, GSIZE_TO_POINTER(count));
        if (count > most) {
            most = count;
            commonest = (struct deed){thread->seen_at, finding->last, thread->tid};
        }
    }
    if (!most)
        return;
    g_autofree char *where = place_describe(stack_blame(commonest.stack, 0));
    finding_add_detail(finding, "%zu of them were last seen waiting in %s.", most, where);
    finding_add_stack(finding, "waiting", commonest, 0, "they wait");
}

static void judge_growth(const struct threads *threads, struct findings *standing,
                         const struct thread_site *site, const struct growth *growth)
{
    struct group group = {.site = site};
    const struct thread *thread;

    FOR_EACH_VALUE(thread, threads->running)
        if (thread->site == site)
            add_member(&group, thread);
    struct finding *finding = start_finding(standing, FINDING_THREAD_GROWTH, &group);
    finding->is_growth = true;
    finding_say(finding,
                "%" PRIu64 " running threads from one site have piled up, %" PRIu64 " of them in the last %s",
                group.count, growth->amount, words_for_duration(growth->duration).text);
    add_whereabouts(finding, threads, site);
    finding_set_help(finding, "end each thread when its work is done, or give the work to a fixed pool.");
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct thread_site *)a)->running_trend.start,
                   ((const struct thread_site *)b)->running_trend.start);
}

static void judge(struct dossier *dossier, struct findings *standing, enum occasion occasion, uint64_t now)
{
    const struct threads *threads = &dossier->process->threads;
    g_autoptr(GList) sites = g_list_sort(g_hash_table_get_values(threads->sites), by_start);
    bool watching = occasion == OCCASION_WATCHING;
    struct growth growth;

    for (const GList *item = sites; item; item = item->next) {
        const struct thread_site *site = item->data;
        bool leaks_grow = trend_grows(&site->unjoined_trend, now, LEAK_LEAST_COUNT, &growth);
        if (watching ? leaks_grow && dossier_is_news(dossier, &site->unjoined) : site->unjoined > 0)
            judge_leak(threads, standing, site, occasion, leaks_grow);
        if (trend_grows(&site->running_trend, now, LEAK_LEAST_COUNT, &growth) &&
            (!watching || dossier_is_news(dossier, &site->running)))
            judge_growth(threads, standing, site, &growth);
    }
}

const struct check check_thread_leaks = {.judge = judge};
