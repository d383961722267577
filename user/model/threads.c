#include "model/threads.h"

#include "api/spec.h"
#include "model/containers.h"

static void drop_activity(struct thread *thread)
{
    g_clear_pointer(&thread->calls, g_free);
    g_clear_pointer(&thread->fault, g_free);
    thread->is_creating = false;
}

static void free_thread(struct thread *thread)
{
    drop_activity(thread);
    g_free(thread);
}

void threads_init(struct threads *threads)
{
    threads->running = g_hash_table_new(NULL, NULL);
    threads->by_pthread = g_hash_table_new(NULL, NULL);
    threads->sites = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    threads->detached_by_default = false;
}

void threads_clear(struct threads *threads)
{
    struct thread *thread;

    if (!threads->running)
        return;
    FOR_EACH_VALUE(thread, threads->by_pthread)
        if (thread->finished)
            free_thread(thread);
    FOR_EACH_VALUE(thread, threads->running)
        free_thread(thread);
    g_clear_pointer(&threads->running, g_hash_table_destroy);
    g_clear_pointer(&threads->by_pthread, g_hash_table_destroy);
    g_clear_pointer(&threads->sites, g_hash_table_destroy);
}

struct thread *threads_find(const struct threads *threads, pid_t tid)
{
    return g_hash_table_lookup(threads->running, GINT_TO_POINTER(tid));
}

struct thread *threads_get(struct threads *threads, pid_t tid)
{
    struct thread *thread = threads_find(threads, tid);

    if (!thread) {
        thread = g_new0(struct thread, 1);
        thread->tid = tid;
        g_hash_table_insert(threads->running, GINT_TO_POINTER(tid), thread);
    }
    return thread;
}

static struct thread *by_pthread(const struct threads *threads, uint64_t pthread)
{
    return g_hash_table_lookup(threads->by_pthread, GSIZE_TO_POINTER(pthread));
}

/* Adds the thread's state to the counts, or with a `sign` of -1 takes it out. */
static void tally(struct threads *threads, const struct thread *thread, int sign)
{
    uint64_t joined = (uint64_t)sign * (thread->finished && thread->disposal == DISPOSAL_JOINED);
    uint64_t unjoined = (uint64_t)sign * thread_is_leaked(thread);

    threads->totals.joined += joined;
    threads->totals.unjoined += unjoined;
    threads->totals.detached += (uint64_t)sign * (thread->disposal == DISPOSAL_DETACHED);
    if (!thread->site)
        return;
    thread->site->running += (uint64_t)sign * !thread->finished;
    thread->site->joined += joined;
    thread->site->unjoined += unjoined;
}

static void note_trends(struct thread_site *site, uint64_t time)
{
    if (!site)
        return;
    trend_set(&site->running_trend, time, site->running);
    trend_set(&site->unjoined_trend, time, site->unjoined);
}

static void change(struct threads *threads, struct thread *thread, bool finished, enum disposal disposal,
                   uint64_t time)
{
    tally(threads, thread, -1);
    thread->finished = finished;
    thread->disposal = disposal;
    tally(threads, thread, 1);
    note_trends(thread->site, time);
}

/* Its pthread_t no longer names it. */
static void unlist(struct threads *threads, struct thread *thread)
{
    if (by_pthread(threads, thread->pthread) == thread)
        g_hash_table_remove(threads->by_pthread, GSIZE_TO_POINTER(thread->pthread));
    if (thread->finished)
        free_thread(thread);
}

static void dispose(struct threads *threads, struct thread *thread, enum disposal disposal, uint64_t time)
{
    change(threads, thread, thread->finished, disposal, time);
    unlist(threads, thread);
}

static struct thread *target_of_join(const struct threads *threads, const struct thread *joiner)
{
    struct thread *target = by_pthread(threads, joiner->joining);

    return target && target->disposal == DISPOSAL_JOINED && target->joiner == joiner->tid ? target : NULL;
}

/* The joiner has moved on. If its target still runs, the join was cancelled or refused. */
static void close_join(struct threads *threads, struct thread *joiner, bool failed, uint64_t time)
{
    struct thread *target = target_of_join(threads, joiner);

    joiner->joining = 0;
    if (target && (failed || !target->finished))
        change(threads, target, target->finished, DISPOSAL_OWED, time);
    else if (target)
        unlist(threads, target);
}

static void finish(struct threads *threads, struct thread *thread, uint64_t time)
{
    close_join(threads, thread, false, time);
    g_hash_table_remove(threads->running, GINT_TO_POINTER(thread->tid));
    drop_activity(thread);
    threads->totals.finished++;
    change(threads, thread, true, thread->disposal, time);
    if (by_pthread(threads, thread->pthread) != thread)
        free_thread(thread);
}

static struct thread_site *site_for(struct threads *threads, const struct stack *stack)
{
    struct thread_site *site = g_hash_table_lookup(threads->sites, stack);

    if (!site) {
        site = g_new0(struct thread_site, 1);
        site->stack = stack;
        g_hash_table_insert(threads->sites, (void *)stack, site);
    }
    return site;
}

static void start(struct threads *threads, const struct event *event)
{
    const struct thread_start_event *started = &event->thread_start;
    struct thread *former = threads_find(threads, started->child);

    if (former)
        finish(threads, former, event->time);
    /* A pthread_t comes back only once its thread has been reaped, whether we saw that or not. */
    if ((former = by_pthread(threads, started->pthread)))
        dispose(threads, former, former->disposal == DISPOSAL_OWED ? DISPOSAL_UNKNOWN : former->disposal,
                event->time);

    struct thread *creator = threads_get(threads, event->tid);
    struct thread *thread = threads_get(threads, started->child);
    thread->pthread = started->pthread;
    thread->tid_address = started->tid_address;
    thread->finished_before = threads->totals.finished;
    threads->totals.created++;
    if (!creator->is_creating || thread == creator) {
        threads->totals.unseen++;
        return;
    }
    creator->is_creating = false;
    creator->setting_up = creator->creates_with_attributes ? thread->pthread : 0;
    thread->created = creator->creating.deed;
    thread->routine = creator->creating.handle;
    thread->site = site_for(threads, thread->created.stack);
    thread->disposal = creator->creates_detached ? DISPOSAL_DETACHED : DISPOSAL_OWED;
    if (thread->disposal == DISPOSAL_OWED)
        g_hash_table_insert(threads->by_pthread, GSIZE_TO_POINTER(thread->pthread), thread);
    tally(threads, thread, 1);
    note_trends(thread->site, event->time);
}

static void apply_call(struct threads *threads, struct thread *caller, const struct event *event)
{
    const struct call_event *call = &event->call;
    enum call_action action = call_by_id(call->call)->action;
    struct thread *target;

    caller->is_creating = false;
    caller->setting_up = 0;
    if (action == CALL_CREATES_THREAD) {
        caller->is_creating = true;
        caller->creates_with_attributes = call->has_attributes;
        caller->creates_detached = call->has_attributes ? call->detached : threads->detached_by_default;
        caller->creating =
            (struct call_in_progress){{event->stack, event->time, event->tid}, .handle = call->handle};
    } else if (action == CALL_SETS_THREAD_DEFAULTS) {
        threads->detached_by_default = call->detached;
    } else if (action == CALL_DETACHES_THREAD && (target = by_pthread(threads, call->handle))) {
        dispose(threads, target, DISPOSAL_DETACHED, event->time);
    } else if (action == CALL_JOINS_THREAD) {
        close_join(threads, caller, false, event->time);
        caller->joining = call->handle;
        if ((target = by_pthread(threads, call->handle)) && target != caller) {
            target->joiner = caller->tid;
            change(threads, target, target->finished, DISPOSAL_JOINED, event->time);
        }
    }
}

void threads_apply(struct threads *threads, const struct event *event)
{
    struct thread *thread = threads_get(threads, event->tid);
    struct thread *other;

    if (event->type == EVENT_CALL) {
        apply_call(threads, thread, event);
    } else if (event->type == EVENT_THREAD_START) {
        start(threads, event);
    } else if (event->type == EVENT_THREAD_EXIT) {
        finish(threads, thread, event->time);
    } else if (event->type == EVENT_JOIN_FAILED) {
        if ((other = target_of_join(threads, thread)) &&
            (!event->join_futex || event->join_futex == other->tid_address))
            close_join(threads, thread, true, event->time);
    } else if (event->type == EVENT_THREAD_SETUP_FAILED &&
               (other = by_pthread(threads, thread->setting_up))) {
        dispose(threads, other, DISPOSAL_UNKNOWN, event->time);
    }
}

void threads_forget(struct threads *threads)
{
    g_autoptr(GList) listed = g_hash_table_get_values(threads->by_pthread);
    struct thread *thread;

    for (const GList *item = listed; item; item = item->next) {
        thread = item->data;
        dispose(threads, thread, thread->disposal == DISPOSAL_OWED ? DISPOSAL_UNKNOWN : thread->disposal, 0);
    }
    /* Its exit may have been lost too, so it no longer counts as running for its site. */
    FOR_EACH_VALUE(thread, threads->running) {
        drop_activity(thread);
        if (thread->site)
            thread->site->running--;
        note_trends(g_steal_pointer(&thread->site), 0);
    }
}
