/* Writes the events of a run, with their stacks and names, as the run goes. */
#pragma once

#include <stdio.h>

#include "check/analysis.h"

#define RECORDING_DEFAULT_LIMIT (1ULL << 30)
#define RECORDING_LEAST_LIMIT (64ULL << 10)

/* Listens to `analysis`, which must not have been fed yet. `file` is borrowed. */
struct recorder *recorder_new(struct analysis *analysis, FILE *file, uint64_t most_bytes);

/* Puts all events so far into the file. The recorder also does this by itself, on ticks. */
void recorder_flush(struct recorder *recorder);

/* Marks the recording as whole, ignores later events, and adds the names that catalog_allow_download()
 * brings. Returns NULL, or what was dropped and why, with the remedy; that lives as long as the recorder. */
const char *recorder_finish(struct recorder *recorder);
void recorder_free(struct recorder *recorder);
