/* Where a process belongs: its rank, job, container, pod and cgroup. */
#pragma once

#include "trace/tracer.h"

/* `environment` may be NULL, for the process's own. */
void labels_read(struct tracer *tracer, struct traced *traced, char *const *environment);

/* The variables that it started with, if they can be read. The caller g_strfreev()s them. */
char **labels_read_environment(pid_t pid);

/* The process's cgroup in the unified hierarchy, as "/system.slice/x.service". NULL if unknown. */
char *labels_read_cgroup(pid_t pid);

/* Fills in the limit that an OOM kill enforced. */
void labels_read_memory_limit(const struct traced *traced, struct exit_event *end);

/* What a cgroup's path says. Each returns NULL or a string for the caller to free. */
char *labels_container_id(const char *cgroup);
char *labels_pod_uid(const char *cgroup);
char *labels_slurm_job(const char *cgroup);
