#include "cli/commands.h"
#include "cli/complain.h"
#include "cli/session.h"

static const char usage[] =
    "Finds lifecycle bugs in GPU programs without changing them.\n\n"
    "Usage: gputrace [OPTION...] -- COMMAND [ARG...]   run a command and trace it\n"
    "       gputrace [OPTION...] -p PID[,PID...]       attach to running processes\n"
    "       gputrace report [OPTION...] FILE...        analyse recordings, or merge a job's\n"
    "       gputrace export [OPTION...]                serve Prometheus metrics\n"
    "       gputrace doctor [-p PID]                   say what works on this machine\n";

/* NULL, or why the options do not go together. */
static const char *find_conflict(const struct options *options)
{
    bool launches = options->operands[0] != NULL;

    if (launches == (options->pids->len > 0))
        return launches ? "give either a command or -p, not both"
                        : "give a command after --, or -p PID. See --help";
    if (launches && options->snapshot)
        return "--snapshot looks at a running process. Give -p PID";
    if (!launches && options->timeout_ns)
        return "--timeout ends a command that gputrace launched. With -p, use --duration";
    if (!launches && (options->user || options->variables->len || options->best_effort))
        return "--user, -E and --best-effort are for a command that gputrace launches, not for -p";
    if (!options->record_path && (options->record_limit || options->records_if_finding))
        return "--record-limit and --record-if-finding need --record FILE";
    return NULL;
}

int command_trace(int argc, char **argv)
{
    AUTO_OPTIONS struct options options;
    const struct option_group groups[] = {
        {"What to trace", pid_options, &options},
        {NULL, run_options, &options},
        {"Reports (in a FILE's name, %p is the PID, %h the host and %q{VAR} a variable)", output_options,
         &options},
        {NULL, record_options, &options},
        {"Gates and suppressions", gate_options, &options},
        {"Probes and limits", probe_options, &options},
        {0},
    };

    options_init(&options);
    int status = options_parse(&options, argc, argv, groups, usage, true);
    if (status >= 0)
        return status;
    if (find_conflict(&options)) {
        complain("%s", find_conflict(&options));
        return STATUS_FAILED;
    }
    return options.pids->len ? session_attach(&options) : session_run_command(&options);
}
