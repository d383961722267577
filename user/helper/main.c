/* gputrace-helper: the program that an administrator may give CAP_BPF and CAP_PERFMON. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "helper/protocol.h"
#include "helper/serve.h"

int main(void)
{
    struct ucred caller;
    socklen_t size = sizeof(caller);

    if (clearenv() || getsockopt(HELPER_SOCKET_FD, SOL_SOCKET, SO_PEERCRED, &caller, &size) ||
        caller.pid != getppid()) {
        fputs("gputrace-helper: gputrace starts this program when it needs it. Run gputrace instead.\n",
              stderr);
        return 125;
    }
    return helper_serve();
}
