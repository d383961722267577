#include "check/wait_graph.h"

#include <inttypes.h>
#include <string.h>

#include "base/words.h"
#include "model/containers.h"
#include "stack/query.h"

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

bool wait_is_for_lock(enum wait_kind kind)
{
    return kind == WAIT_MUTEX || kind == WAIT_RWLOCK || kind == WAIT_STDIO || kind == WAIT_ONCE ||
           kind == WAIT_STATIC_GUARD;
}

static bool is_libc_function(const struct place *place, const char *name)
{
    return place->module && place->module->roles & ROLE_LIBC && !g_strcmp0(place_function(place), name);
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

/* Being found in the same call again proves nothing: a loop of short calls looks the same. Either the
 * thread has not run, or the call's probe has not fired. */
static void track_gpu_call(struct waiting *thread, const struct process *process, uint64_t now)
{
    size_t entry = stack_gpu_entry(thread->look.stack);
    const struct place *caller = entry ? thread->look.stack->frames[entry] : NULL;

    /* In a callback, it is the program that is at work. */
    for (size_t i = 0; caller && i < entry; i++)
        if (thread->look.stack->frames[i]->module == caller->module)
            caller = NULL;
    if (caller != thread->gpu_caller) {
        thread->gpu_caller = caller;
        thread->gpu_call = caller ? g_intern_string(stack_gpu_call(thread->look.stack)) : NULL;
        thread->gpu_since = 0;
    }
    if (!caller)
        return;

    enum api_id api = api_that_probes(process, thread->gpu_call);
    const struct thread *modelled = threads_find(&process->threads, thread->look.tid);
    uint64_t entered =
        api != API_LIBC && modelled && modelled->calls ? modelled->calls->last[api].deed.time : 0;
    if (api == API_LIBC || process->coverage.lost_events)
        thread->gpu_since = thread->frozen_since;
    else if (!thread->gpu_since || entered != thread->gpu_entry_time)
        thread->gpu_since = thread->stack_is_fresh ? now : 0;
    thread->gpu_entry_time = entered;
}

static void track_exit(struct waiting *thread, const struct process *process, uint64_t now)
{
    const struct teardown *teardown = &process->image->teardown;
    bool may_be_exiting = teardown->exit_call.time ? teardown->exit_call.tid == thread->look.tid
                                                   : process->origin == PROCESS_ATTACHED;

    if (!may_be_exiting || !stack_exit_handler(thread->look.stack))
        thread->exiting_since = 0;
    else if (!thread->exiting_since || teardown->last_handler_time > thread->exiting_since)
        thread->exiting_since = now;
}

static void replace_text(const char **kept, const char *former, const char *text)
{
    *kept = former;
    if (!g_strcmp0(former, text))
        return;
    g_free((char *)former);
    *kept = g_strdup(text);
}

static void track(struct wait_graph *graph, const struct process *process, const struct thread_look *look,
                  uint64_t last_time)
{
    struct waiting *thread = wait_graph_find(graph, look->tid);
    bool is_new = !thread;

    if (is_new)
        g_hash_table_insert(graph->threads, GINT_TO_POINTER(look->tid), thread = g_new0(struct waiting, 1));
    if (thread->round == graph->round)
        return;
    struct thread_look former = thread->look;
    bool has_run = is_new || former.run_time != look->run_time || look->wait == WAIT_NONE;
    bool same_edge = thread->edge_looks && former.wait == look->wait && former.address == look->address &&
                     former.owner == look->owner && former.owner_gone == look->owner_gone;

    thread->look = *look;
    replace_text(&thread->look.name, former.name, look->name ?: "");
    replace_text(&thread->look.lock_name, former.lock_name, look->lock_name);
    thread->stack_is_fresh = look->stack != NULL;
    if (!look->stack && !look->is_elsewhere)
        thread->look.stack = former.stack;
    thread->round = graph->round;
    thread->frozen_since = has_run ? 0 : thread->frozen_since ?: last_time;
    thread->edge_since = same_edge                                   ? thread->edge_since
                         : thread->frozen_since && former.owner == 0 ? thread->frozen_since
                                                                     : graph->time;
    thread->edge_looks = same_edge ? thread->edge_looks + 1 : 1;
    thread->next = thread->root = NULL;
    thread->visitor = NULL;
    thread->in_cycle = false;
    if (has_run || thread->gpu_caller || thread->look.stack != former.stack)
        track_gpu_call(thread, process, graph->time);
    if (thread->exiting_since || thread->look.stack != former.stack)
        track_exit(thread, process, graph->time);
    g_ptr_array_add(graph->sorted, thread);
}

static struct waiting *mark_cycle(struct waiting *member)
{
    struct waiting *lowest = member;

    for (; !member->in_cycle; member = member->next) {
        member->in_cycle = true;
        lowest = member->look.tid < lowest->look.tid ? member : lowest;
    }
    return lowest;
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

static void restart_clocks(struct wait_graph *graph, uint64_t time)
{
    struct waiting *thread;

    FOR_EACH_ITEM(thread, graph->sorted) {
        thread->frozen_since = 0;
        thread->edge_since = time;
        thread->edge_looks = 1;
        thread->gpu_since = thread->gpu_since ? time : 0;
        thread->exiting_since = thread->exiting_since ? time : 0;
    }
}

bool wait_graph_update(struct wait_graph *graph, const struct process *process, const struct event *event)
{
    uint64_t last_time = graph->time;
    struct waiting *thread;

    graph->time = event->time;
    for (size_t i = 0; i < event->threads.count; i++) {
        if (event->threads.threads[i].wait == WAIT_STOPPED) {
            restart_clocks(graph, event->time);
            return false;
        }
    }
    graph->round++;
    g_ptr_array_set_size(graph->sorted, 0);
    for (size_t i = 0; i < event->threads.count; i++)
        track(graph, process, &event->threads.threads[i], last_time);
    FOR_EACH_VALUE(thread, graph->threads)
        if (thread->round != graph->round)
            REMOVE_CURRENT_VALUE(thread);
    FOR_EACH_ITEM(thread, graph->sorted)
        thread->next = thread->look.owner ? wait_graph_find(graph, thread->look.owner) : NULL;
    FOR_EACH_ITEM(thread, graph->sorted)
        find_root(thread);
    return true;
}

char *wait_describe_object(const struct thread_look *look)
{
    static const char *const nouns[WAIT_KIND_COUNT] = {
        [WAIT_FUTEX] = "the futex",
        [WAIT_CONDITION] = "the condition",
        [WAIT_MUTEX] = "the mutex",
        [WAIT_RWLOCK] = "the rwlock",
        [WAIT_STDIO] = "the stdio stream's lock",
        [WAIT_ONCE] = "the pthread_once",
        [WAIT_STATIC_GUARD] = "the static's guard",
    };
    const char *noun = nouns[look->wait] ?: "something";

    if (look->wait == WAIT_JOIN)
        return g_strdup_printf("thread %d to finish", look->owner);
    if (look->is_loader_lock)
        return g_strdup("the dynamic loader's lock");
    if (!look->lock_name)
        return g_strdup_printf("%s at %s", noun, words_for_address(look->address).text);
    /* A condition is waited on through a word inside it. */
    if (look->lock_offset && look->wait != WAIT_CONDITION)
        return g_strdup_printf("%s at %s+%" PRIu64, noun, look->lock_name, look->lock_offset);
    return g_strdup_printf("%s %s", noun, look->lock_name);
}

char *wait_describe(const struct thread_look *look)
{
    static const char *const states[WAIT_KIND_COUNT] = {
        [WAIT_NONE] = "is running",
        [WAIT_STOPPED] = "is stopped",
        [WAIT_SYSCALL] = "waits in a system call",
        [WAIT_SLEEP] = "sleeps",
        [WAIT_YIELD] = "spins on sched_yield",
    };

    if (states[look->wait])
        return g_strdup(states[look->wait]);
    g_autofree char *object = wait_describe_object(look);
    return g_strdup_printf("waits%s for %s", look->has_timeout ? ", with a timeout," : "", object);
}
