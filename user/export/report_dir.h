/* A folder of reports, each readable by its own user alone, that never outgrows its size. */
#pragma once

#include "export/spool.h"

struct report_dir;

/* Creates the folder if need be, and takes up the reports of earlier runs. NULL on failure, with the
 * cause and the remedy in `*error`, which the caller frees. */
struct report_dir *report_dir_open(const char *path, uint64_t max_bytes, char **error);
void report_dir_close(void *dir);

/* Names sort by the time at which the process was first seen. */
void report_dir_name(struct parcel *parcel, uint64_t wall_clock_ns, pid_t pid);

/* A spool_writer. Replaces a report of the same name. */
bool report_dir_write(void *dir, const struct parcel *parcel);
