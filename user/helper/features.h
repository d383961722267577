/* What this kernel can do. Each test tries the behaviour, and none reads a version number. */
#pragma once

#include "helper/protocol.h"

/* Attach types that are newer than our libbpf. */
#define ATTACH_UPROBE_MULTI 48
#define ATTACH_UPROBE_SESSION 57

enum probe_method features_probe_method(void);

/* Whether a seccomp filter sees, and so may kill, the system call that a return probe makes. */
bool features_seccomp_filters_return_probes(void);
