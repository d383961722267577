/* gputrace -p PID */
#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/signals.h"
#include "cli/complain.h"
#include "cli/session.h"
#include "trace/labels.h"
#include "trace/look.h"

static bool attach_all(struct session *session)
{
    g_autofree char *failure = session_start_tracing(session);

    if (failure) {
        complain("%s", failure);
        return false;
    }
    return attach_or_complain(session->tracer, session->options->pids);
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

int session_attach(const struct options *options)
{
    pid_t first = g_array_index(options->pids, pid_t, 0);
    g_auto(GStrv) environment = labels_read_environment(first);
    __attribute__((cleanup(identity_clear))) struct identity owner;
    __attribute__((cleanup(session_close))) struct session session = {0};
    AUTO_CLOSE int signals = signals_take_for_stopping(SIGUSR1);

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
