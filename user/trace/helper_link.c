#include "trace/helper_link.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/capability.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/proc.h"
#include "base/util.h"
#include "helper/serve.h"

/* Beside gputrace, as it is built, or in libexec, as it is installed. */
static char *find_helper_program(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ?: "/");
    g_autofree char *installed = g_build_filename(folder, "../libexec/gputrace/gputrace-helper", NULL);
    g_autofree char *beside = g_build_filename(folder, "gputrace-helper", NULL);

    return access(beside, X_OK) ? g_steal_pointer(&installed) : g_steal_pointer(&beside);
}

/* With privileges of our own, a fork of this program serves, and no second file is needed. */
static __attribute__((noreturn)) void become_helper(int socket)
{
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (dup2(socket, HELPER_SOCKET_FD) < 0 || fcntl(HELPER_SOCKET_FD, F_SETFD, 0))
        _exit(1);
    if (!has_capability(CAP_SYS_ADMIN) && !has_capability(CAP_BPF))
        execve(find_helper_program(), (char *[]){"gputrace-helper", NULL}, (char *[]){NULL});
    _exit(helper_serve());
}

static int exchange(struct helper_link *helper, const struct request *request, size_t size,
                    struct reply *reply)
{
    int fd = -1;

    if (helper->socket < 0 || message_send(helper->socket, request, size, -1, 0) ||
        message_receive(helper->socket, reply, sizeof(*reply), &fd, 0) != sizeof(*reply)) {
        helper_stop(helper);
        return -EPIPE;
    }
    return reply->error ?: MAX(fd, 0);
}

int helper_start(struct helper_link *helper, struct helper_settings settings, char **error)
{
    static struct request request = {.type = REQUEST_START};
    struct reply reply = {0};
    int ends[2];

    helper->socket = -1;
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ? -1 : fork();
    if (child < 0) {
        *error = g_strdup_printf("cannot start the helper process: %s. Check `ulimit -u` and `ulimit -n`",
                                 g_strerror(errno));
        return -1;
    }
    if (!child) {
        close(ends[0]);
        become_helper(ends[1]);
    }
    close(ends[1]);
    helper->socket = ends[0];

    request.settings = settings;
    g_strlcpy(request.settings.version, GPUTRACE_VERSION, sizeof(request.settings.version));
    int ring = exchange(helper, &request, REQUEST_BYTES(settings), &reply);
    if (ring > 0) {
        helper->method = reply.probe_method;
        return ring;
    }
    *error = *reply.message
                 ? g_strndup(reply.message, sizeof(reply.message))
                 : g_strdup_printf("the helper process could not start tracing: %s. Try `gputrace doctor`",
                                   g_strerror(-ring));
    helper_stop(helper);
    return -1;
}

void helper_stop(struct helper_link *helper)
{
    close_fd(&helper->socket);
}

int helper_ask(struct helper_link *helper, const struct request *request, size_t size)
{
    struct reply reply;

    return exchange(helper, request, size, &reply);
}

int helper_ask_about(struct helper_link *helper, enum request_type type, pid_t pid)
{
    struct request request;

    request.type = type;
    request.pid = (uint32_t)pid;
    return helper_ask(helper, &request, BARE_REQUEST_BYTES);
}

void helper_teach(struct helper_link *helper, const struct stack_lesson *lesson)
{
    struct request request;

    request.type = REQUEST_LEARN;
    request.pid = 0;
    request.lesson = *lesson;
    if (helper->socket >= 0)
        message_send(helper->socket, &request, REQUEST_BYTES(lesson), -1, MSG_DONTWAIT);
}
