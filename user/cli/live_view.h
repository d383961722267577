/* A small table on standard error that follows an attach. Every function takes NULL for the view. */
#pragma once

#include "check/analysis.h"
#include "output/json.h"

/* NULL unless standard error is a terminal that can move its cursor. */
struct live_view *live_view_new(const struct analysis *analysis);
void live_view_free(struct live_view *view);

/* Call it often: it draws when a second has passed, or when it has been erased. */
void live_view_update(struct live_view *view);

/* Before anything else is written to the terminal. */
void live_view_erase(struct live_view *view);

void live_view_add_finding(struct live_view *view, pid_t pid, json_object *finding);
