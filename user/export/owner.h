/* Who may read a process's report. */
#pragma once

#include "model/process.h"

/* The process's user, or ours if it holds the rights of several, as a set-user-ID program does.
 * Leaves `*owner` alone if the process has gone. */
void owner_read(const struct process *process, uid_t *owner);
