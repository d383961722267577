#include "helper/access.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "base/proc.h"
#include "helper/protocol.h"

#define MAX_ANCESTORS 256

static bool descends_from_caller(pid_t pid)
{
    struct ucred peer = {0};
    socklen_t size = sizeof(peer);

    /* An orphan's parent is not its caller. */
    getsockopt(HELPER_SOCKET_FD, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    pid_t caller = peer.pid == getppid() ? peer.pid : 0;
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

/* The kernel compares a process's capabilities with ours, and the caller has none. Those of a user
 * namespace that the caller owns do not count. */
static bool has_capabilities_here(pid_t pid)
{
    AUTO_FREE char *permitted = proc_status_field(pid, "CapPrm");
    AUTO_CLOSE int namespace = file_open(O_PATH, "/proc/%d/ns/user", pid);
    struct stat theirs;
    struct stat ours;

    if (permitted && !strtoull(permitted, NULL, 16))
        return false;
    return fstat(namespace, &theirs) || stat("/proc/self/ns/user", &ours) || theirs.st_ino == ours.st_ino;
}

int access_may_trace(pid_t pid)
{
    /* A thread's number would stay in the kernel's table, for whichever process gets it next. */
    if (proc_status_number(pid, "Tgid") != pid)
        return -ESRCH;
    if (pid == getpid() || (geteuid() && has_capabilities_here(pid)))
        return -EPERM;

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
