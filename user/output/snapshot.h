/* --snapshot: what every thread is doing, grouped by stack. */
#pragma once

#include "check/analysis.h"
#include "output/text.h"

/* Keeps the latest look at each process. */
struct snapshot *snapshot_new(struct analysis *analysis);
void snapshot_free(struct snapshot *snapshot);

/* Gives each process in the report its "snapshot". */
void snapshot_add_to_report(const struct snapshot *snapshot, json_object *report);
void snapshot_add_text(struct text *text, json_object *process);
