#include "helper/serve.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/proc.h"
#include "base/ring.h"
#include "base/util.h"
#include "helper/burst.h"
#include "helper/closer.h"
#include "helper/discover.h"
#include "helper/files.h"
#include "helper/follow.h"

#define FD_TABLE_SIZE 16384
#define HOUSEKEEPING_MS 5000
#define MAX_RING_BYTES (1u << 30)
#define MAX_TABLE_ENTRIES (1u << 22)

struct helper {
    struct kernel kernel;
    struct follower follower;
    struct ring notices;
    struct request request;
};

/* The helper outlives gputrace while links close. It must not hold its terminal, pipes or signals. */
static void leave_the_callers_world(void)
{
    struct rlimit files;
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);

    prctl(PR_SET_NAME, "gputrace-helper");
    setsid();
    signal(SIGCHLD, SIG_DFL);
    for (int fd = 0; fd <= (getenv("GPUTRACE_LIBBPF_LOG") ? STDOUT_FILENO : STDERR_FILENO); fd++)
        dup2(null, fd);
    closefrom(HELPER_SOCKET_FD + 1);
    if (!getrlimit(RLIMIT_NOFILE, &files)) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
        /* If we are killed, the kernel releases our highest descriptor first, and links take long. With this
         * copy of the socket, gputrace learns of our end before the probes go. */
        fcntl(HELPER_SOCKET_FD, F_DUPFD_CLOEXEC, (int)MIN(files.rlim_cur, FD_TABLE_SIZE) - 1);
    }
}

/* To win the race with a new process even when every core is busy. Without the right, it is lost
 * more often, which coverage shows. */
static void raise_priority(void)
{
    if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){.sched_priority = 1}))
        setpriority(PRIO_PROCESS, 0, -20);
}

static int start(struct helper *helper, struct reply *reply)
{
    const struct helper_settings *settings = &helper->request.settings;
    bool caller_is_unprivileged = getauxval(AT_SECURE) || !has_capability(CAP_SYS_PTRACE);

    if (strncmp(settings->version, GPUTRACE_VERSION, sizeof(settings->version)) != 0) {
        snprintf(reply->message, sizeof(reply->message),
                 "gputrace-helper is version %s, unlike gputrace. Install the two together",
                 GPUTRACE_VERSION);
        return -EPROTO;
    }
    if (helper->kernel.bpf || settings->ring_bytes > MAX_RING_BYTES || !powerof2(settings->ring_bytes) ||
        settings->max_processes > MAX_TABLE_ENTRIES || settings->max_calls > MAX_TABLE_ENTRIES)
        return -EINVAL;
    int error =
        kernel_load(&helper->kernel, settings, caller_is_unprivileged, reply->message, sizeof(reply->message))
            ?: ring_map(&helper->notices, helper->kernel.notices, NOTICE_RING_BYTES);
    if (error)
        return error;
    helper->follower.kernel = &helper->kernel;
    helper->follower.no_return_probes = settings->no_return_probes;
    helper->follower.exact_heap = settings->exact_heap;
    helper->follower.caller_is_unprivileged = caller_is_unprivileged;
    reply->probe_method = helper->kernel.method;
    raise_priority();
    return 0;
}

static int expect(struct helper *helper, size_t text_size)
{
    const char *text = helper->request.text;
    const char *strings[3];
    size_t at = 0;

    for (size_t i = 0; i < ARRAY_SIZE(strings); i++) {
        const char *end = memchr(text + at, '\0', text_size - at);
        if (!end)
            return -EINVAL;
        strings[i] = text + at;
        at = (size_t)(end - text) + 1;
    }
    return follow_expect(&helper->follower, (pid_t)helper->request.pid, strings[0], strings[1], strings[2]);
}

static void read_notices(struct helper *helper)
{
    ring_read(&helper->notices, ring_end(&helper->notices), follow_notice, &helper->follower);
}

static int reopen_file(const struct request *request)
{
    const struct known_file *file = files_find(request->file.inode, request->file.size);

    return file ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -ENOENT;
}

/* The iterator would go on working after we have ended, when nothing takes ended processes out of
 * the kernel's table. So an unprivileged caller gets a copy of what it says now. */
static int sample_threads(struct helper *helper)
{
    AUTO_CLOSE int iterator = kernel_sample_threads(&helper->kernel);

    if (iterator < 0 || !helper->follower.caller_is_unprivileged)
        return take_fd(&iterator);
    AUTO_CLOSE int copy = memfd_create("threads", MFD_CLOEXEC);
    char chunk[16384];
    for (ssize_t got; copy >= 0 && (got = read(iterator, chunk, sizeof(chunk)));)
        if (got < 0 ? errno != EAGAIN : write(copy, chunk, (size_t)got) != got)
            return -EIO;
    return copy < 0 || lseek(copy, 0, SEEK_SET) ? -errno : take_fd(&copy);
}

static int switch_burst(struct followed *process, bool on)
{
    if (process && !on)
        burst_end(process);
    return !process ? -ESRCH : on ? burst_begin(process) : 0;
}

/* Returns 0, a descriptor to send back, or -errno. */
static int carry_out(struct helper *helper, size_t size, struct reply *reply)
{
    const struct request *request = &helper->request;
    pid_t pid = (pid_t)request->pid;

    if (request->type == REQUEST_START)
        return start(helper, reply) ?: fcntl(helper->kernel.events, F_DUPFD_CLOEXEC, 0);
    if (!helper->notices.data)
        return -EINVAL;
    read_notices(helper);
    switch (request->type) {
    case REQUEST_LAUNCH:
        return follow_launch(&helper->follower, pid);
    case REQUEST_EXPECT:
        return expect(helper, size - BARE_REQUEST_BYTES);
    case REQUEST_ATTACH:
        return follow_attach(&helper->follower, pid, false);
    case REQUEST_SYNC:
        return kernel_note(&helper->kernel, pid, NOTE_LOSS, NULL);
    case REQUEST_LEARN:
        kernel_learn_stack(&helper->kernel, &request->lesson);
        return 0;
    case REQUEST_SAMPLE:
        return sample_threads(helper);
    case REQUEST_BURST:
    case REQUEST_END_BURST:
        return switch_burst(followed_find(&helper->follower, pid), request->type == REQUEST_BURST);
    case REQUEST_DISCOVER:
        return memchr(request->text, '\0', size - BARE_REQUEST_BYTES)
                   ? discover_begin(&helper->follower, request->text)
                   : -EINVAL;
    case REQUEST_FILE:
        return reopen_file(request);
    default:
        return -EINVAL;
    }
}

/* Returns false once gputrace has gone. */
static bool answer(struct helper *helper)
{
    long size = message_receive(HELPER_SOCKET_FD, &helper->request, sizeof(helper->request), NULL, 0);
    struct reply reply = {0};

    if (size < (long)BARE_REQUEST_BYTES)
        return false;
    AUTO_CLOSE int outcome = carry_out(helper, (size_t)size, &reply);
    if (outcome <= 0) {
        reply.error = outcome;
        outcome = -1;
    }
    return helper->request.type == REQUEST_LEARN ||
           !message_send(HELPER_SOCKET_FD, &reply, sizeof(reply), outcome, 0);
}

int helper_serve(void)
{
    static struct helper helper;
    uint64_t next_sweep = 0;

    leave_the_callers_world();
    for (bool serving = true; serving;) {
        struct pollfd sources[] = {{HELPER_SOCKET_FD, POLLIN, 0},
                                   {helper.notices.data ? helper.notices.fd : -1, POLLIN, 0}};
        if (poll(sources, ARRAY_SIZE(sources), HOUSEKEEPING_MS) < 0 && errno != EINTR)
            break;
        /* At real-time priority, spinning on a record that is being written would starve its writer. */
        if (sources[1].revents &&
            !ring_read(&helper.notices, ring_end(&helper.notices), follow_notice, &helper.follower))
            usleep(20);
        if (sources[0].revents)
            serving = answer(&helper);
        files_trim();
        if (helper.notices.data && monotonic_ns() > next_sweep &&
            *helper.notices.consumed == ring_end(&helper.notices)) {
            follow_sweep(&helper.follower);
            next_sweep = monotonic_ns() + HOUSEKEEPING_MS * NS_PER_MS;
        }
    }
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    follow_stop(&helper.follower);
    kernel_unload(&helper.kernel);
    closer_drain();
    return 0;
}
