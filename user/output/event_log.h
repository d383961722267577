/* --events: a line for each event. */
#pragma once

#include "check/analysis.h"
#include "output/sink.h"

/* Adds a list's families, or with NULL the usual ones. Returns NULL, or what a good list looks like. */
const char *event_families_parse(const char *list, unsigned *families);

struct event_log *event_log_new(struct sink sink, unsigned families);
void event_log_free(struct event_log *log);

/* Follows one analysis after another. */
void event_log_listen(struct event_log *log, struct analysis *analysis);

/* Writes the finished lines. A call's line waits a moment for its result. */
void event_log_flush(struct event_log *log);

/* Writes all, so that something else may follow. */
void event_log_drain(struct event_log *log);
