#include "export/owner.h"

#include <string.h>

#include "base/file.h"
#include "base/proc.h"

#define START_TIME_FIELD 22
#define MAX_TEXT_BYTES 4096

/* Events are read late, so the PID may be another process's by now. */
static bool is_same_process(const struct process *process)
{
    AUTO_FREE char *text = file_read(MAX_TEXT_BYTES, NULL, "/proc/%d/stat", process->pid);
    const char *field = text ? strrchr(text, ')') : NULL;
    uint64_t tick = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);

    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    uint64_t known_for = monotonic_ns() - process->start_time;
    uint64_t now = clock_ns(CLOCK_BOOTTIME);
    return field && strtoull(field, NULL, 10) * tick + known_for <= now + tick;
}

void owner_read(const struct process *process, uid_t *owner)
{
    AUTO_FREE char *ids = proc_status_field(process->pid, "Uid");
    char *rest;

    if (!ids || !is_same_process(process))
        return;
    unsigned long real = strtoul(ids, &rest, 10);
    unsigned long effective = strtoul(rest, &rest, 10);
    unsigned long saved = strtoul(rest, &rest, 10);
    *owner = real == effective && real == saved ? (uid_t)real : geteuid();
}
