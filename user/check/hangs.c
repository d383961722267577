/* deadlock and hang: decides from the wait graph who is stuck, and notices when they no longer are. */
#include "check/hangs.h"

#include <sys/wait.h>

#include "api/spec.h"
#include "base/words.h"
#include "check/hang_reports.h"
#include "check/misuse.h"
#include "model/containers.h"
#include "stack/query.h"

/* A finding that is in force. It lasts while its thread stays in the same wait. */
struct episode {
    struct finding *finding;
    char *headline;
    enum stuck_kind kind;
    pid_t tid, root;
    uint64_t since;
    uint64_t identity;
    uint64_t left_at; /* the look that found the thread out of its wait, or 0 */
};

struct hangs {
    struct wait_graph graph;
    GPtrArray *episodes;
};

static void free_episode(void *episode)
{
    g_free(((struct episode *)episode)->headline);
    g_free(episode);
}

static void free_hangs(void *state)
{
    struct hangs *hangs = state;

    wait_graph_clear(&hangs->graph);
    g_ptr_array_unref(hangs->episodes);
    g_free(hangs);
}

/* Changes when the thread gets out, and not when it is merely stopped and continued. */
static uint64_t identity_of(const struct waiting *thread, enum stuck_kind kind, const struct process *process)
{
    if (kind == STUCK_IN_GPU_CALL)
        return thread->gpu_since ? hash_word((uintptr_t)thread->gpu_caller, thread->gpu_entry_time) : 0;
    if (kind == STUCK_IN_EXIT)
        return thread->exiting_since ? process->image->teardown.last_handler_time + 1 : 0;
    return hash_word(thread->look.address, (uint64_t)thread->look.owner);
}

static bool is_shared(const struct hangs *hangs, const struct episode *episode)
{
    const struct episode *other;

    FOR_EACH_ITEM(other, hangs->episodes)
        if (other != episode && other->finding == episode->finding)
            return true;
    return false;
}

static void set_length(struct episode *episode, uint64_t now, bool has_cleared)
{
    struct finding *finding = episode->finding;
    uint64_t length = time_between(episode->since, now);

    finding->last = now;
    finding_set_number(finding, "seconds", (int64_t)((length + NS_PER_SECOND / 2) / NS_PER_SECOND));
    if (has_cleared) {
        finding->severity = SEVERITY_NOTE;
        finding_say(finding, "cleared after %s: %s", words_for_duration(length).text, episode->headline);
    } else if (finding->kind == FINDING_HANG) {
        finding_say(finding, "%s, for %s so far", episode->headline, words_for_duration(length).text);
    }
}

static void end_episode(struct dossier *dossier, struct hangs *hangs, guint index, uint64_t now)
{
    struct episode *episode = hangs->episodes->pdata[index];

    if (!is_shared(hangs, episode)) {
        set_length(episode, episode->left_at ?: now, true);
        dossier_announce(dossier, episode->finding);
    }
    g_ptr_array_remove_index(hangs->episodes, index);
}

/* A fatal signal also gets a thread out of its wait, so the process must live to the next look. */
static void review_episodes(struct dossier *dossier, struct hangs *hangs, bool is_dying)
{
    for (guint i = hangs->episodes->len; i-- > 0;) {
        struct episode *episode = hangs->episodes->pdata[i];
        const struct waiting *thread = wait_graph_find(&hangs->graph, episode->tid);
        bool is_out = !thread || identity_of(thread, episode->kind, dossier->process) != episode->identity;
        if (is_dying && (is_out || episode->left_at))
            continue;
        if (episode->left_at) {
            end_episode(dossier, hangs, i, hangs->graph.time);
        } else if (is_out) {
            episode->left_at = hangs->graph.time;
        } else {
            episode->root = thread->root->look.tid;
            set_length(episode, hangs->graph.time, false);
        }
    }
}

static bool has_episode(const struct hangs *hangs, const struct waiting *root, bool of_deadlock)
{
    const struct episode *episode;

    FOR_EACH_ITEM(episode, hangs->episodes)
        if (episode->root == root->look.tid && (!of_deadlock || episode->finding->kind == FINDING_DEADLOCK))
            return true;
    return false;
}

static void begin_episode(struct dossier *dossier, struct hangs *hangs, struct finding *finding,
                          const struct waiting *thread, enum stuck_kind kind, uint64_t since)
{
    struct episode *episode = g_new(struct episode, 1);

    *episode = (struct episode){finding,
                                g_strdup(finding->message),
                                kind,
                                thread->look.tid,
                                thread->root->look.tid,
                                since,
                                identity_of(thread, kind, dossier->process),
                                0};
    g_ptr_array_add(hangs->episodes, episode);
    set_length(episode, hangs->graph.time, false);
}

/* Since when the cycle has stood, or 0 if a second look has not confirmed it yet. */
static uint64_t confirmed_since(const struct waiting *root)
{
    const struct waiting *thread = root;
    uint64_t since = 0;

    do {
        if (thread->edge_looks < 2)
            return 0;
        since = MAX(since, thread->edge_since);
    } while ((thread = thread->next) && thread != root);
    return since;
}

static bool has_lasted(uint64_t since, const struct hangs *hangs, uint64_t length)
{
    return since && time_between(since, hangs->graph.time) >= length;
}

/* What a thread in a GPU call holds up gets as long as the call itself. */
static uint64_t patience_with(const struct dossier *dossier, const struct waiting *thread)
{
    const struct waiting *root = thread->root;

    return root->gpu_caller && !root->in_cycle && !wait_is_for_lock(root->look.wait)
               ? dossier->settings->call_hang_ns
               : dossier->settings->lock_hang_ns;
}

/* Since when the thread has been stuck on a lock, or 0. A holder that waits for input now and then is a
 * pool's leader, and not stuck. */
static uint64_t locked_since(const struct waiting *thread)
{
    uint64_t since = thread->frozen_since ?: thread->root->in_cycle ? confirmed_since(thread->root) : 0;

    return since && wait_is_for_lock(thread->look.wait)
               ? MAX(MAX(since, thread->edge_since), thread->root->input_time)
               : 0;
}

/* With no handler on the stack, only a wait for another thread counts: the last flush may wait for a
 * pager, and a sanitizer's leak check is slow. */
static bool may_be_stuck_in_exit(const struct waiting *thread)
{
    return thread->exiting_since && (stack_exit_handler(thread->look.stack) || thread->look.address);
}

/* Deadlocks with the same stacks are one finding. */
static struct finding *add_deadlock(struct findings *findings, const struct wait_graph *graph,
                                    const struct waiting *root, uint64_t since)
{
    struct finding_key key = {.variant = (int64_t)wait_graph_signature(root)};
    struct finding *finding = findings_find(findings, FINDING_DEADLOCK, key)
                                  ?: findings_add_once(findings, FINDING_DEADLOCK, since, key);

    finding->is_incident = false;
    finding_start_over(finding);
    report_deadlock(finding, graph, root);
    return finding;
}

/* A new error is announced anyway, but not one that had cleared and is back. */
static void open_deadlock(struct dossier *dossier, struct hangs *hangs, const struct waiting *root,
                          uint64_t since)
{
    struct finding_key key = {.variant = (int64_t)wait_graph_signature(root)};
    const struct finding *former = findings_find(&dossier->findings, FINDING_DEADLOCK, key);
    bool is_back = former && former->severity == SEVERITY_NOTE;
    struct finding *finding = add_deadlock(&dossier->findings, &hangs->graph, root, since);

    begin_episode(dossier, hangs, finding, root, STUCK_ON_LOCK, since);
    if (is_back)
        dossier_announce(dossier, finding);
}

static void open_hang(struct dossier *dossier, struct hangs *hangs, const struct waiting *thread,
                      enum stuck_kind kind, uint64_t since)
{
    struct finding_key key = {
        {kind == STUCK_IN_GPU_CALL ? (const void *)thread->gpu_caller : thread->look.stack}, kind};
    struct finding *finding = findings_add_once(&dossier->findings, FINDING_HANG, since, key)
                                  ?: findings_find(&dossier->findings, FINDING_HANG, key);
    bool is_news = finding->count == 1 || finding->severity == SEVERITY_NOTE;

    finding_start_over(finding);
    report_hang(finding, dossier->process, &hangs->graph, thread, kind);
    begin_episode(dossier, hangs, finding, thread, kind, since);
    if (is_news)
        dossier_announce(dossier, finding);
}

/* A child that is found inside a runtime that it inherited has called it, seen or not. */
static bool check_inherited_runtime(struct dossier *dossier, const struct waiting *thread)
{
    const struct stack *stack = thread->look.stack;
    unsigned roles = stack->frames[stack_gpu_entry(stack) - 1]->module->roles;

    for (enum api_id api = 0; api < GPU_API_COUNT; api++) {
        if (!(roles & (api == API_OPENCL ? 1u << api | ROLE_OPENCL_DRIVER : 1u << api)) ||
            !dossier->process->image->runtimes[api].inherited_by.time)
            continue;
        if (!findings_find(&dossier->findings, FINDING_FORK_AFTER_INIT, (struct finding_key){.variant = api}))
            misuse_report_fork(dossier, api, (struct deed){stack, thread->edge_since, thread->look.tid},
                               thread->gpu_call ?: "the runtime");
        return true;
    }
    return false;
}

/* Since when the deadlock of which this is the root has stood, or 0 if there is none to report. */
static uint64_t unreported_deadlock_since(const struct hangs *hangs, const struct waiting *thread)
{
    return thread == thread->root && thread->in_deadlock && !has_episode(hangs, thread, true)
               ? confirmed_since(thread)
               : 0;
}

static void check_thread(struct dossier *dossier, struct hangs *hangs, const struct waiting *thread)
{
    if (thread->gpu_caller && thread->stack_is_fresh && check_inherited_runtime(dossier, thread))
        return;
    if (thread->root->in_deadlock) {
        uint64_t since = unreported_deadlock_since(hangs, thread);
        if (has_lasted(since, hangs, dossier->settings->lock_hang_ns))
            open_deadlock(dossier, hangs, thread, since);
        return;
    }
    if (!thread->stack_is_fresh || has_episode(hangs, thread->root, false))
        return;
    uint64_t patience = patience_with(dossier, thread);
    if (may_be_stuck_in_exit(thread) && has_lasted(thread->exiting_since, hangs, patience))
        open_hang(dossier, hangs, thread, STUCK_IN_EXIT, thread->exiting_since);
    else if (has_lasted(locked_since(thread), hangs, patience))
        open_hang(dossier, hangs, thread, STUCK_ON_LOCK, locked_since(thread));
    else if (thread->gpu_caller && has_lasted(thread->gpu_since, hangs, dossier->settings->call_hang_ns))
        open_hang(dossier, hangs, thread, STUCK_IN_GPU_CALL, thread->gpu_since);
}

/* A thread that finishes, or a process that exits, may have got out since the last look. One that exits from
 * a signal handler has given up instead, and its finding stands. */
static void notice_progress(struct dossier *dossier, struct hangs *hangs, const struct event *event)
{
    for (guint i = hangs->episodes->len; i-- > 0;) {
        const struct episode *episode = hangs->episodes->pdata[i];
        bool got_out =
            event->type == EVENT_EXIT
                ? WIFEXITED(event->exit.status) && (episode->kind == STUCK_IN_EXIT || episode->left_at)
                : episode->tid == event->tid && (event->type == EVENT_THREAD_EXIT ||
                                                 call_by_id(event->call.call)->action == CALL_EXITS);
        if (got_out && event->type == EVENT_CALL && stack_is_in_signal_handler(event->stack))
            g_ptr_array_remove_index(hangs->episodes, i);
        else if (got_out)
            end_episode(dossier, hangs, i, event->time);
    }
}

static void observe(struct dossier *dossier, const struct event *event)
{
    struct hangs *hangs = dossier->states[CHECK_HANGS];
    const struct waiting *thread;

    if (event->type != EVENT_THREADS) {
        if (hangs)
            notice_progress(dossier, hangs, event);
        return;
    }
    if (!hangs) {
        dossier->states[CHECK_HANGS] = hangs = g_new(struct hangs, 1);
        wait_graph_init(&hangs->graph);
        hangs->episodes = g_ptr_array_new_with_free_func(free_episode);
    }
    if (!wait_graph_update(&hangs->graph, dossier->process, event))
        return;
    review_episodes(dossier, hangs, event->threads.is_dying);
    /* Nobody lets go of a lock during a core dump, but a driver can keep a killed thread for good. */
    FOR_EACH_ITEM(thread, hangs->graph.sorted)
        if (!event->threads.is_dying || (thread->gpu_caller && !wait_is_for_lock(thread->look.wait)))
            check_thread(dossier, hangs, thread);
}

/* When the trace ends, a confirmed deadlock need not be --hang-after old. */
static void judge(struct dossier *dossier, struct findings *standing, enum occasion occasion,
                  UNUSED uint64_t now)
{
    const struct hangs *hangs = dossier->states[CHECK_HANGS];
    const struct waiting *thread;

    if (!hangs || occasion != OCCASION_INTERRUPTED)
        return;
    FOR_EACH_ITEM(thread, hangs->graph.sorted) {
        uint64_t since = unreported_deadlock_since(hangs, thread);
        if (since)
            add_deadlock(standing, &hangs->graph, thread, since);
    }
}

size_t hangs_count_stuck(const struct dossier *dossier)
{
    const struct hangs *hangs = dossier->states[CHECK_HANGS];
    const struct waiting *thread;
    size_t count = 0;

    if (hangs && hangs->episodes->len)
        FOR_EACH_ITEM(thread, hangs->graph.sorted)
            count += has_episode(hangs, thread->root, false) &&
                     (thread->look.wait != WAIT_JOIN || thread->in_cycle);
    return count;
}

const struct check check_hangs = {
    .events = EVENT_BIT(EVENT_THREADS) | EVENT_BIT(EVENT_THREAD_EXIT) | EVENT_BIT(EVENT_CALL) |
              EVENT_BIT(EVENT_EXIT),
    .observe = observe,
    .judge = judge,
    .free_state = free_hangs,
};
