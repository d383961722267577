/* Where a run's results go, and whether they fail it. For each analysis call outputs_listen(), feed it,
 * and call outputs_conclude(). Then call outputs_write() with the report of them all. */
#pragma once

#include "check/analysis.h"
#include "cli/live_view.h"
#include "cli/options.h"
#include "cli/out_file.h"
#include "gate/suppressions.h"

struct outputs {
    const struct options *options; /* borrowed */
    struct out_file text, json, timeline_file, pprof_file, generated, recording;
    struct suppressions *suppressions; /* this and the next four may be NULL */
    struct timeline *timeline;
    struct event_log *events;
    struct pprof *pprof;
    struct live_view *view;
    GHashTable *shown; /* the findings whose stacks have been printed on a stream */
    size_t announced;
    bool is_quiet;         /* findings wait for the report */
    guint findings_before; /* the event that is being applied */
    bool must_stop;        /* --exit-on-finding has seen one */
    bool was_judged;
    struct gate_verdict verdict; /* on the latest report */
};

/* Complains and returns false on failure. Either way, call outputs_close(). */
bool outputs_open(struct outputs *outputs, const struct options *options, const struct path_context *context);
void outputs_close(struct outputs *outputs);

/* Follows an analysis that has not been fed yet: prints its findings as they happen, and its events and
 * timeline where they were asked for. */
void outputs_listen(struct outputs *outputs, struct analysis *analysis);

/* After the analysis's last event: ends its timeline, and takes stock. It may be freed afterwards. */
void outputs_conclude(struct outputs *outputs, const struct analysis *analysis);

/* Adds what is live now to the profile that the next outputs_write() writes. */
void outputs_take_stock(struct outputs *outputs, const struct analysis *analysis);

/* Applies the suppressions to `report`, and judges and writes it. With `files_only`, it is a safeguard
 * that a later one replaces, and streams get nothing. */
void outputs_write(struct outputs *outputs, json_object *report, bool files_only);

/* 0, or the gate's status. */
int outputs_exit_status(const struct outputs *outputs);

/* If the gate fails, says why on standard error. */
void outputs_explain_gate(const struct outputs *outputs);

/* Whether a finding counts by --fail-on, even if there is no gate. */
bool outputs_have_finding(const struct outputs *outputs);

/* For a live run. */

void outputs_flush_events(struct outputs *outputs);

/* Sets `view`, if standard error is a terminal that can show one. */
void outputs_show_live_view(struct outputs *outputs, struct analysis *analysis);
