/* CUDA's contexts: which is current in each thread, and which handles go when one ends. */
#pragma once

#include "model/process.h"

/* Takes a USES call, which may select, push or pop a context. */
void contexts_switch(struct process *process, const struct call *row, const struct event *event);

/* For a handle that `event` has just returned. */
void contexts_adopt(struct process *process, struct handle *handle, const struct call *row,
                    const struct event *event);

/* `context` is NULL if it is unknown. `tid` is the thread that destroys it, or 0 for a reset. */
void contexts_end(struct process *process, enum api_id api, const struct handle *context, pid_t tid);
