#include "export/owner.h"

#include <string.h>

#include "base/file.h"

#define START_TIME_FIELD 22
#define MAX_TEXT_BYTES 4096

/* Events are read late, so the PID may be another process's by now. */
static bool is_same_process(const struct process *process)
{
    AUTO_FREE char *text = file_read(MAX_TEXT_BYTES, NULL, "/proc/%d/stat", process->pid);
    const char *field = text ? strrchr(text, ')') : NULL;
    uint64_t tick = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    struct timespec since_boot;

    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    uint64_t known_for = monotonic_ns() - process->start_time;
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    uint64_t now = (uint64_t)since_boot.tv_sec * NS_PER_SECOND + (uint64_t)since_boot.tv_nsec;
    return field && strtoull(field, NULL, 10) * tick + known_for <= now + tick;
}

void owner_read(const struct process *process, uid_t *owner)
{
    AUTO_FREE char *status = file_read(MAX_TEXT_BYTES, NULL, "/proc/%d/status", process->pid);
    char *ids = status ? strstr(status, "\nUid:") : NULL;

    if (!ids || !is_same_process(process))
        return;
    unsigned long real = strtoul(ids + strlen("\nUid:"), &ids, 10);
    unsigned long effective = strtoul(ids, &ids, 10);
    unsigned long saved = strtoul(ids, &ids, 10);
    *owner = real == effective && real == saved ? (uid_t)real : geteuid();
}
