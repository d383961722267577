/* The text of a merged report: who failed first, each finding with its ranks, and what was missed. */
#include "merge/job_text.h"

#include <inttypes.h>
#include <string.h>

#include "base/words.h"
#include "merge/job.h"
#include "merge/roster.h"
#include "model/containers.h"

#define FAILURES_SHOWN 5
#define FINDINGS_OF_A_KIND 20
#define NOTES_SHOWN 6
#define GAPS_SHOWN 6

struct held_finding {
    json_object *finding, *process;
};

struct tally {
    size_t errors, warnings, notes, suppressed;
};

static void add_who(struct text *text, enum ink ink, json_object *process)
{
    const char *rank = json_get_text(json_get(process, "labels"), "rank");

    if (*rank)
        text_add(text, ink, "rank %s, ", rank);
    text_add(text, ink, "%s (pid %" PRId64 ") on %s", json_get_text(process, "name"),
             json_get_number(process, "pid"), json_get_text(process, "host"));
}

static void add_fate(struct text *text, enum ink ink, json_object *process)
{
    json_object *end = json_get(process, "end");
    const char *kind = json_get_text(process, "failed_with");

    if (*kind && strcmp(kind, "crash") != 0)
        text_add(text, ink, "had the error %s", kind);
    else if (json_get(end, "signal"))
        text_add(text, ink, "died of %s", json_get_text(end, "signal"));
    else
        text_add(text, ink, "exited with %" PRId64, json_get_number(end, "exit_code"));
}

static struct words time_since(json_object *first, json_object *process)
{
    g_autoptr(GDateTime) from = g_date_time_new_from_iso8601(json_get_text(first, "failed_at"), NULL);
    g_autoptr(GDateTime) to = g_date_time_new_from_iso8601(json_get_text(process, "failed_at"), NULL);
    GTimeSpan span = from && to ? g_date_time_difference(to, from) : 0;

    /* The times are in milliseconds, and come back through a double. */
    uint64_t ms = (uint64_t)(MAX(span, 0) + G_TIME_SPAN_MILLISECOND / 2) / G_TIME_SPAN_MILLISECOND;
    return ms ? words_for_duration(ms * NS_PER_MS) : (struct words){"under 1 ms"};
}

static void add_failures(struct text *text, json_object *report)
{
    uint64_t failed = (uint64_t)json_get_number(json_get(json_get(report, "job"), "failed"), "processes");
    json_object *first = NULL;
    json_object *process;
    size_t shown = 0;

    FOR_EACH_JSON(process, json_get(report, "processes")) {
        if (!json_get(process, "failed_at") || shown == FAILURES_SHOWN)
            break;
        enum ink ink = shown++ ? INK_PLAIN : INK_STRONG;
        if (first)
            text_add(text, INK_PLAIN, "  %s later: ", time_since(first, process).text);
        else
            text_add(text, INK_ERROR, "first failure: ");
        add_who(text, ink, process);
        text_add(text, ink, " ");
        add_fate(text, ink, process);
        if (!first)
            text_add(text, INK_PLAIN, " (%s)", json_get_text(first = process, "failed_at"));
        text_end_line(text);
    }
    if (failed > shown) {
        text_add(text, INK_FAINT, "  ... and %" PRIu64 " more, which --json lists", failed - shown);
        text_end_line(text);
    }
    if (shown)
        text_end_line(text);
}

static int by_gravity(const void *a, const void *b)
{
    return compare_findings(((const struct held_finding *)a)->finding,
                            ((const struct held_finding *)b)->finding);
}

static void add_fault(struct text *text, const struct held_finding *held)
{
    json_object *seen_in = json_get(held->finding, "seen_in");
    g_autofree char *everyone = roster_describe(seen_in);

    text_add(text, INK_FAINT, "gputrace: in ");
    if (json_get_number(seen_in, "processes") > 1)
        text_add(text, INK_FAINT, "%s; shown for ", everyone);
    add_who(text, INK_FAINT, held->process);
    text_add(text, INK_FAINT, ":");
    text_end_line(text);
    text_add_finding(text, held->finding);
}

static void add_note(struct text *text, json_object *note)
{
    g_autofree char *everyone = roster_describe(json_get(note, "seen_in"));

    text_add_headline(text, note);
    text_add(text, INK_FAINT, " [%s]", everyone);
    text_end_line(text);
}

static GArray *gather_findings(json_object *report, struct tally *tally)
{
    GArray *findings = g_array_new(false, false, sizeof(struct held_finding));
    struct held_finding held;
    json_object *process;
    json_object *finding;

    FOR_EACH_JSON(process, json_get(report, "processes")) {
        tally->suppressed += json_count(json_get(process, "suppressed"));
        FOR_EACH_JSON(finding, json_get(process, "findings")) {
            held = (struct held_finding){finding, process};
            g_array_append_val(findings, held);
        }
    }
    g_array_sort(findings, by_gravity);
    return findings;
}

static bool has_room_for_kind(GHashTable *printed, json_object *finding)
{
    const char *kind = json_get_text(finding, "kind");
    size_t of_kind = GPOINTER_TO_SIZE(g_hash_table_lookup(printed, kind)) + 1;

    g_hash_table_insert(printed, (void *)kind, GSIZE_TO_POINTER(of_kind));
    return of_kind <= FINDINGS_OF_A_KIND;
}

static void add_findings(struct text *text, json_object *report, struct tally *tally)
{
    g_autoptr(GArray) findings = gather_findings(report, tally);
    g_autoptr(GHashTable) printed = g_hash_table_new(g_str_hash, g_str_equal);
    size_t left_out = 0;

    for (guint i = 0; i < findings->len; i++) {
        const struct held_finding *held = &g_array_index(findings, struct held_finding, i);
        const char *severity = json_get_text(held->finding, "severity");
        bool is_note = !strcmp(severity, "note");
        ++*(is_note ? &tally->notes : !strcmp(severity, "error") ? &tally->errors : &tally->warnings);
        if (is_note && tally->notes <= NOTES_SHOWN)
            add_note(text, held->finding);
        else if (!is_note && has_room_for_kind(printed, held->finding))
            add_fault(text, held);
        else
            left_out++;
    }
    if (!left_out)
        return;
    text_add(text, INK_FAINT, "... and %zu more %s, which --json lists", left_out,
             one_or_many(left_out, "finding", "findings"));
    text_end_line(text);
}

static void add_gaps(struct text *text, json_object *report)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    json_object *process;
    json_object *gap;

    FOR_EACH_JSON(process, json_get(report, "processes")) {
        FOR_EACH_JSON(gap, json_get(json_get(process, "coverage"), "gaps")) {
            if (!g_hash_table_add(seen, (void *)json_as_text(gap)) || g_hash_table_size(seen) > GAPS_SHOWN)
                continue;
            text_add(text, INK_WARNING, "gap:");
            text_add(text, INK_PLAIN, " %s", json_as_text(gap));
            text_add(text, INK_FAINT, " [as in %s]", json_get_text(process, "input"));
            text_end_line(text);
        }
    }
    if (g_hash_table_size(seen) <= GAPS_SHOWN)
        return;
    text_add(text, INK_FAINT, "... and more gaps, which --json lists");
    text_end_line(text);
}

static void add_count(struct text *text, uint64_t count, const char *one, const char *many)
{
    text_add(text, INK_STRONG, "%" PRIu64 " %s", count, one_or_many(count, one, many));
}

static void add_what_was_missed(struct text *text, json_object *job)
{
    uint64_t omitted = (uint64_t)json_get_number(job, "omitted_findings");
    size_t unread = json_count(json_get(job, "unread"));
    g_autofree char *incomplete = roster_describe(json_get(job, "incomplete"));

    if (json_get_number(json_get(job, "incomplete"), "processes"))
        text_add(text, INK_PLAIN, " Coverage is incomplete in %s.", incomplete);
    else if (!unread)
        text_add(text, INK_PLAIN, " All were traced from their start, no events lost.");
    if (unread)
        text_add(text, INK_WARNING, " %zu %s could not be read.", unread,
                 one_or_many(unread, "file", "files"));
    if (omitted)
        text_add(text, INK_WARNING, " %" PRIu64 " more %s no room; merge fewer files.", omitted,
                 one_or_many(omitted, "finding had", "findings had"));
}

static void add_summary(struct text *text, json_object *job, const struct tally *tally)
{
    json_object *all = json_get(job, "all");
    size_t ranks = json_count(json_get(all, "ranks"));
    uint64_t failed = (uint64_t)json_get_number(json_get(job, "failed"), "processes");

    text_add(text, INK_STRONG, "gputrace: ");
    if (ranks)
        add_count(text, ranks, "rank", "ranks");
    else
        add_count(text, (uint64_t)json_get_number(all, "processes"), "process", "processes");
    text_add(text, INK_STRONG, " on ");
    add_count(text, json_count(json_get(all, "hosts")), "host: ", "hosts: ");
    add_count(text, tally->errors, "error, ", "errors, ");
    add_count(text, tally->warnings, "warning", "warnings");
    if (tally->notes)
        text_add(text, INK_STRONG, ", %zu %s", tally->notes, one_or_many(tally->notes, "note", "notes"));
    if (tally->suppressed)
        text_add(text, INK_STRONG, ", %zu suppressed", tally->suppressed);
    if (failed)
        text_add(text, INK_STRONG, "; %" PRIu64 " %s failed", failed,
                 one_or_many(failed, "process", "processes"));
    text_add(text, INK_PLAIN, ".");
    add_what_was_missed(text, job);
    text_end_line(text);
}

void text_add_job(struct text *text, json_object *report)
{
    struct tally tally = {0};

    add_failures(text, report);
    add_findings(text, report, &tally);
    add_gaps(text, report);
    add_summary(text, json_get(report, "job"), &tally);
}
