/* --timeline: threads, calls, handles, exit phases and findings over time, for Perfetto. */
#pragma once

#include "check/analysis.h"
#include "gate/suppressions.h"
#include "output/sink.h"

/* `suppressions` is borrowed, and may be NULL. */
struct timeline *timeline_new(struct sink sink, bool can_seek, struct suppressions *suppressions);

/* Ends the JSON. */
void timeline_free(struct timeline *timeline);

/* Follows one analysis after another. */
void timeline_listen(struct timeline *timeline, struct analysis *analysis);

/* Ends the tracks of the processes that still run. */
void timeline_conclude(struct timeline *timeline, const struct analysis *analysis);
void timeline_flush(struct timeline *timeline);
