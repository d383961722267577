#include "check/wait_graph.h"

#include "api/spec.h"
#include "check/check.h"
#include "model/containers.h"
#include "stack/query.h"

#define MAX_MISSED_LOOKS 8

/* Ctrl-Z stops gputrace with its command, so that no look shows the stop. */
#define LONGEST_GAP_NS (5 * NS_PER_SECOND)

static void free_waiting(void *data)
{
    struct waiting *thread = data;

    g_free((char *)thread->look.name);
    g_free((char *)thread->look.lock_name);
    g_free(thread);
}

void wait_graph_init(struct wait_graph *graph)
{
    *graph = (struct wait_graph){.threads = g_hash_table_new_full(NULL, NULL, NULL, free_waiting),
                                 .sorted = g_ptr_array_new()};
}

void wait_graph_clear(struct wait_graph *graph)
{
    g_ptr_array_unref(graph->sorted);
    g_hash_table_destroy(graph->threads);
}

struct waiting *wait_graph_find(const struct wait_graph *graph, pid_t tid)
{
    return g_hash_table_lookup(graph->threads, GINT_TO_POINTER(tid));
}

static bool is_libc_function(const struct place *place, const char *name)
{
    return place_roles(place) & ROLE_LIBC && !g_strcmp0(place_function(place), name);
}

static bool is_exiting(const struct stack *stack)
{
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (is_libc_function(stack->frames[i], "exit"))
            return true;
    return false;
}

const struct place *stack_exit_handler(const struct stack *stack)
{
    const struct place *handler = NULL;
    bool is_settled = false;

    for (size_t i = 0; stack && i < stack->depth; i++) {
        const struct place *place = stack->frames[i];
        if (is_libc_function(place, "exit"))
            return handler;
        is_settled |=
            is_libc_function(place, "__cxa_finalize") || is_libc_function(place, "__run_exit_handlers");
        if (!is_settled && place->module && !(place->module->roles & ROLE_PLUMBING))
            handler = place;
    }
    return NULL;
}

/* The API whose probes would show the thread entering this call again, or API_LIBC. */
static enum api_id api_that_probes(const struct process *process, const char *function)
{
    for (guint i = 0; function && i < process->coverage.libraries->len; i++) {
        enum api_id api = g_array_index(process->coverage.libraries, struct covered_library, i).api;
        if (api_find_call(api_get(api), function))
            return api;
    }
    return API_LIBC;
}

/* In a callback, it is the program that is at work. */
static const struct place *gpu_caller_of(const struct stack *stack)
{
    size_t entry = stack_gpu_entry(stack);

    for (size_t i = 0; i < entry; i++)
        if (stack->frames[i]->module == stack->frames[entry]->module)
            return NULL;
    return entry ? stack->frames[entry] : NULL;
}

/* A call through a pointer leaves no name on the stack, but its probe has seen it. */
static const char *name_gpu_call(const struct stack *stack, const struct thread_calls *calls)
{
    const char *name = stack_gpu_call(stack);

    for (enum api_id api = 0; !name && calls && api < GPU_API_COUNT; api++) {
        const struct call_in_progress *last = &calls->last[api];
        if (last->deed.time && call_by_id(last->call)->flags & CALL_WAITS &&
            stack_is_inside(stack, last->deed.stack))
            name = call_by_id(last->call)->symbol;
    }
    return g_intern_string(name);
}

/* Being found in the same call again proves nothing: a loop of short calls looks the same. Either the
 * thread has not run, or the call's probe has not fired and no event was lost. */
static void track_gpu_call(const struct wait_graph *graph, const struct process *process,
                           struct waiting *thread)
{
    const struct place *caller = gpu_caller_of(thread->look.stack);

    if (caller != thread->gpu_caller)
        thread->gpu_since = 0;
    thread->gpu_caller = caller;
    thread->gpu_call = NULL;
    if (!caller)
        return;

    const struct thread *modelled = threads_find(&process->threads, thread->look.tid);
    const struct thread_calls *calls = modelled ? modelled->calls : NULL;
    thread->gpu_call = name_gpu_call(thread->look.stack, calls);
    enum api_id api = api_that_probes(process, thread->gpu_call);
    struct deed entered = api != API_LIBC && calls ? calls->last[api].deed : (struct deed){0};
    bool saw_entry = !process->coverage.lost_events && stack_is_inside(thread->look.stack, entered.stack);
    if (api == API_LIBC || process->coverage.lost_events != thread->gpu_losses)
        thread->gpu_since = thread->frozen_since;
    else if (!thread->gpu_since || entered.time != thread->gpu_entry_time)
        thread->gpu_since = !thread->stack_is_fresh ? 0
                            : saw_entry             ? MAX(entered.time, graph->resumed)
                                                    : graph->time;
    thread->gpu_entry_time = entered.time;
    thread->gpu_losses = process->coverage.lost_events;
}

static void track_exit(const struct wait_graph *graph, const struct process *process, struct waiting *thread)
{
    const struct teardown *teardown = &process->image->teardown;
    uint64_t last_step = MAX(teardown->exit_call.time, teardown->last_handler_time);

    if (!is_exiting(thread->look.stack))
        thread->exiting_since = 0;
    else if (teardown->exit_call.time && teardown->exit_call.tid == thread->look.tid)
        thread->exiting_since = MAX(last_step, graph->resumed);
    else if (!thread->exiting_since || last_step > thread->exiting_since)
        thread->exiting_since = graph->time;
}

static void replace_text(const char **kept, const char *former, const char *text)
{
    *kept = former;
    if (!g_strcmp0(former, text))
        return;
    g_free((char *)former);
    *kept = g_strdup(text);
}

/* A profiler's signal makes a thread run without getting it out of its deadlock. */
static bool may_be_in_handler(const struct waiting *thread, const struct thread_look *look)
{
    return thread->in_deadlock && thread->missed_looks < MAX_MISSED_LOOKS &&
           (look->wait == WAIT_NONE || look->run_time != thread->look.run_time) && !look->owner &&
           !look->owner_gone && !wait_was_refused(look);
}

static void track(const struct wait_graph *graph, const struct process *process, struct waiting *thread,
                  const struct thread_look *look, uint64_t last_time)
{
    struct thread_look former = thread->look;
    bool has_run = !thread->edge_looks || former.run_time != look->run_time || look->wait == WAIT_NONE;
    bool same_edge = thread->edge_looks && former.wait == look->wait && former.address == look->address &&
                     former.owner == look->owner && former.owner_gone == look->owner_gone;

    thread->look = *look;
    replace_text(&thread->look.name, former.name, look->name ?: "");
    replace_text(&thread->look.lock_name, former.lock_name, look->lock_name);
    thread->stack_is_fresh = look->stack != NULL;
    if (!look->stack && !look->is_elsewhere)
        thread->look.stack = former.stack;
    thread->frozen_since = has_run ? 0 : thread->frozen_since ?: last_time;
    /* A lock shows only once the stack is taken, which may be a few looks into the wait. */
    if (!same_edge)
        thread->edge_since =
            thread->frozen_since && !wait_is_for_lock(former.wait) ? thread->frozen_since : graph->time;
    thread->edge_looks = same_edge ? thread->edge_looks + 1 : 1;
    thread->missed_looks = 0;
    if (thread->gpu_caller || thread->look.stack != former.stack)
        track_gpu_call(graph, process, thread);
    if (thread->exiting_since || thread->look.stack != former.stack)
        track_exit(graph, process, thread);
    if (look->wait == WAIT_SYSCALL && !thread->gpu_caller)
        thread->input_time = graph->time;
}

static void add_thread(struct wait_graph *graph, const struct process *process,
                       const struct thread_look *look, uint64_t last_time)
{
    struct waiting *thread = wait_graph_find(graph, look->tid);

    if (!thread)
        g_hash_table_insert(graph->threads, GINT_TO_POINTER(look->tid), thread = g_new0(struct waiting, 1));
    if (thread->round == graph->round)
        return;
    if (may_be_in_handler(thread, look)) {
        thread->missed_looks++;
        thread->frozen_since = 0;
    } else {
        track(graph, process, thread, look, last_time);
    }
    thread->round = graph->round;
    thread->rank = graph->sorted->len;
    thread->root = NULL;
    thread->visitor = NULL;
    thread->in_cycle = thread->in_deadlock = false;
    g_ptr_array_add(graph->sorted, thread);
}

static struct waiting *mark_cycle(struct waiting *member)
{
    struct waiting *oldest = member;

    for (; !member->in_cycle; member = member->next) {
        member->in_cycle = true;
        oldest = member->rank < oldest->rank ? member : oldest;
    }
    return oldest;
}

static void find_root(struct waiting *start)
{
    struct waiting *end = start;

    for (; !end->root && end->next && end->visitor != start; end = end->next)
        end->visitor = start;
    struct waiting *root = end->root ?: end->next ? mark_cycle(end) : end;
    for (struct waiting *thread = start; thread && !thread->root; thread = thread->next)
        thread->root = root;
}

/* All who wait for one lock with no known holder make one chain, which ends at the first of them. */
static void join_ownerless_chains(struct wait_graph *graph)
{
    g_autoptr(GHashTable) first_waiters = g_hash_table_new(NULL, NULL);
    struct waiting *thread;

    FOR_EACH_ITEM(thread, graph->sorted) {
        const struct thread_look *end = &thread->root->look;
        void *lock = GSIZE_TO_POINTER(end->address);
        if (thread->root->next || !wait_is_for_lock(end->wait) || !lock || end->has_timeout)
            continue;
        thread->root = g_hash_table_lookup(first_waiters, lock) ?: thread->root;
        g_hash_table_insert(first_waiters, lock, thread->root);
    }
}

static bool is_proven_wait(const struct waiting *thread)
{
    return !thread->look.has_timeout &&
           (!wait_has_inferred_owner(thread->look.wait) || thread->next == thread);
}

static bool is_deadlock(const struct process *process, const struct waiting *root)
{
    const struct waiting *thread = root;

    /* A lock that the forking thread held still names its tid in the parent. The child's first thread
     * may yet release it, unless that is the one that waits. */
    bool may_be_inherited = process->origin == PROCESS_FORKED && root->look.tid != process->pid;

    if (!root->in_cycle)
        return ((root->look.owner_gone && !may_be_inherited) || wait_was_refused(&root->look)) &&
               is_proven_wait(root);
    while (thread && is_proven_wait(thread))
        if ((thread = thread->next) == root)
            return true;
    return false;
}

static void link_threads(struct wait_graph *graph, const struct process *process)
{
    struct waiting *thread;

    FOR_EACH_ITEM(thread, graph->sorted)
        thread->next = thread->look.owner ? wait_graph_find(graph, thread->look.owner) : NULL;
    FOR_EACH_ITEM(thread, graph->sorted)
        find_root(thread);
    join_ownerless_chains(graph);
    FOR_EACH_ITEM(thread, graph->sorted)
        if (thread == thread->root && is_deadlock(process, thread))
            for (struct waiting *member = thread; member && !member->in_deadlock; member = member->next)
                member->in_deadlock = true;
}

static void restart_clocks(struct wait_graph *graph)
{
    struct waiting *thread;

    graph->resumed = graph->time;
    FOR_EACH_ITEM(thread, graph->sorted) {
        thread->frozen_since = 0;
        thread->edge_since = thread->in_deadlock ? thread->edge_since : graph->time;
        thread->gpu_since = thread->gpu_since ? graph->time : 0;
        thread->exiting_since = thread->exiting_since ? graph->time : 0;
    }
}

bool wait_graph_update(struct wait_graph *graph, const struct process *process, const struct event *event)
{
    uint64_t last_time = graph->time;
    bool is_stopped = false;
    struct waiting *thread;

    graph->time = event->time;
    for (size_t i = 0; i < event->threads.count; i++)
        is_stopped |= event->threads.threads[i].wait == WAIT_STOPPED;
    if (is_stopped || (last_time && time_between(last_time, graph->time) > LONGEST_GAP_NS))
        restart_clocks(graph);
    if (is_stopped)
        return false;
    graph->round++;
    g_ptr_array_set_size(graph->sorted, 0);
    for (size_t i = 0; i < event->threads.count; i++)
        add_thread(graph, process, &event->threads.threads[i], MAX(last_time, graph->resumed));
    if (g_hash_table_size(graph->threads) != graph->sorted->len)
        FOR_EACH_VALUE(thread, graph->threads)
            if (thread->round != graph->round)
                REMOVE_CURRENT_VALUE(thread);
    link_threads(graph, process);
    return true;
}

uint64_t wait_graph_signature(const struct waiting *root)
{
    const struct waiting *thread = root;
    uint64_t sum = 0;

    do
        sum += hash_word(1, (uintptr_t)thread->look.stack);
    while ((thread = thread->next) && thread != root);
    return sum;
}
