#include "export/metrics.h"

#include <inttypes.h>

#include "model/containers.h"

/* The processes that get onto a page. Each is there whole or not at all. */
struct selection {
    GPtrArray *chosen, *owned;
    size_t room, left_out;
};

static void offer(struct selection *selection, struct series *series)
{
    if (series->count > selection->room) {
        selection->left_out += series->count;
        return;
    }
    selection->room -= series->count;
    g_ptr_array_add(selection->chosen, series);
}

static int by_serial(const void *a, const void *b)
{
    return COMPARE(((const struct member *)a)->serial, ((const struct member *)b)->serial);
}

/* Older processes come first, so that newcomers do not break their series. */
static void select_series(struct selection *selection, struct roster *roster)
{
    g_autoptr(GList) members = g_list_sort(g_hash_table_get_values(roster->members), by_serial);

    for (const GList *item = members; item; item = item->next)
        roster_enter_incidents(roster, item->data);
    for (enum interest interest = 0; interest < INTEREST_COUNT; interest++) {
        for (const GList *item = members; item; item = item->next) {
            const struct member *member = item->data;
            if (member_interest(member) != interest)
                continue;
            struct series *series = series_of_process(member->dossier, &member->standing);
            g_ptr_array_add(selection->owned, series);
            offer(selection, series);
        }
        for (const GList *item = roster->archive.lingering[interest].tail; item; item = item->prev)
            offer(selection, ((const struct lingering *)item->data)->series);
    }
}

static void add_heading(GString *page, struct family family)
{
    g_string_append_printf(page, "# HELP %s %s\n# TYPE %s %s\n", family.name, family.help, family.name,
                           family.type);
}

static void add_single(GString *page, struct family family, uint64_t value)
{
    add_heading(page, family);
    g_string_append_printf(page, "%s %" PRIu64 "\n", family.name, value);
}

/* Every series is there from the start, or increase() would miss the first crash. */
static void add_findings_total(GString *page, const struct roster *roster)
{
    add_heading(page, (struct family){"gputrace_findings_total", "counter",
                                      "Findings in all processes, each counted once."});
    for (enum finding_kind kind = 0; kind < FINDING_KIND_COUNT; kind++)
        for (enum severity severity = 0; severity < SEVERITY_COUNT; severity++)
            g_string_append_printf(page, "gputrace_findings_total{kind=\"%s\",severity=\"%s\"} %" PRIu64 "\n",
                                   finding_kind_name(kind), severity_name(severity),
                                   roster->findings_total[kind][severity]);
}

static uint64_t count_lost_events(const struct roster *roster)
{
    const struct member *member;
    uint64_t lost = roster->lost_by_ended;

    FOR_EACH_VALUE(member, roster->members)
        lost += member->dossier->process->coverage.lost_events;
    return lost;
}

static void add_own_state(GString *page, const struct roster *roster, size_t left_out)
{
    add_heading(page, (struct family){"gputrace_build_info", "gauge", "The version of gputrace. Always 1."});
    g_string_append(page, "gputrace_build_info{version=\"" GPUTRACE_VERSION "\"} 1\n");
    add_single(page, (struct family){"gputrace_traced_processes", "gauge", "Running processes being traced."},
               g_hash_table_size(roster->members));
    add_single(page, (struct family){"gputrace_lost_events_total", "counter", "Events that were never read."},
               count_lost_events(roster));
    add_single(
        page,
        (struct family){"gputrace_series_omitted", "gauge", "Series that --max-series keeps off this page."},
        left_out);
    add_single(page,
               (struct family){"gputrace_series_overflow_total", "counter",
                               "Series kept off a page or dropped early because of --max-series."},
               roster->series_left_out + roster->archive.series_dropped);
    add_single(page,
               (struct family){"gputrace_stack_table_full", "gauge",
                               "1 if there is no room for new stacks. A restart empties the table."},
               catalog_is_full(roster->analysis->catalog));
    add_heading(page, (struct family){"gputrace_write_failures_total", "counter",
                                      "Log lines and report files that could not be written."});
    g_string_append_printf(page,
                           "gputrace_write_failures_total{output=\"log\"} %" PRIu64 "\n"
                           "gputrace_write_failures_total{output=\"report_dir\"} %" PRIu64 "\n",
                           spool_losses(roster->log), spool_losses(roster->files));
}

GString *metrics_page(struct roster *roster)
{
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    g_autoptr(GPtrArray) owned = g_ptr_array_new_with_free_func(g_free);
    struct selection selection = {chosen, owned, roster->settings.max_series, 0};
    GString *page = g_string_new(NULL);
    const struct series *series;

    select_series(&selection, roster);
    roster->series_left_out += selection.left_out;
    add_own_state(page, roster, selection.left_out);
    add_findings_total(page, roster);
    for (enum family_id id = 0; id < FAMILY_COUNT; id++) {
        add_heading(page, series_families[id]);
        FOR_EACH_ITEM(series, chosen)
            g_string_append_len(page, series->text + series->starts[id],
                                (gssize)(series->starts[id + 1] - series->starts[id]));
    }
    return page;
}
