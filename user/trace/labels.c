#include "trace/labels.h"

#include <string.h>
#include <sys/sysinfo.h>

#include "base/file.h"

#define MAX_ENVIRONMENT_BYTES (4 << 20)
#define MAX_LABEL_BYTES 128
#define CONTAINER_ID_DIGITS 64
#define POD_UID_LENGTH 36
#define HEX_DIGITS "0123456789abcdef"

char *labels_container_id(const char *cgroup)
{
    const char *found = NULL;

    for (const char *at = cgroup; *at;) {
        size_t digits = strspn(at, HEX_DIGITS);
        found = digits == CONTAINER_ID_DIGITS ? at : found;
        at += digits ?: 1;
    }
    return found ? g_strndup(found, CONTAINER_ID_DIGITS) : NULL;
}

/* "pod" and the UID, whose dashes systemd turns into underscores. */
char *labels_pod_uid(const char *cgroup)
{
    for (const char *at = cgroup; (at = strstr(at, "pod"));) {
        at += strlen("pod");
        /* Podman's "libpod-ID" has no dash after eight digits. */
        if (strspn(at, HEX_DIGITS) == 8 && strspn(at, HEX_DIGITS "-_") >= POD_UID_LENGTH)
            return g_strdelimit(g_strndup(at, POD_UID_LENGTH), "_", '-');
    }
    return NULL;
}

char *labels_slurm_job(const char *cgroup)
{
    const char *job = strstr(cgroup, "slurm") ? strstr(cgroup, "/job_") : NULL;
    size_t digits = job ? strspn(job += strlen("/job_"), "0123456789") : 0;

    return digits ? g_strndup(job, digits) : NULL;
}

char *labels_read_cgroup(pid_t pid)
{
    AUTO_FREE char *text = file_read(1 << 16, NULL, "/proc/%d/cgroup", pid);
    const char *unified = !text ? NULL : g_str_has_prefix(text, "0::") ? text : strstr(text, "\n0::");
    const char *memory = text ? strstr(text, ":memory:") : NULL;
    const char *path = memory ?: unified;

    path = path ? strchr(path, '/') : NULL;
    return path ? g_strndup(path, strcspn(path, "\n")) : NULL;
}

char **labels_read_environment(pid_t pid)
{
    size_t size = 0;
    AUTO_FREE char *text = file_read(MAX_ENVIRONMENT_BYTES, &size, "/proc/%d/environ", pid);
    GPtrArray *variables = g_ptr_array_new();

    for (size_t at = 0; at < size; at += strlen(text + at) + 1)
        g_ptr_array_add(variables, g_strdup(text + at));
    g_ptr_array_add(variables, NULL);
    return (char **)g_ptr_array_free(variables, false);
}

/* The innermost launcher wins: torchrun may run under mpirun, and mpirun under Slurm. */
static const char *find_rank(char **environment)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "RANK",
                                        "SLURM_PROCID"};
    const char *rank =
        g_environ_getenv(environment, "LOCAL_RANK") ? g_environ_getenv(environment, "RANK") : NULL;

    for (size_t i = 0; i < ARRAY_SIZE(names) && !rank; i++)
        rank = g_environ_getenv(environment, names[i]);
    return rank;
}

static void send_label(struct tracer *tracer, pid_t pid, const char *name, const char *value)
{
    g_autofree char *bounded = value && *value ? g_strndup(value, strnlen(value, MAX_LABEL_BYTES)) : NULL;

    if (bounded)
        tracer_feed(tracer,
                    &(struct event){EVENT_LABEL, pid, pid, tracer->analysis->now, .label = {name, bounded}});
}

void labels_read(struct tracer *tracer, struct traced *traced, char *const *environment)
{
    g_auto(GStrv) own = environment ? NULL : labels_read_environment(traced->pid);
    char **variables = own ?: (char **)environment;
    char *cgroup = labels_read_cgroup(traced->pid);

    if (cgroup) {
        g_free(traced->cgroup);
        traced->cgroup = cgroup;
    }
    g_autofree char *container = labels_container_id(traced->cgroup ?: "");
    g_autofree char *pod = labels_pod_uid(traced->cgroup ?: "");
    g_autofree char *job = labels_slurm_job(traced->cgroup ?: "");
    send_label(tracer, traced->pid, "rank", find_rank(variables));
    send_label(tracer, traced->pid, "slurm_job_id", job ?: g_environ_getenv(variables, "SLURM_JOB_ID"));
    send_label(tracer, traced->pid, "container_id", container);
    send_label(tracer, traced->pid, "workload_pod_uid", pod);
}

/* The cgroup's limit if it has been reached, else 0. The second form is that of cgroup v1. */
static uint64_t limit_that_was_hit(const char *cgroup)
{
    AUTO_FREE char *limit = file_read(64, NULL, "/sys/fs/cgroup%s/memory.max", cgroup);
    AUTO_FREE char *events = file_read(512, NULL, "/sys/fs/cgroup%s/memory.events", cgroup);

    if (limit)
        return events && !strstr(events, "\noom 0\n") ? strtoull(limit, NULL, 10) : 0;
    AUTO_FREE char *old_limit = file_read(64, NULL, "/sys/fs/cgroup/memory%s/memory.limit_in_bytes", cgroup);
    AUTO_FREE char *failures = file_read(64, NULL, "/sys/fs/cgroup/memory%s/memory.failcnt", cgroup);
    return old_limit && failures && strtoull(failures, NULL, 10) ? strtoull(old_limit, NULL, 10) : 0;
}

void labels_read_memory_limit(const struct traced *traced, struct exit_event *end)
{
    g_autofree char *cgroup = g_strdup(traced->cgroup ?: "/");
    struct sysinfo system;

    for (char *slash = cgroup + strlen(cgroup); slash && !end->memory_limit; slash = strrchr(cgroup, '/')) {
        *slash = '\0';
        end->memory_limit = limit_that_was_hit(cgroup);
    }
    end->limit_is_cgroups = end->memory_limit != 0;
    /* A cgroup that has been removed tells nothing, so the system is named only if it fits. */
    if (!end->memory_limit && !sysinfo(&system) &&
        end->peak_resident_bytes > system.totalram * system.mem_unit / 4)
        end->memory_limit = system.totalram * system.mem_unit;
}
