/* gputrace -p PID */
#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/file.h"
#include "cli/complain.h"
#include "cli/session.h"
#include "trace/look.h"

#define MAX_ENVIRONMENT_BYTES (4 << 20)

static char **environment_of(pid_t pid)
{
    size_t size = 0;
    AUTO_FREE char *text = file_read(MAX_ENVIRONMENT_BYTES, &size, "/proc/%d/environ", pid);
    GPtrArray *variables = g_ptr_array_new();

    for (size_t at = 0; at < size; at += strlen(text + at) + 1)
        g_ptr_array_add(variables, g_strdup(text + at));
    g_ptr_array_add(variables, NULL);
    return (char **)g_ptr_array_free(variables, false);
}

static bool attach_all(struct session *session)
{
    const GArray *pids = session->options->pids;
    g_autofree char *failure = session_start_tracing(session);

    if (failure) {
        complain("%s", failure);
        return false;
    }
    for (guint i = 0; i < pids->len; i++) {
        int error = tracer_attach(session->tracer, g_array_index(pids, pid_t, i));
        if (error && error != -EEXIST) {
            complain_about_pid(g_array_index(pids, pid_t, i), error);
            return false;
        }
    }
    tracer_attach_descendants(session->tracer);
    return true;
}

static void watch(struct session *session, int signals)
{
    uint64_t length = session->options->duration_ns;
    uint64_t deadline = length ? monotonic_ns() + length : 0;
    struct signalfd_siginfo signal;

    if (isatty(STDERR_FILENO))
        complain("tracing; Ctrl-C stops it and prints the report");
    if (!session->options->event_families)
        outputs_show_live_view(&session->outputs, session->analysis);
    while (g_hash_table_size(session->analysis->running) && !session->tracer->failed &&
           !session->outputs.must_stop && (!deadline || monotonic_ns() < deadline)) {
        session_step(session, signals, deadline);
        if (read(signals, &signal, sizeof(signal)) != sizeof(signal))
            live_view_update(session->outputs.view);
        else if (signal.ssi_signo == SIGUSR1)
            session_report_so_far(session);
        else
            break;
    }
    live_view_erase(session->outputs.view);
}

static int take_signals(void)
{
    sigset_t taken;

    sigemptyset(&taken);
    sigaddset(&taken, SIGINT);
    sigaddset(&taken, SIGTERM);
    sigaddset(&taken, SIGUSR1);
    /* Under nohup it stays ignored. */
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        sigaddset(&taken, SIGHUP);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigprocmask(SIG_BLOCK, &taken, NULL);
    return signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
}

int session_attach(const struct options *options)
{
    pid_t first = g_array_index(options->pids, pid_t, 0);
    g_auto(GStrv) environment = environment_of(first);
    __attribute__((cleanup(identity_clear))) struct identity owner;
    __attribute__((cleanup(session_close))) struct session session = {0};
    AUTO_CLOSE int signals = take_signals();

    identity_find(&owner, NULL, NULL);
    for (guint i = 0; i < options->pids->len; i++) {
        if (kill(g_array_index(options->pids, pid_t, i), 0) && errno == ESRCH) {
            complain_about_pid(g_array_index(options->pids, pid_t, i), -ESRCH);
            return STATUS_FAILED;
        }
    }
    if (!session_open(&session, options, &(struct path_context){first, environment, &owner, true}) ||
        !attach_all(&session))
        return STATUS_FAILED;
    if (options->snapshot)
        looker_look_closely(session.tracer->looker);
    else
        watch(&session, signals);
    session_finish(&session);
    return outputs_exit_status(&session.outputs);
}
