/* One file that is given to `gputrace report`. Errors are as in record/replay.h. */
#pragma once

#include "output/json.h"
#include "record/replay.h"

#define INPUT_MAX_JSON_BYTES (128u << 20)
#define INPUT_MAX_JSON_CONTAINERS 2000000 /* objects and arrays, which take far more memory than text */

struct input {
    FILE *file;
    struct replay *replay; /* NULL for a JSON report */
    json_object *report;   /* its processes and their findings are objects, and nothing else is certain */
};

/* Takes `file`. Reads a JSON report whole, and a recording up to its first event. Returns NULL or an
 * error. Either way, call input_close(). */
char *input_open(struct input *input, FILE *file);
void input_close(struct input *input);
#define AUTO_INPUT __attribute__((cleanup(input_close)))

/* Replays a recording. Sets `report` unless it returns an error. */
char *input_finish(struct input *input);

pid_t input_first_pid(const struct input *input);
