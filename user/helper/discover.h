/* Finds the processes on the host that map a GPU runtime, now or later. */
#pragma once

#include "helper/follow.h"

/* `cgroup` is a path in the unified hierarchy, or empty. Returns 0 or -errno. */
int discover_begin(struct follower *follower, const char *cgroup);

/* A process that is not traced has mapped a file as code. */
void discover_notice(struct follower *follower, const struct mapping_record *record);
