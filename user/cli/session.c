#include "cli/session.h"

#include <errno.h>

#include "cli/complain.h"
#include "output/report.h"

bool session_open(struct session *session, const struct options *options, const struct path_context *context)
{
    *session = (struct session){.options = options, .catalog = catalog_new(options->max_stacks)};
    session->analysis = analysis_new(session->catalog, options->limits, options->checks);
    if (!outputs_open(&session->outputs, options, context))
        return false;
    outputs_listen(&session->outputs, session->analysis);
    if (options->snapshot)
        session->snapshot = snapshot_new(session->analysis);
    return true;
}

void session_close(struct session *session)
{
    g_clear_pointer(&session->tracer, tracer_stop);
    outputs_close(&session->outputs);
    snapshot_free(session->snapshot);
    analysis_free(session->analysis);
    catalog_free(session->catalog);
}

char *session_start_tracing(struct session *session)
{
    char *error = NULL;

    session->tracer = tracer_start(session->analysis, session->options->helper, &error);
    return error;
}

void session_step(struct session *session, int signals, uint64_t deadline)
{
    struct pollfd source = {signals, POLLIN, 0};

    if (session->tracer)
        tracer_step(session->tracer, &source, 1, deadline);
    else
        poll(&source, 1,
             deadline ? (int)MIN(time_between(monotonic_ns(), deadline) / NS_PER_MS + 1, INT32_MAX) : -1);
}

static void write_report(struct session *session, bool files_only)
{
    g_autoptr(json_object) report = report_build(session->analysis);

    if (session->snapshot)
        snapshot_add_to_report(session->snapshot, report);
    outputs_write(&session->outputs, report, files_only);
}

void session_save(struct session *session)
{
    if (!session->tracer)
        return;
    tracer_catch_up(session->tracer);
    write_report(session, true);
}

void session_finish(struct session *session)
{
    if (!session->tracer)
        return;
    tracer_catch_up(session->tracer);
    g_clear_pointer(&session->tracer, tracer_stop);
    catalog_allow_download(session->catalog);
    write_report(session, false);
}

void complain_about_pid(pid_t pid, int error)
{
    long leader = proc_status_number(pid, "Tgid");

    if (error == -ESRCH && leader > 0 && leader != pid)
        complain("%d is a thread. Use -p %ld, its process", pid, leader);
    else if (error == -ESRCH && leader > 0)
        complain("process %d has ended, or is a kernel thread. Check the PID with ps", pid);
    else if (error == -ESRCH)
        complain("there is no process %d. Check the PID with ps; in a container, use the container's own",
                 pid);
    else if (error == -EPERM || error == -EACCES)
        complain("you may not trace process %d. Run gputrace with sudo", pid);
    else if (error == -E2BIG)
        complain("no room for process %d. Raise --limit processes=N", pid);
    else
        complain("cannot trace process %d: %s. Try `gputrace doctor -p %d`", pid, g_strerror(-error), pid);
}
