#include "helper/access.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>

#include "base/file.h"
#include "base/proc.h"

#define MAX_ANCESTORS 256

static bool descends_from_caller(pid_t pid)
{
    pid_t caller = getppid();

    for (int i = 0; i < MAX_ANCESTORS && pid > 1 && caller > 1; i++)
        if ((pid = (pid_t)proc_status_number(pid, "PPid")) == caller)
            return true;
    return false;
}

static bool yama_allows_descendants(void)
{
    AUTO_FREE char *scope = file_read(16, NULL, "/proc/sys/kernel/yama/ptrace_scope");

    return scope && scope[0] == '1';
}

int access_may_trace(pid_t pid)
{
    /* Opening this file takes PTRACE_MODE_ATTACH, which CAP_PERFMON does not grant. */
    AUTO_CLOSE int memory = file_open(O_RDONLY, "/proc/%d/mem", pid);

    if (memory >= 0)
        return 0;
    if (memory == -ENOENT || memory == -ESRCH)
        return -ESRCH;

    /* Yama lets the caller trace what it launched, and not us, the sibling. Following the link to
     * the root folder takes every ptrace check but Yama's. */
    AUTO_CLOSE int root = proc_open_root(pid);
    return root >= 0 && yama_allows_descendants() && descends_from_caller(pid) ? 0 : -EPERM;
}
