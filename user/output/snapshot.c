#include "output/snapshot.h"

#include <inttypes.h>

#include "base/words.h"
#include "check/wait_words.h"
#include "model/containers.h"
#include "output/report.h"
#include "stack/query.h"

#define THREADS_NAMED 4

struct snapshot {
    GHashTable *groups; /* from a PID to its JSON array */
};

static json_object *new_group(const struct thread_look *look, const char *state)
{
    json_object *group = json_object_new_object();

    json_set_text(group, "state", state);
    if (look->owner && look->wait != WAIT_JOIN)
        json_set_number(group, "holder", look->owner);
    if (look->owner_gone)
        json_set(group, "holder_has_exited", json_object_new_boolean(true));
    if (stack_gpu_call(look->stack))
        json_set_text(group, "call", stack_gpu_call(look->stack));
    json_set(group, "threads", json_object_new_array());
    report_add_frames(group, look->stack);
    return group;
}

/* A pool's threads wait on different words of one condition, or each on its own. */
static char *describe_state(const struct thread_look *look)
{
    if (look->lock_name || (look->wait != WAIT_CONDITION && look->wait != WAIT_FUTEX))
        return wait_describe(look);
    return g_strdup(look->wait == WAIT_FUTEX ? "waits on a futex" : "waits on a condition");
}

/* Brings threads with one stack together. The stacks keep the order of their first threads. */
static int by_stack(const void *a, const void *b, void *ranks)
{
    const struct thread_look *left = a;
    const struct thread_look *right = b;

    return COMPARE(GPOINTER_TO_SIZE(g_hash_table_lookup(ranks, left->stack)),
                   GPOINTER_TO_SIZE(g_hash_table_lookup(ranks, right->stack)));
}

static json_object *group_threads(const struct threads_event *seen)
{
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) ranks = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) looks = g_array_new(false, false, sizeof(struct thread_look));
    json_object *groups = json_object_new_array();

    for (size_t i = seen->count; i-- > 0;)
        g_hash_table_insert(ranks, (void *)seen->threads[i].stack, GSIZE_TO_POINTER(i));
    g_array_append_vals(looks, seen->threads, (guint)seen->count);
    g_array_sort_with_data(looks, by_stack, ranks);
    for (guint i = 0; i < looks->len; i++) {
        const struct thread_look *look = &g_array_index(looks, struct thread_look, i);
        g_autofree char *state = describe_state(look);
        char *key = g_strdup_printf("%p %d %s", (const void *)look->stack, look->owner, state);
        json_object *group = g_hash_table_lookup(by_key, key) ?: json_append(groups, new_group(look, state));
        g_hash_table_insert(by_key, key, group);
        json_object *thread = json_append(json_get(group, "threads"), json_object_new_object());
        json_set_number(thread, "tid", look->tid);
        json_set_text(thread, "name", look->name);
    }
    return groups;
}

static void keep_look(void *context, const struct event *event)
{
    const struct snapshot *snapshot = context;

    if (event->type == EVENT_THREADS)
        g_hash_table_insert(snapshot->groups, GINT_TO_POINTER(event->pid), group_threads(&event->threads));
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

static void add_threads(struct text *text, json_object *threads)
{
    size_t count = json_count(threads);
    json_object *thread;

    if (count > 1)
        text_add(text, INK_STRONG, "  each of %zu threads (", count);
    else
        text_add(text, INK_STRONG, "  thread ");
    FOR_EACH_JSON(thread, threads)
        if (thread_index < THREADS_NAMED)
            text_add(text, INK_STRONG, "%s%" PRId64 " \"%s\"", thread_index ? ", " : "",
                     json_get_number(thread, "tid"), json_get_text(thread, "name"));
    if (count > 1)
        text_add(text, INK_STRONG, "%s)", count > THREADS_NAMED ? ", ..." : "");
}

static void add_heading(struct text *text, json_object *group)
{
    add_threads(text, json_get(group, "threads"));
    text_add(text, INK_STRONG, " %s", json_get_text(group, "state"));
    if (json_get(group, "holder"))
        text_add(text, INK_STRONG, ", held by thread %" PRId64, json_get_number(group, "holder"));
    if (json_get_flag(group, "holder_has_exited"))
        text_add(text, INK_STRONG, ", whose owner has exited");
    if (json_get(group, "call"))
        text_add(text, INK_STRONG, ", inside %s", json_get_text(group, "call"));
}

static bool have_one_stack(json_object *group, json_object *other)
{
    return other && json_object_equal(json_get(group, "frames"), json_get(other, "frames"));
}

void snapshot_add_text(struct text *text, json_object *process)
{
    json_object *groups = json_get(process, "snapshot");
    json_object *group;

    if (!groups)
        return;
    text_add(text, INK_NOTE, "snapshot");
    text_add(text, INK_STRONG, " of %s (pid %" PRId64 "):", json_get_text(process, "name"),
             json_get_number(process, "pid"));
    text_end_line(text);
    FOR_EACH_JSON(group, groups) {
        bool shares_stack = have_one_stack(group, json_object_array_get_idx(groups, group_index + 1));
        add_heading(text, group);
        text_add(text, INK_STRONG, "%s", shares_stack ? ", and" : ":");
        text_end_line(text);
        if (!shares_stack)
            text_add_frames(text, group);
    }
    text_end_line(text);
}
