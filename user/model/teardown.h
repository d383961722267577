/* The real order of a process's exit handlers and finalizers. */
#pragma once

#include "model/process.h"

/* Returns false if the libc call is not about exiting. */
bool teardown_apply(struct process *process, const struct event *event);

/* The module of `api` whose teardown has begun, or NULL. `driver` narrows OpenCL's, and may be NULL. */
const struct module *teardown_of(const struct process *process, enum api_id api, const struct module *driver);
