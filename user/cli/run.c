/* gputrace -- COMMAND. To its caller, gputrace behaves as the command would. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "cli/complain.h"
#include "cli/session.h"

/* A launcher's SIGKILL follows its SIGTERM, so the files are written even if the command lingers. */
#define SAVE_AFTER_SIGTERM_NS (300 * NS_PER_MS)

struct run {
    struct session session;
    struct launch launch;
    int signals;
    int status;
    bool has_ended, timed_out, was_ended, stop_was_asked;
    uint64_t report_at, timeout_at, save_at;
};

static int take_signals(void)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    sigset_t taken;

    sigfillset(&taken);
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        sigdelset(&taken, faults[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &taken, NULL);
    return signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
}

static void act_on_self(int number)
{
    sigset_t only;

    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
}

/* The shell waits for us, so when job control stops the command, we stop too. A stop that was aimed
 * at the command alone will be undone for it alone. */
static void check_command(struct run *run)
{
    int status;

    while (!run->has_ended && waitpid(run->launch.pid, &status, WNOHANG | WUNTRACED) > 0) {
        if (!WIFSTOPPED(status)) {
            run->has_ended = true;
            run->status = status;
        } else if (run->stop_was_asked) {
            run->stop_was_asked = false;
            act_on_self(WSTOPSIG(status));
        }
    }
}

static void take_signal(struct run *run, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    /* The terminal signals the whole process group, but a hang-up only the session's leader. */
    bool reached_command = signal->ssi_code == SI_KERNEL && !(number == SIGHUP && getsid(0) == getpid());
    bool is_our_own = (pid_t)signal->ssi_pid == getpid() || (pid_t)signal->ssi_pid == run->launch.pid;

    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
        run->stop_was_asked = true;
    if (number == SIGCONT)
        run->stop_was_asked = false;
    if (number != SIGCHLD && !reached_command && !is_our_own && !run->has_ended)
        kill(run->launch.pid, number);
    if ((number == SIGTERM || number == SIGINT || number == SIGHUP) && !run->save_at)
        run->save_at = monotonic_ns() + SAVE_AFTER_SIGTERM_NS;
}

/* timeout(1) signals a process group. Ours is the caller's, so the traced processes are named. */
static void end_command(struct run *run)
{
    g_autoptr(GList) pids = NULL;

    run->was_ended = true;
    if (run->session.tracer) {
        session_finish(&run->session);
        pids = g_hash_table_get_keys(run->session.analysis->running);
    }
    if (!g_list_find(pids, GINT_TO_POINTER(run->launch.pid)))
        pids = g_list_prepend(pids, GINT_TO_POINTER(run->launch.pid));
    for (const GList *pid = pids; pid; pid = pid->next) {
        kill(GPOINTER_TO_INT(pid->data), SIGTERM);
        kill(GPOINTER_TO_INT(pid->data), SIGCONT);
    }
}

static bool has_come(uint64_t *time)
{
    if (!*time || monotonic_ns() < *time)
        return false;
    *time = 0;
    return true;
}

static void wait_for_command(struct run *run)
{
    struct signalfd_siginfo signal;

    for (check_command(run); !run->has_ended;) {
        uint64_t next =
            MIN(MIN(run->report_at - 1, run->timeout_at - 1), run->save_at - 1) + 1; /* 0 is never */
        session_step(&run->session, run->signals, next);
        bool was_signalled = false;
        for (; read(run->signals, &signal, sizeof(signal)) == sizeof(signal); was_signalled = true)
            take_signal(run, &signal);
        if (was_signalled)
            check_command(run);
        if (run->has_ended)
            break;
        if (has_come(&run->save_at))
            session_save(&run->session);
        if (has_come(&run->timeout_at)) {
            run->timed_out = true;
            end_command(run);
        }
        if (has_come(&run->report_at))
            session_finish(&run->session);
        if (run->session.outputs.must_stop && !run->was_ended &&
            analysis_running(run->session.analysis, run->launch.pid)) {
            run->timeout_at = 0;
            end_command(run);
        }
    }
}

/* If the ring lost the command's end, or tracing had failed, waiting for it still tells. */
static void finish(struct run *run)
{
    struct tracer *tracer = run->session.tracer;

    if (!tracer)
        return;
    tracer_read_ring(tracer);
    tracer_feed(tracer, &(struct event){EVENT_EXIT, run->launch.pid, run->launch.pid, monotonic_ns(),
                                        .exit.status = (uint32_t)run->status});
    session_finish(&run->session);
}

/* Returns false if the command is not to be started. */
static bool start_tracing(struct run *run, char **environment)
{
    const struct options *options = run->session.options;
    g_autofree char *failure = session_start_tracing(&run->session);
    int error =
        failure ? 0
                : tracer_follow_launch(run->session.tracer, run->launch.pid, options->operands, environment);

    if (error)
        failure = g_strdup_printf("cannot trace the command: %s. Try `gputrace doctor`, or sudo",
                                  g_strerror(-error));
    if (!failure)
        return true;
    g_clear_pointer(&run->session.tracer, tracer_stop);
    complain("%s%s", failure, options->best_effort ? ". The command runs untraced" : "");
    return options->best_effort;
}

static int refuse_command(const char *name, int error)
{
    if (error == ENOENT)
        complain("cannot run %s: it, or its interpreter, was not found. Check the path; sudo resets PATH, "
                 "and -E PATH=... sets it",
                 name);
    else
        complain("cannot run %s: %s. Check that it is a program that the user may execute", name,
                 g_strerror(error));
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

/* Returns an exit status, or the command's fatal signal as a negative number. */
static int trace_command(struct run *run, const struct options *options, char **environment,
                         const struct identity *owner)
{
    bool opened = session_open(&run->session, options,
                               &(struct path_context){run->launch.pid, environment, owner, false});

    if (!opened && options->best_effort)
        complain("the command runs untraced");
    if (opened ? !start_tracing(run, environment) : !options->best_effort) {
        launch_cancel(&run->launch);
        return STATUS_FAILED;
    }
    uint64_t start = monotonic_ns();
    run->report_at = options->duration_ns ? start + options->duration_ns : 0;
    run->timeout_at = options->timeout_ns ? start + options->timeout_ns : 0;
    int error = launch_release(&run->launch);
    if (error) {
        launch_cancel(&run->launch);
        return refuse_command(options->operands[0], error);
    }
    wait_for_command(run);
    finish(run);
    if (run->timed_out)
        return STATUS_TIMED_OUT;
    if (outputs_exit_status(&run->session.outputs))
        return outputs_exit_status(&run->session.outputs);
    return WIFSIGNALED(run->status) ? -WTERMSIG(run->status) : WEXITSTATUS(run->status);
}

static int die_of(int number)
{
    prctl(PR_SET_DUMPABLE, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    act_on_self(number);
    return 128 + number;
}

int session_run_command(const struct options *options)
{
    __attribute__((cleanup(identity_clear))) struct identity user;
    __attribute__((cleanup(identity_clear))) struct identity owner;
    g_autofree char *failure = NULL;
    struct run run = {0};

    identity_find(&owner, NULL, NULL);
    if (!identity_find(&user, options->user, &failure)) {
        complain("%s", failure);
        return STATUS_FAILED;
    }
    g_auto(GStrv) environment = launch_environment(&user, options->variables);
    int error = launch_prepare(&run.launch, options->operands, environment, &user);
    if (error) {
        complain("cannot start a process: %s. Check `ulimit -u` and `ulimit -n`", g_strerror(-error));
        return STATUS_FAILED;
    }
    AUTO_CLOSE int signals = run.signals = take_signals();
    int status = trace_command(&run, options, environment, &owner);
    session_close(&run.session);
    return status < 0 ? die_of(-status) : status;
}
