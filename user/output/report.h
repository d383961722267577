/* The JSON report. It is the one form of every result: the text report is drawn from it. The caller
 * owns what these return. */
#pragma once

#include "check/analysis.h"
#include "output/json.h"

#define REPORT_SCHEMA 1

/* All processes as of now. */
json_object *report_build(const struct analysis *analysis);

/* A report with no process in it yet. */
json_object *report_empty(const char *host);

json_object *report_process(struct dossier *dossier);
json_object *report_finding(const struct dossier *dossier, const struct finding *finding);

/* Sets "frames", and "cut" if the stack has more. */
void report_add_frames(json_object *object, const struct stack *stack);
