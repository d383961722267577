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

static const char *link_to_holder(const struct waiting *thread)
{
    if (thread->look.owner_gone)
        return ", whose owner has exited";
    if (!thread->next || thread->look.wait == WAIT_JOIN)
        return "";
    return wait_has_inferred_owner(thread->look.wait) ? ", which seems to be run by" : ", held by";
}

static void draw_link(struct finding *finding, const char *margin, const struct waiting *thread)
{
    g_autofree char *state = wait_describe(&thread->look);
    g_autofree char *where = wait_describe_site(thread->look.stack);

    finding_add_detail(finding, "%sthread %d in %s %s%s", margin, thread->look.tid, where, state,
                       link_to_holder(thread));
}

static bool has_stack(const struct finding *finding, const struct stack *stack)
{
    for (guint i = 0; i < finding->stacks->len; i++)
        if (g_array_index(finding->stacks, struct finding_stack, i).stack == stack)
            return true;
    return false;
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
        g_autofree char *where = wait_describe_site(thread->look.stack);
        if (thread_index == OTHER_STACKS) {
            finding_add_detail(finding, "Others wait behind this with %u more stacks.",
                               examples->len - OTHER_STACKS);
            break;
        }
        finding_add_detail(finding, "%zu more %s behind this, in %s.", count,
                           one_or_many(count, "thread waits", "threads wait"), where);
        if (!has_stack(finding, thread->look.stack))
            finding_add_stack(finding, role, whereabouts(finding, thread), 0, "%zu more %s", count,
                              one_or_many(count, "thread", "threads"));
    }
}

struct ingredients {
    bool join, lock, loader_lock;
};

static const char *deadlock_advice(const struct waiting *root, struct ingredients has)
{
    if (root->look.owner_gone)
        return "unlock it on every path out of the thread, cancellation included. After a fork, the child "
               "inherits locks without their threads: take them in pthread_atfork handlers.";
    if (wait_was_refused(&root->look))
        return "take these locks in one order, take none twice, and unlock each before its thread exits.";
    if (root->next == root)
        return wait_has_inferred_owner(root->look.wait)
                   ? "the initialiser must not use what it initialises, even through another function."
                   : "do not come back to it while it is held: release it before the call that leads here.";
    if (has.loader_lock)
        return "do not hold a lock across dlopen, dlsym or unwinding, nor wait for a thread in a "
               "constructor.";
    if (has.join)
        return has.lock ? "release the lock before joining the thread that needs it."
                        : "let one thread join the others, and none of them join it.";
    return "take these locks in the same order everywhere, or take them together (std::scoped_lock).";
}

static void say_what_is_deadlocked(struct finding *finding, const struct waiting *root,
                                   struct ingredients has)
{
    g_autofree char *object = wait_describe_object(&root->look);
    const char *through = has.loader_lock ? ", through the dynamic loader's lock"
                          : has.join      ? ", through a join"
                                          : "";

    if (wait_was_refused(&root->look))
        finding_say(finding,
                    "thread %d waits for good for %s: the wait would close a cycle, or the owner has exited",
                    root->look.tid, object);
    else if (!root->next)
        finding_say(finding, "thread %d waits for %s, whose owner has exited", root->look.tid, object);
    else if (root->next == root)
        finding_say(finding, "thread %d waits for %s, which it %s itself", root->look.tid, object,
                    wait_has_inferred_owner(root->look.wait) ? "is running" : "holds");
    else
        finding_say(finding, "%u threads wait for each other%s", (unsigned)finding->count, through);
    if (module_is_runtime(finding->module))
        finding_set_help(finding,
                         "the wait is inside %s. Try a newer version, or send its makers these stacks.",
                         finding->module->name);
    else
        finding_set_help(finding, "%s", deadlock_advice(root, has));
}

/* The link that the kernel refused is lost. The rest of its cycle is a chain of locks that ends here. */
static const struct waiting *start_of_longest_chain(const struct wait_graph *graph,
                                                    const struct waiting *root)
{
    const struct waiting *start = root;
    const struct waiting *thread;
    size_t longest = 0;

    FOR_EACH_ITEM(thread, graph->sorted) {
        const struct waiting *link = thread;
        size_t length = 0;
        for (; thread->root == root && link->next && link->look.wait == WAIT_MUTEX; link = link->next)
            length++;
        if (link == root && length > longest) {
            longest = length;
            start = thread;
        }
    }
    return start;
}

static void mention_twins(struct finding *finding, const struct wait_graph *graph, const struct waiting *root)
{
    uint64_t signature = wait_graph_signature(root);
    const struct waiting *thread;
    size_t twins = 0;

    FOR_EACH_ITEM(thread, graph->sorted)
        twins += thread != root && thread == thread->root && thread->in_deadlock &&
                 wait_graph_signature(thread) == signature;
    if (twins)
        finding_add_detail(finding, "%zu more %s the same stacks.", twins,
                           one_or_many(twins, "deadlock has", "deadlocks have"));
}

void report_deadlock(struct finding *finding, const struct wait_graph *graph, const struct waiting *root)
{
    const struct waiting *first = wait_was_refused(&root->look) ? start_of_longest_chain(graph, root) : root;
    const char *first_margin = root->in_cycle ? ".-> " : "";
    const char *margin = root->in_cycle ? "|   " : "'-> ";
    const struct waiting *thread = first;
    struct ingredients has = {0};

    finding->count = 0;
    do {
        if (finding->count++ < LINKS_DRAWN || !thread->next || thread->next == first)
            draw_link(finding, thread == first ? first_margin : margin, thread);
        else if (finding->count == LINKS_DRAWN + 1)
            finding_add_detail(finding, "%s...", margin);
        add_thread(finding, "waiting", thread);
        has.join |= thread->look.wait == WAIT_JOIN;
        has.lock |= wait_is_for_lock(thread->look.wait);
        has.loader_lock |= thread->look.is_loader_lock;
        thread = thread->next;
    } while (thread && thread != first);

    if (root->in_cycle)
        finding_add_detail(finding, "'-- thread %d again", first->look.tid);
    say_what_is_deadlocked(finding, root, has);
    mention_twins(finding, graph, root);
    add_bystanders(finding, graph, first, "blocked");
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
        g_autofree char *where = wait_describe_site(handle->site->stack);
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

static void say_stuck_in_gpu_call(struct finding *finding, const struct process *process,
                                  const struct waiting *stuck)
{
    g_autofree char *call = name_gpu_call(stuck);

    finding_say(finding, "thread %d is stuck in %s", stuck->look.tid, call);
    finding->module = stuck->gpu_caller->module;
    if (stuck->gpu_call)
        finding_set_text(finding, "call", stuck->gpu_call);
    if (add_open_user_events(finding, process))
        finding_set_help(finding, "complete the user event with clSetUserEventStatus before waiting for "
                                  "the commands behind it.");
    else
        finding_set_help(finding, "look for a kernel that never ends, or work that waits on something that "
                                  "never comes. If it is only slow, raise --hang-after.");
}

/* A handler that ends in a tail jump has left the stack, but its probe has seen whose it is. */
static void say_stuck_in_exit(struct finding *finding, const struct process *process,
                              const struct waiting *stuck)
{
    const struct place *handler = stack_exit_handler(stuck->look.stack);
    const struct module *module = handler ? handler->module : process->image->teardown.running;
    g_autofree char *name = handler ? wait_describe_function(handler) : NULL;

    if (name)
        finding_say(finding, "the exit is stuck in %s", name);
    else
        finding_say(finding, "the exit is stuck in a destructor or exit handler%s%s", module ? " of " : "",
                    module ? module->name : "");
    finding->module = module ?: finding->module;
    finding_set_help(finding, "do not wait in a destructor or exit handler for what may never end: stop the "
                              "other side first, or shut down before main returns.");
}

static const char *lock_advice(const struct waiting *stuck)
{
    if (stuck->root->in_cycle)
        return "take these in the same order everywhere, and let go of one before trying for another again.";
    if (stuck->next && wait_has_inferred_owner(stuck->look.wait))
        return "an initialiser must not wait for what may never come, nor for a thread that needs its "
               "result.";
    if (stuck->next)
        return "the holder must let go before it waits. If it waits for something that the stuck thread "
               "has, take the two in one order.";
    if (stuck->look.owner_gone)
        return "the lock was held at the fork. Release it in the child, in a pthread_atfork handler.";
    if (stuck->look.wait == WAIT_RWLOCK)
        return "a rwlock does not record its readers. Look for one, this thread included, in "
               "`gputrace -p PID --snapshot`.";
    return "the lock names no holder. Look for it in `gputrace -p PID --snapshot`; after a fork, it may "
           "have stayed in the parent.";
}

static void say_stuck_on_lock(struct finding *finding, const struct waiting *stuck)
{
    g_autofree char *object = wait_describe_object(&stuck->look);

    finding_say(finding, "thread %d is stuck waiting for %s", stuck->look.tid, object);
    finding_set_help(finding, "%s", lock_advice(stuck));
}

void report_hang(struct finding *finding, const struct process *process, const struct wait_graph *graph,
                 const struct waiting *stuck, enum stuck_kind kind)
{
    g_autoptr(GHashTable) drawn = g_hash_table_new(NULL, NULL);
    const struct waiting *thread = stuck;

    do {
        g_hash_table_add(drawn, (void *)thread);
        if (stuck->next)
            draw_link(finding, thread == stuck ? "" : "'-> ", thread);
        add_thread(finding, thread == stuck ? "waiting" : "holding", thread);
        thread = thread->next;
    } while (thread && g_hash_table_size(drawn) < LINKS_DRAWN && !g_hash_table_contains(drawn, thread));
    if (thread && g_hash_table_contains(drawn, thread))
        finding_add_detail(
            finding, "'-> thread %d again: a cycle, but a wait in it has a timeout or an inferred owner",
            thread->look.tid);
    else if (thread)
        finding_add_detail(finding, "'-> thread %d, and so on", thread->look.tid);
    if (kind == STUCK_IN_GPU_CALL)
        say_stuck_in_gpu_call(finding, process, stuck);
    else if (kind == STUCK_IN_EXIT)
        say_stuck_in_exit(finding, process, stuck);
    else
        say_stuck_on_lock(finding, stuck);
    if (kind != STUCK_IN_GPU_CALL && stuck->root->gpu_caller) {
        g_autofree char *call = name_gpu_call(stuck->root);
        finding_add_detail(finding, "Thread %d is inside %s.", stuck->root->look.tid, call);
        add_open_user_events(finding, process);
    }
    add_bystanders(finding, graph, stuck, "waiting");
}
