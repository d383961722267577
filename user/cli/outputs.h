/* Where a run's results go: findings as they happen, and the report. */
#pragma once

#include "check/analysis.h"
#include "cli/options.h"
#include "cli/out_file.h"
#include "output/json.h"

struct outputs {
    struct out_file text, json;
    GHashTable *shown; /* the findings whose stacks have been printed on a stream */
    size_t announced;
};

/* Complains and returns false on failure. Either way, call outputs_close(). */
bool outputs_open(struct outputs *outputs, const struct options *options, const struct path_context *context);
void outputs_close(struct outputs *outputs);

/* Prints findings as they happen. */
void outputs_listen(struct outputs *outputs, struct analysis *analysis);

/* With `files_only`, the report is a safeguard that a later one replaces, and streams get nothing. */
void outputs_write(struct outputs *outputs, json_object *report, bool files_only);
