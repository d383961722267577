/* One event in words. */
#pragma once

#include "base/words.h"
#include "model/process.h"

/* Appends raw text, which the caller escapes. `process` has not taken the event yet. */
void event_describe(GString *line, const struct process *process, const struct event *event);

/* What a call gave back, as "= mem 0x55d0c2a1d000 (12 us)". */
void event_describe_result(GString *line, const struct process *process, const struct event *event);

struct failure_name {
    char text[64];
};

/* As "CL_INVALID_VALUE". */
struct failure_name event_failure_name(const struct return_event *returned);
