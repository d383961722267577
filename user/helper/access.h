#pragma once

#include <sys/types.h>

/* 0 if the kernel would let our caller ptrace the process, else -ESRCH or -EPERM. The helper runs
 * as its caller, so the kernel's own checks decide. */
int access_may_trace(pid_t pid);
