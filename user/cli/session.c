#include "cli/session.h"

#include <errno.h>

#include "cli/complain.h"
#include "output/report.h"
#include "record/recorder.h"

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
    g_clear_pointer(&session->recorder, recorder_free);
    outputs_close(&session->outputs);
    snapshot_free(session->snapshot);
    analysis_free(session->analysis);
    catalog_free(session->catalog);
}

/* Only once tracing works, so that a failed start leaves an older recording alone. All that has been
 * fed by then is the host. */
static void start_recording(struct session *session)
{
    struct event host = {.type = EVENT_HOST, .time = session->analysis->now, .host = session->analysis->host};
    g_autofree char *name = g_strdup(host.host.name);

    session->recorder = recorder_new(session->analysis, out_file_restart(&session->outputs.recording),
                                     session->options->record_limit ?: RECORDING_DEFAULT_LIMIT);
    host.host.name = name;
    analysis_feed(session->analysis, &host);
}

char *session_start_tracing(struct session *session)
{
    char *error = NULL;

    session->tracer = tracer_start(session->analysis, session->options->helper, &error);
    if (session->tracer && session->outputs.recording.file)
        start_recording(session);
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
    outputs_flush_events(&session->outputs);
}

static void write_report(struct session *session, bool files_only)
{
    g_autoptr(json_object) report = report_build(session->analysis);

    if (session->snapshot)
        snapshot_add_to_report(session->snapshot, report);
    outputs_write(&session->outputs, report, files_only);
}

static void write_so_far(struct session *session, bool files_only)
{
    if (!session->tracer)
        return;
    tracer_catch_up(session->tracer);
    if (session->recorder)
        recorder_flush(session->recorder);
    outputs_take_stock(&session->outputs, session->analysis);
    write_report(session, files_only);
}

void session_save(struct session *session)
{
    write_so_far(session, true);
}

void session_report_so_far(struct session *session)
{
    write_so_far(session, false);
}

void session_finish(struct session *session)
{
    if (!session->tracer)
        return;
    tracer_catch_up(session->tracer);
    g_clear_pointer(&session->tracer, tracer_stop);
    const char *dropped = session->recorder ? recorder_finish(session->recorder) : NULL;
    catalog_allow_download(session->catalog);
    outputs_conclude(&session->outputs, session->analysis);
    write_report(session, false);
    if (session->options->records_if_finding && !outputs_have_finding(&session->outputs))
        out_file_discard(&session->outputs.recording);
    else if (dropped)
        complain("%s: %s", session->outputs.recording.path, dropped);
    outputs_explain_gate(&session->outputs);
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

bool attach_or_complain(struct tracer *tracer, const GArray *pids)
{
    for (guint i = 0; i < pids->len; i++) {
        int error = tracer_attach(tracer, g_array_index(pids, pid_t, i));
        if (error && error != -EEXIST) {
            complain_about_pid(g_array_index(pids, pid_t, i), error);
            return false;
        }
    }
    tracer_attach_descendants(tracer);
    return true;
}
