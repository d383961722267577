#include "export/report_page.h"

#include "export/documents.h"
#include "model/containers.h"

#define MAX_RUNNING_BYTES (32 << 20)

static int by_serial(const void *a, const void *b, UNUSED void *context)
{
    return COMPARE(GPOINTER_TO_SIZE(a), GPOINTER_TO_SIZE(b));
}

static int by_interest(const void *a, const void *b, void *members)
{
    return COMPARE(member_interest(g_hash_table_lookup(members, a)),
                   member_interest(g_hash_table_lookup(members, b)));
}

static void release_json(void *json)
{
    g_bytes_unref(json);
}

/* Reads the ring between processes, so they may end meanwhile. Returns how many had no room. */
static size_t add_running(GTree *reports, struct roster *roster, struct tracer *tracer)
{
    g_autoptr(GList) pids =
        g_list_sort_with_data(g_hash_table_get_keys(roster->members), by_interest, roster->members);
    size_t bytes = 0;

    for (GList *pid = pids; pid; pid = pid->next) {
        const struct member *member = g_hash_table_lookup(roster->members, pid->data);
        if (bytes >= MAX_RUNNING_BYTES)
            return g_list_length(pid);
        if (!member)
            continue;
        GBytes *json = document_of_process(member->dossier);
        bytes += g_bytes_get_size(json);
        g_tree_insert(reports, GSIZE_TO_POINTER(member->serial), json);
        tracer_read_ring(tracer);
    }
    return 0;
}

GString *report_page(struct roster *roster, struct tracer *tracer)
{
    g_autoptr(GTree) reports = g_tree_new_full(by_serial, NULL, NULL, release_json);
    g_autoptr(GPtrArray) in_order = g_ptr_array_new();

    size_t omitted = add_running(reports, roster, tracer);
    for (enum interest interest = 0; interest < INTEREST_COUNT; interest++) {
        for (const GList *item = roster->archive.reports[interest].head; item; item = item->next) {
            const struct kept_report *kept = item->data;
            g_tree_insert(reports, GSIZE_TO_POINTER(kept->serial), g_bytes_ref(kept->json));
        }
    }
    for (GTreeNode *node = g_tree_node_first(reports); node; node = g_tree_node_next(node))
        g_ptr_array_add(in_order, g_tree_node_value(node));
    return document_of_host(roster->analysis->host.name, in_order, omitted + roster->archive.reports_dropped);
}
