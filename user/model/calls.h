/* Applies a runtime's calls to the handles, as their rows say. Releases take effect on entry and
 * creations on return, so a reused address is never taken for its former self. */
#pragma once

#include "model/process.h"

void calls_enter(struct process *process, const struct event *event);
void calls_return(struct process *process, const struct event *event);

/* Whether a wrapper or a runtime is passing on a call that has been counted already. */
bool call_is_passed_on(const struct process *process, const struct event *event);

/* Whether a runtime made the call for its own ends. */
bool call_is_by_runtime(const struct stack *stack);

/* The entry that a return event belongs to, or NULL. */
const struct call_in_progress *calls_find_entry(const struct process *process, const struct event *event);
