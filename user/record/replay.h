/* Feeds a recording to an analysis of its own. An error is the rest of a sentence that begins with the
 * file's name, and ends with the remedy. The caller frees it. */
#pragma once

#include <stdio.h>

#include "check/analysis.h"

#define REPLAY_MAX_DEFINED_BYTES (1ULL << 30)
#define REPLAY_MAX_PROCESSES 100000

/* Reads up to the first event, and feeds nothing yet. `file` is borrowed. NULL on failure. */
struct replay *replay_open(FILE *file, char **error);
void replay_free(struct replay *replay);

struct analysis *replay_analysis(const struct replay *replay);

/* The process that was launched or named first, or 0 if it does not start among the first events. */
pid_t replay_first_pid(const struct replay *replay);

/* Feeds all events. Where the recording was cut short, the processes get a gap. Returns NULL or an error. */
char *replay_run(struct replay *replay);

bool is_recording(const char *path);
