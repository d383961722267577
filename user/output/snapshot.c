#include "output/snapshot.h"

#include <inttypes.h>

#include "base/words.h"
#include "check/wait_graph.h"
#include "model/containers.h"
#include "output/report.h"
#include "stack/query.h"

#define THREADS_NAMED 6

struct snapshot {
    GHashTable *groups; /* from a PID to its JSON array */
};

static json_object *new_group(const struct thread_look *look, const char *state)
{
    json_object *group = json_object_new_object();

    json_set_text(group, "state", state);
    if (look->owner && look->wait != WAIT_JOIN)
        json_set_number(group, "holder", look->owner);
    if (stack_gpu_call(look->stack))
        json_set_text(group, "call", stack_gpu_call(look->stack));
    json_set(group, "threads", json_object_new_array());
    report_add_frames(group, look->stack);
    return group;
}

static void keep_look(void *context, const struct event *event)
{
    if (event->type != EVENT_THREADS)
        return;
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    json_object *groups = json_object_new_array();
    for (const struct thread_look *look = event->threads.threads;
         look < event->threads.threads + event->threads.count; look++) {
        /* A pool's threads wait on different words of one condition, or each on its own. */
        bool is_idle = look->wait == WAIT_CONDITION || look->wait == WAIT_FUTEX;
        g_autofree char *state =
            is_idle && !look->lock_name
                ? g_strdup(look->wait == WAIT_FUTEX ? "waits on a futex" : "waits on a condition")
                : wait_describe(look);
        char *key = g_strdup_printf("%p %d %s", (const void *)look->stack, look->owner, state);
        json_object *group = g_hash_table_lookup(by_key, key) ?: json_append(groups, new_group(look, state));
        g_hash_table_insert(by_key, key, group);
        json_object *thread = json_append(json_get(group, "threads"), json_object_new_object());
        json_set_number(thread, "tid", look->tid);
        json_set_text(thread, "name", look->name);
    }
    g_hash_table_insert(((struct snapshot *)context)->groups, GINT_TO_POINTER(event->pid), groups);
}

struct snapshot *snapshot_new(struct analysis *analysis)
{
    struct snapshot *snapshot = g_new(struct snapshot, 1);

    snapshot->groups = g_hash_table_new_full(NULL, NULL, NULL, json_release);
    analysis_listen(analysis, (struct listener){snapshot, .event = keep_look});
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (snapshot)
        g_hash_table_destroy(snapshot->groups);
    g_free(snapshot);
}

void snapshot_add_to_report(const struct snapshot *snapshot, json_object *report)
{
    json_object *process;

    FOR_EACH_JSON(process, json_get(report, "processes")) {
        json_object *groups =
            g_hash_table_lookup(snapshot->groups, GINT_TO_POINTER(json_get_number(process, "pid")));
        if (groups)
            json_set(process, "snapshot", json_object_get(groups));
    }
}

static void add_group(struct text *text, json_object *group)
{
    json_object *threads = json_get(group, "threads");
    json_object *thread;

    if (json_count(threads) == 1)
        text_add(text, INK_STRONG, "  thread");
    else
        text_add(text, INK_STRONG, "  each of %zu threads,", json_count(threads));
    FOR_EACH_JSON(thread, threads)
        if (thread_index < THREADS_NAMED)
            text_add(text, INK_STRONG, " %" PRId64 " \"%s\"%s", json_get_number(thread, "tid"),
                     json_get_text(thread, "name"), json_count(threads) == 1 ? "" : ",");
    text_add(text, INK_STRONG, "%s %s", json_count(threads) > THREADS_NAMED ? " ...," : "",
             json_get_text(group, "state"));
    if (json_get(group, "holder"))
        text_add(text, INK_STRONG, ", held by thread %" PRId64, json_get_number(group, "holder"));
    if (json_get(group, "call"))
        text_add(text, INK_STRONG, ", inside %s", json_get_text(group, "call"));
    text_add(text, INK_STRONG, ":");
    text_end_line(text);
    text_add_frames(text, group);
}

void snapshot_add_text(struct text *text, json_object *process)
{
    json_object *group;

    if (!json_get(process, "snapshot"))
        return;
    text_add(text, INK_NOTE, "snapshot");
    text_add(text, INK_STRONG, " of %s (pid %" PRId64 "):", json_get_text(process, "name"),
             json_get_number(process, "pid"));
    text_end_line(text);
    FOR_EACH_JSON(group, json_get(process, "snapshot"))
        add_group(text, group);
    text_end_line(text);
}
