#include "check/hang_reports.h"

#include "base/words.h"
#include "model/containers.h"
#include "stack/query.h"

#define LINKS_DRAWN 16
#define OTHER_STACKS 4
#define USER_EVENTS_SHOWN 3

static struct deed whereabouts(const struct finding *finding, const struct waiting *thread)
{
    return (struct deed){thread->look.stack, finding->first, thread->look.tid};
}

static void add_thread(struct finding *finding, const char *role, const struct waiting *thread)
{
    g_autofree char *state = wait_describe(&thread->look);

    finding_add_stack(finding, role, whereabouts(finding, thread), 0, "thread %d \"%s\" %s", thread->look.tid,
                      thread->look.name, state);
}

static void draw_link(struct finding *finding, const char *margin, const struct waiting *thread)
{
    g_autofree char *state = wait_describe(&thread->look);
    g_autofree char *where = place_describe(stack_blame(thread->look.stack, 0));
    const char *tail = thread->look.owner_gone                           ? ", whose owner has exited"
                       : !thread->next || thread->look.wait == WAIT_JOIN ? ""
                       : thread->look.wait == WAIT_ONCE || thread->look.wait == WAIT_STATIC_GUARD
                           ? ", which seems to be held by"
                           : ", held by";

    finding_add_detail(finding, "%sthread %d in %s %s%s", margin, thread->look.tid, where, state, tail);
}

/* Threads that queue behind the same root, each stack once. */
static void add_bystanders(struct finding *finding, const struct wait_graph *graph,
                           const struct waiting *first, const char *role)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) examples = g_ptr_array_new();
    const struct waiting *thread;

    for (thread = first; thread && g_hash_table_add(named, (void *)thread);)
        thread = thread->next;
    FOR_EACH_ITEM(thread, graph->sorted) {
        if (thread->root != first->root || g_hash_table_contains(named, thread) ||
            !wait_is_for_lock(thread->look.wait))
            continue;
        size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, thread->look.stack));
        g_hash_table_insert(counts, (void *)thread->look.stack, GSIZE_TO_POINTER(count + 1));
        if (!count)
            g_ptr_array_add(examples, (void *)thread);
    }
    FOR_EACH_ITEM(thread, examples) {
        size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, thread->look.stack));
        g_autofree char *object = wait_describe_object(&thread->look);
        g_autofree char *where = place_describe(stack_blame(thread->look.stack, 0));
        if (thread_index == OTHER_STACKS) {
            finding_add_detail(finding, "Threads at %u more places wait behind these.",
                               examples->len - OTHER_STACKS);
            break;
        }
        finding_add_detail(finding, "%zu more %s for %s, in %s.", count,
                           one_or_many(count, "thread waits", "threads wait"), object, where);
        if (thread->look.stack != first->look.stack)
            finding_add_stack(finding, role, whereabouts(finding, thread), 0, "%zu more %s", count,
                              one_or_many(count, "thread", "threads"));
    }
}

static void advise_on_deadlock(struct finding *finding, const struct waiting *first, bool has_join,
                               bool has_loader_lock)
{
    if (module_is_runtime(finding->module))
        finding_set_help(finding,
                         "the wait is inside %s. Try a newer version, or send its makers these stacks.",
                         finding->module->name);
    else if (first->look.owner_gone)
        finding_set_help(
            finding,
            "unlock it on every path out of the thread, cancellation included. After a fork, the child "
            "inherits locks without their threads: take them in pthread_atfork handlers.");
    else if (first->next == first)
        finding_set_help(
            finding, "do not come back to it while it is held: release it before the call that leads here.");
    else if (has_loader_lock)
        finding_set_help(
            finding,
            "do not hold a lock across dlopen, dlsym or unwinding, nor wait for a thread in a constructor.");
    else if (has_join)
        finding_set_help(finding, "release the lock before joining the thread that needs it.");
    else
        finding_set_help(
            finding,
            "take these locks in the same order everywhere, or take them together (std::scoped_lock).");
}

void report_deadlock(struct finding *finding, const struct wait_graph *graph, const struct waiting *first)
{
    g_autofree char *object = wait_describe_object(&first->look);
    const struct waiting *thread = first;
    bool has_join = false;
    bool has_loader_lock = false;

    finding->count = 0;
    do {
        bool is_last = !thread->next || thread->next == first;
        if (finding->count++ < LINKS_DRAWN || is_last)
            draw_link(finding, !first->next ? "" : thread == first ? ".-> " : "|   ", thread);
        add_thread(finding, "waiting", thread);
        has_join |= thread->look.wait == WAIT_JOIN;
        has_loader_lock |= thread->look.is_loader_lock;
        thread = thread->next;
    } while (thread && thread != first);

    if (first->next)
        finding_add_detail(finding, "'-- thread %d again", first->look.tid);
    if (!first->next)
        finding_say(finding, "thread %d waits for %s, whose owner has exited", first->look.tid, object);
    else if (finding->count == 1)
        finding_say(finding, "thread %d waits for %s, which it holds itself", first->look.tid, object);
    else
        finding_say(finding, "%u threads wait for each other%s", (unsigned)finding->count,
                    has_loader_lock ? ", through the dynamic loader's lock"
                    : has_join      ? ", through a join"
                                    : "");
    add_bystanders(finding, graph, first, "blocked");
    advise_on_deadlock(finding, first, has_join, has_loader_lock);
}

static int by_creation(const void *a, const void *b)
{
    return COMPARE((*(const struct handle *const *)a)->time, (*(const struct handle *const *)b)->time);
}

static bool add_open_user_events(struct finding *finding, const struct process *process)
{
    g_autoptr(GPtrArray) open = g_ptr_array_new();
    const struct handle *handle;

    FOR_EACH_VALUE(handle, process->handles.table)
        if (handle->is_open_user_event && handle->references)
            g_ptr_array_add(open, (void *)handle);
    g_ptr_array_sort(open, by_creation);
    for (guint i = 0; i < MIN(open->len, USER_EVENTS_SHOWN); i++) {
        handle = open->pdata[i];
        g_autofree char *where = place_describe(stack_blame(handle->site->stack, 0));
        finding_add_detail(finding, "The user event from %s has never been completed.", where);
        finding_add_stack(finding, "created", handle_creation(handle), 0, "the user event was created");
    }
    return open->len > 0;
}

static char *name_gpu_call(const struct waiting *thread)
{
    const struct stack *stack = thread->look.stack;

    if (thread->gpu_call)
        return g_strdup(thread->gpu_call);
    return g_strdup_printf("a call into %s", stack->frames[stack_gpu_entry(stack) - 1]->module->name);
}

static void say_what_is_stuck(struct finding *finding, const struct process *process,
                              const struct waiting *stuck, enum stuck_kind kind)
{
    g_autofree char *what = kind == STUCK_IN_GPU_CALL ? name_gpu_call(stuck)
                            : kind == STUCK_IN_EXIT   ? place_describe(stack_exit_handler(stuck->look.stack))
                                                      : wait_describe_object(&stuck->look);

    if (kind == STUCK_IN_GPU_CALL) {
        finding_say(finding, "thread %d is stuck in %s", stuck->look.tid, what);
        finding->module = stuck->gpu_caller->module;
        if (stuck->gpu_call)
            finding_set_text(finding, "call", stuck->gpu_call);
        if (add_open_user_events(finding, process))
            finding_set_help(finding, "complete the user event with clSetUserEventStatus before waiting for "
                                      "the commands behind it.");
        else
            finding_set_help(
                finding,
                "look for a kernel that never ends, or work that waits on something that never comes. "
                "If it is only slow, raise --hang-after.");
    } else if (kind == STUCK_IN_EXIT) {
        finding_say(finding, "the exit is stuck in %s", what);
        finding->module = stack_exit_handler(stuck->look.stack)->module;
        finding_set_help(
            finding,
            "do not wait in a destructor or exit handler for what may never end: stop the other side "
            "first, or shut down before main returns.");
    } else {
        finding_say(finding, "thread %d is stuck waiting for %s", stuck->look.tid, what);
        finding_set_help(finding, "%s",
                         stuck->next
                             ? "the holder must let go before it waits. If it waits for something that "
                               "the stuck thread has, take the two in one order."
                             : "find who holds it in `gputrace -p PID --snapshot`.");
    }
}

void report_hang(struct finding *finding, const struct process *process, const struct wait_graph *graph,
                 const struct waiting *stuck, enum stuck_kind kind)
{
    g_autoptr(GHashTable) drawn = g_hash_table_new(NULL, NULL);

    for (const struct waiting *thread = stuck;
         thread && g_hash_table_size(drawn) < LINKS_DRAWN && g_hash_table_add(drawn, (void *)thread);
         thread = thread->next) {
        if (stuck->next)
            draw_link(finding, thread == stuck ? "" : "'-> ", thread);
        add_thread(finding, thread == stuck ? "waiting" : "holding", thread);
    }
    if (stuck->root->in_cycle)
        finding_add_detail(
            finding,
            "These waits form a cycle, but one of them has a timeout or an owner that is only inferred.");
    say_what_is_stuck(finding, process, stuck, kind);
    if (kind != STUCK_IN_GPU_CALL && stuck->root != stuck && stuck->root->gpu_caller) {
        g_autofree char *call = name_gpu_call(stuck->root);
        finding_add_detail(finding, "Thread %d is inside %s.", stuck->root->look.tid, call);
        add_open_user_events(finding, process);
    }
    add_bystanders(finding, graph, stuck, "waiting");
}
