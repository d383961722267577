/* Merges the reports of a job's ranks into one, which docs/recordings.md describes. It takes them one at
 * a time, and keeps each distinct finding once. */
#pragma once

#include "output/json.h"

#define JOB_MAX_FINDINGS 2000    /* distinct ones, of each severity */
#define JOB_MAX_DESCENDANTS 2000 /* listed for a failure, a gap or a finding that another process holds */

struct job *job_new(void);
void job_free(struct job *job);

/* `report` is that of a `struct input`, and is of no use afterwards. Returns NULL, or why it cannot
 * be merged. */
const char *job_add(struct job *job, const char *path, json_object *report);
void job_add_unread(struct job *job, const char *path, const char *error);

/* The merged report, or NULL if nothing was added. Call it once. */
json_object *job_finish(struct job *job);

/* The gravest first, and then the earliest. */
int compare_findings(json_object *a, json_object *b);
