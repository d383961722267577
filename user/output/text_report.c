/* The text report: for each process its findings, its notes in a few lines, and what was covered. */
#include <inttypes.h>
#include <string.h>

#include "base/words.h"
#include "model/containers.h"
#include "output/memory.h"
#include "output/snapshot.h"
#include "output/text.h"

#define FINDINGS_OF_A_KIND 20
#define NOTES_SHOWN 6
#define PROCESSES_WITHOUT_FAULTS 8

static size_t count_severity(json_object *process, const char *severity)
{
    json_object *finding;
    size_t count = 0;

    FOR_EACH_JSON(finding, json_get(process, "findings"))
        count += !strcmp(json_get_text(finding, "severity"), severity);
    return count;
}

static int by_weight(const void *a, const void *b)
{
    json_object *left = *(json_object *const *)a;
    json_object *right = *(json_object *const *)b;

    return COMPARE(json_get_number(right, "bytes"), json_get_number(left, "bytes"))
               ?: COMPARE(json_get_number(right, "count"), json_get_number(left, "count"));
}

static GPtrArray *heaviest_first(json_object *process, const char *severity)
{
    GPtrArray *findings = g_ptr_array_new();
    json_object *finding;

    FOR_EACH_JSON(finding, json_get(process, "findings"))
        if (!strcmp(json_get_text(finding, "severity"), severity))
            g_ptr_array_add(findings, finding);
    if (strcmp(severity, "error") != 0)
        g_ptr_array_sort(findings, by_weight);
    return findings;
}

static void add_faults(struct text *text, json_object *process, const char *severity, GHashTable *shown)
{
    g_autoptr(GPtrArray) findings = heaviest_first(process, severity);
    g_autoptr(GHashTable) printed = g_hash_table_new(g_str_hash, g_str_equal);
    json_object *finding;
    size_t left_out = 0;

    FOR_EACH_ITEM(finding, findings) {
        const char *kind = json_get_text(finding, "kind");
        size_t of_kind = GPOINTER_TO_SIZE(g_hash_table_lookup(printed, kind)) + 1;
        g_hash_table_insert(printed, (void *)kind, GSIZE_TO_POINTER(of_kind));
        g_autofree char *key = text_finding_key(json_get_number(process, "pid"), finding);
        if (of_kind > FINDINGS_OF_A_KIND) {
            left_out++;
        } else if (shown && g_hash_table_contains(shown, key)) {
            text_add_headline(text, finding);
            text_add(text, INK_FAINT, " (its stacks are above)");
            text_end_line(text);
            text_end_line(text);
        } else {
            text_add_finding(text, finding);
        }
    }
    if (!left_out)
        return;
    text_add(text, INK_STRONG, "... and %zu more %s%s of the same kinds, which --json lists", left_out,
             severity, left_out == 1 ? "" : "s");
    text_end_line(text);
}

/* The first frame in the module that is at fault. */
static void add_place(struct text *text, json_object *finding)
{
    json_object *stacks = json_get(finding, "stacks");
    json_object *frames =
        json_count(stacks) ? json_get(json_object_array_get_idx(stacks, 0), "frames") : NULL;
    json_object *frame;

    FOR_EACH_JSON(frame, frames) {
        const char *file = json_get_text(frame, "file");
        if (strcmp(json_get_text(frame, "module"), json_get_text(finding, "module")) != 0)
            continue;
        if (*file)
            text_add(text, INK_FAINT, " [%s:%" PRId64 "]", strrchr(file, '/') ? strrchr(file, '/') + 1 : file,
                     json_get_number(frame, "line"));
        else
            text_add(text, INK_FAINT, " [%s]", json_get_text(frame, "module"));
        return;
    }
}

static void add_notes(struct text *text, json_object *process)
{
    g_autoptr(GPtrArray) notes = heaviest_first(process, "note");
    g_autoptr(GHashTable) kinds = g_hash_table_new(g_str_hash, g_str_equal);
    json_object *note;
    size_t left_out = 0;

    FOR_EACH_ITEM(note, notes) {
        if (!g_hash_table_add(kinds, (void *)json_get_text(note, "kind")) && note_index >= NOTES_SHOWN) {
            left_out++;
            continue;
        }
        text_add_headline(text, note);
        add_place(text, note);
        text_end_line(text);
    }
    if (!left_out)
        return;
    text_add(text, INK_FAINT, "... and %zu more %s, which --json lists", left_out,
             one_or_many(left_out, "note", "notes"));
    text_end_line(text);
}

static void add_handles_of(struct text *text, json_object *process, const char *owner, const char *lead)
{
    int64_t created = 0;
    int64_t live = 0;
    int64_t bytes = 0;
    json_object *row;

    FOR_EACH_JSON(row, json_get(process, "handles")) {
        if (strcmp(json_get_text(row, "owner"), owner) != 0)
            continue;
        __builtin_add_overflow(created, json_get_number(row, "created"), &created);
        __builtin_add_overflow(live, json_get_number(row, "live"), &live);
        __builtin_add_overflow(bytes, json_get_number(row, "live_bytes"), &bytes);
    }
    if (created)
        text_add(text, INK_FAINT, "; %s: %" PRId64 " created, %" PRId64 " live", lead, created, live);
    if (bytes)
        text_add(text, INK_FAINT, " (%s)", words_for_bytes((uint64_t)bytes).text);
}

static void add_coverage(struct text *text, json_object *process)
{
    json_object *coverage = json_get(process, "coverage");
    json_object *item;

    text_add(text, INK_FAINT, "probed: threads, mprotect%s",
             json_count(json_get(coverage, "libraries")) ? "" : ", no GPU runtime");
    FOR_EACH_JSON(item, json_get(coverage, "libraries"))
        text_add(text, INK_FAINT, ", %s (%s)", json_get_text(item, "api"), json_get_text(item, "path"));
    text_end_line(text);
    text_add(text, INK_FAINT, "threads: %" PRId64 " created",
             json_get_number(json_get(process, "threads"), "created"));
    add_handles_of(text, process, "program", "handles");
    add_handles_of(text, process, "runtime", "the runtime's own");
    text_end_line(text);
    FOR_EACH_JSON(item, json_get(coverage, "gaps")) {
        text_add(text, INK_WARNING, "gap");
        text_add(text, INK_PLAIN, ": %s", json_as_text(item));
        text_end_line(text);
    }
}

static void add_summary(struct text *text, json_object *process)
{
    json_object *coverage = json_get(process, "coverage");
    json_object *end = json_get(process, "end");
    size_t errors = count_severity(process, "error");
    size_t warnings = count_severity(process, "warning");
    size_t notes = count_severity(process, "note");

    text_add(text, INK_STRONG, "gputrace: %s (pid %" PRId64 ") ", json_get_text(process, "name"),
             json_get_number(process, "pid"));
    if (json_get(end, "signal"))
        text_add(text, INK_STRONG, "died of %s", json_get_text(end, "signal"));
    else if (end)
        text_add(text, INK_STRONG, "exited with %" PRId64, json_get_number(end, "exit_code"));
    else
        text_add(text, INK_STRONG, "was still running");
    text_add(text, INK_STRONG, ": %zu %s, %zu %s", errors, one_or_many(errors, "error", "errors"), warnings,
             one_or_many(warnings, "warning", "warnings"));
    if (notes)
        text_add(text, INK_STRONG, ", %zu %s", notes, one_or_many(notes, "note", "notes"));
    if (json_count(json_get(process, "suppressed")))
        text_add(text, INK_STRONG, ", %zu suppressed", json_count(json_get(process, "suppressed")));
    if (json_get_flag(coverage, "complete"))
        text_add(text, INK_PLAIN, ". Traced from its start, no events lost.");
    else if (json_get_number(coverage, "lost_events"))
        text_add(text, INK_PLAIN, ". Coverage is incomplete: %" PRId64 " events lost.",
                 json_get_number(coverage, "lost_events"));
    else
        text_add(text, INK_PLAIN, ". Coverage is incomplete, no events lost.");
    text_end_line(text);
}

static bool has_faults(json_object *process)
{
    return count_severity(process, "note") < json_count(json_get(process, "findings"));
}

static bool has_something_to_say(json_object *process)
{
    return json_count(json_get(process, "findings")) || json_count(json_get(process, "handles")) ||
           !json_get_flag(json_get(process, "coverage"), "complete");
}

static void add_process(struct text *text, json_object *process, GHashTable *shown)
{
    if (text->out->len)
        text_end_line(text);
    snapshot_add_text(text, process);
    add_faults(text, process, "error", shown);
    add_faults(text, process, "warning", shown);
    add_notes(text, process);
    memory_add_text(text, process);
    add_coverage(text, process);
    add_summary(text, process);
}

void text_add_report(struct text *text, json_object *report, GHashTable *shown)
{
    uint64_t folded = (uint64_t)json_get_number(report, "omitted_processes");
    size_t folded_with_gaps = 0;
    size_t folded_suppressed = 0;
    size_t without_faults = 0;
    json_object *process;

    FOR_EACH_JSON(process, json_get(report, "processes")) {
        if (!process_index || has_faults(process) || json_get(process, "snapshot") ||
            (has_something_to_say(process) && without_faults++ < PROCESSES_WITHOUT_FAULTS)) {
            add_process(text, process, shown);
        } else {
            folded++;
            folded_suppressed += json_count(json_get(process, "suppressed"));
            folded_with_gaps += !json_get_flag(json_get(process, "coverage"), "complete");
        }
    }
    if (!folded)
        return;
    text_add(text, INK_PLAIN, "gputrace: %" PRIu64 " other %s no errors or warnings", folded,
             one_or_many(folded, "process had", "processes had"));
    if (folded_suppressed)
        text_add(text, INK_PLAIN, ", %zu suppressed", folded_suppressed);
    if (folded_with_gaps)
        text_add(text, INK_PLAIN, "; coverage of %zu is incomplete, as --json shows", folded_with_gaps);
    text_add(text, INK_PLAIN, ".");
    text_end_line(text);
}
