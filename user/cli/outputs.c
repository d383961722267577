#include "cli/outputs.h"

#include <string.h>

#include "base/words.h"
#include "cli/complain.h"
#include "merge/job_text.h"
#include "output/event_log.h"
#include "output/pprof.h"
#include "output/report.h"
#include "output/text.h"
#include "output/timeline.h"

#define MOST_ANNOUNCED 50

/* Otherwise the report follows what was printed before it. */
static bool report_replaces_text(const struct outputs *outputs)
{
    return outputs->text.is_regular && !outputs->events;
}

static bool write_text(struct outputs *outputs, FILE *file, const struct text *text)
{
    live_view_erase(outputs->view);
    fwrite(text->out->str, 1, text->out->len, file);
    return out_file_flush(&outputs->text);
}

/* Returns false for a finding that is suppressed. */
static bool notice(struct outputs *outputs, const struct dossier *dossier, json_object *finding)
{
    if (suppressions_match(outputs->suppressions, finding))
        return false;
    outputs->must_stop |= outputs->options->exits_on_finding && gate_counts(&outputs->options->gate, finding);
    live_view_add_finding(outputs->view, dossier->process->pid, finding);
    return true;
}

static void announce(void *context, const struct dossier *dossier, const struct finding *finding)
{
    struct outputs *outputs = context;

    if (outputs->is_quiet ||
        (outputs->announced >= MOST_ANNOUNCED && !outputs->view && !outputs->options->exits_on_finding))
        return;
    g_autoptr(json_object) object = report_finding(dossier, finding);
    if (!notice(outputs, dossier, object) || outputs->announced++ >= MOST_ANNOUNCED)
        return;
    g_autoptr(GString) out = g_string_new(NULL);
    struct text text = {out, text_wants_colour(outputs->text.file)};
    text_add(&text, INK_FAINT, "gputrace: in %s (pid %d):", process_name(dossier->process),
             dossier->process->pid);
    text_end_line(&text);
    if (finding->severity == SEVERITY_NOTE) {
        text_add_headline(&text, object);
        text_end_line(&text);
    } else {
        text_add_finding(&text, object);
        if (!outputs->text.is_regular)
            g_hash_table_add(outputs->shown, text_finding_key(dossier->process->pid, object));
    }
    if (outputs->events)
        event_log_drain(outputs->events);
    write_text(outputs, out_file_append(&outputs->text), &text);
}

static void count_findings(void *context, const struct dossier *dossier, UNUSED const struct event *event)
{
    ((struct outputs *)context)->findings_before = dossier->findings.all->len;
}

/* Most warnings are not announced. */
static void notice_new_findings(void *context, const struct dossier *dossier, const struct event *event)
{
    struct outputs *outputs = context;
    const GPtrArray *findings = dossier->findings.all;

    for (guint i = outputs->findings_before; i < findings->len && event->type != EVENT_START; i++) {
        const struct finding *finding = findings->pdata[i];
        g_autoptr(json_object) object =
            finding->severity == SEVERITY_NOTE ? NULL : report_finding(dossier, finding);
        if (object)
            notice(outputs, dossier, object);
    }
}

static void notice_every_finding(struct outputs *outputs, struct analysis *analysis)
{
    analysis_listen(analysis,
                    (struct listener){outputs, .applying = count_findings, .applied = notice_new_findings});
}

static FILE *open_text(void *outputs)
{
    return out_file_append(&((struct outputs *)outputs)->text);
}

static FILE *open_timeline(void *outputs)
{
    return out_file_append(&((struct outputs *)outputs)->timeline_file);
}

void outputs_listen(struct outputs *outputs, struct analysis *analysis)
{
    if (outputs->options->event_families && !outputs->events)
        outputs->events = event_log_new((struct sink){open_text, outputs}, outputs->options->event_families);
    if (outputs->timeline_file.file && !outputs->timeline)
        outputs->timeline = timeline_new((struct sink){open_timeline, outputs},
                                         outputs->timeline_file.is_regular, outputs->suppressions);
    if (outputs->events)
        event_log_listen(outputs->events, analysis);
    if (outputs->timeline)
        timeline_listen(outputs->timeline, analysis);
    analysis_listen(analysis, (struct listener){outputs, .finding = announce});
    if (outputs->options->exits_on_finding)
        notice_every_finding(outputs, analysis);
}

void outputs_show_live_view(struct outputs *outputs, struct analysis *analysis)
{
    if ((outputs->view = live_view_new(analysis)) && !outputs->options->exits_on_finding)
        notice_every_finding(outputs, analysis);
}

void outputs_flush_events(struct outputs *outputs)
{
    if (outputs->events)
        event_log_flush(outputs->events);
}

void outputs_take_stock(struct outputs *outputs, const struct analysis *analysis)
{
    if (!outputs->pprof_file.file)
        return;
    outputs->pprof = outputs->pprof ?: pprof_new();
    pprof_add(outputs->pprof, analysis);
}

void outputs_conclude(struct outputs *outputs, const struct analysis *analysis)
{
    if (outputs->events)
        event_log_drain(outputs->events);
    if (outputs->timeline)
        timeline_conclude(outputs->timeline, analysis);
    outputs_take_stock(outputs, analysis);
}

static bool is_due(const struct out_file *out, bool files_only)
{
    return out->file && (out->is_regular || !files_only);
}

static void write_other_files(struct outputs *outputs, json_object *report, bool files_only)
{
    if (is_due(&outputs->json, files_only)) {
        json_write(out_file_restart(&outputs->json), report);
        out_file_flush(&outputs->json);
    }
    if (outputs->timeline) {
        timeline_flush(outputs->timeline);
        out_file_flush(&outputs->timeline_file);
    }
    if (is_due(&outputs->generated, files_only)) {
        g_autofree char *rules = suppressions_generate(report);
        fputs(rules, out_file_restart(&outputs->generated));
        out_file_flush(&outputs->generated);
    }
    if (outputs->pprof && is_due(&outputs->pprof_file, files_only)) {
        pprof_write(outputs->pprof, out_file_restart(&outputs->pprof_file));
        out_file_flush(&outputs->pprof_file);
    }
    g_clear_pointer(&outputs->pprof, pprof_free);
}

static void add_unused_rules(struct text *text, json_object *report)
{
    json_object *rule;

    FOR_EACH_JSON(rule, json_get(report, "unused_suppressions")) {
        text_add(text, INK_PLAIN, "gputrace: %s: this rule for %s matched nothing.",
                 json_get_text(rule, "rule"), json_get_text(rule, "kind"));
        text_end_line(text);
    }
}

void outputs_write(struct outputs *outputs, json_object *report, bool files_only)
{
    suppressions_apply(outputs->suppressions, report);
    outputs->verdict = gate_judge(&outputs->options->gate, report);
    outputs->was_judged = true;
    live_view_erase(outputs->view);
    if (outputs->events)
        event_log_drain(outputs->events);
    write_other_files(outputs, report, files_only);
    if (!is_due(&outputs->text, files_only))
        return;
    g_autoptr(GString) out = g_string_new(NULL);
    struct text text = {out, text_wants_colour(outputs->text.file)};
    if (json_get(report, "job"))
        text_add_job(&text, report);
    else
        text_add_report(&text, report, outputs->shown);
    if (outputs->options->lists_unused)
        add_unused_rules(&text, report);
    FILE *file = report_replaces_text(outputs) ? out_file_restart(&outputs->text) : open_text(outputs);
    /* A full disk must not lose the result. */
    if (!write_text(outputs, file, &text) && !files_only && outputs->text.file != stderr)
        fwrite(out->str, 1, out->len, stderr);
    if (outputs->json.has_failed && outputs->text.file == stderr)
        complain("the JSON report is lost or cut short; the text above is whole");
}

bool outputs_have_finding(const struct outputs *outputs)
{
    return outputs->verdict.findings || outputs->must_stop;
}

int outputs_exit_status(const struct outputs *outputs)
{
    bool is_blind = outputs->was_judged ? outputs->verdict.incomplete : outputs->options->gate.incomplete;

    return outputs_have_finding(outputs) || is_blind ? outputs->options->error_exitcode : 0;
}

void outputs_explain_gate(const struct outputs *outputs)
{
    size_t count = MAX(outputs->verdict.findings, outputs->must_stop);

    if (!outputs_exit_status(outputs))
        return;
    if (count)
        complain("the gate fails: %zu %s", count, one_or_many(count, "finding counts", "findings count"));
    else
        complain("the gate fails: coverage is incomplete");
}
