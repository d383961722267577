#include "cli/commands.h"
#include "cli/complain.h"
#include "export/exporter.h"
#include "export/listen.h"

#define DEFAULT_REPORT_DIR_BYTES (256 << 20)
#define LARGEST_MAX_SERIES 10000000

static const char usage[] =
    "Serves /metrics, /report and /healthz, and logs each finding as a JSON line on standard output.\n"
    "Without -p, it traces every process that has or later maps a GPU runtime.\n\n"
    "Usage: gputrace export [OPTION...] [-p PID[,PID...] | --cgroup PATH]\n";

#define SETTINGS ((struct export_settings *)target)

static const char *take_address(void *target, const char *value)
{
    SETTINGS->address = value;
    return listen_address_is_valid(value) ? NULL : "ADDR:PORT, such as 127.0.0.1:9839, [::1]:9839 or :9839";
}

static const char *take_cgroup(void *target, const char *value)
{
    SETTINGS->cgroup = value;
    return *value == '/' ? NULL : "a cgroup's path, such as /system.slice";
}

static const char *take_serve_reports(void *target, UNUSED const char *value)
{
    SETTINGS->serves_reports = true;
    return NULL;
}

static const char *take_report_dir(void *target, const char *value)
{
    SETTINGS->report_dir = value;
    return *value ? NULL : "a folder";
}

static const char *take_report_dir_size(void *target, const char *value)
{
    return option_parse_bytes(value, 16 << 10, 1ULL << 40, &SETTINGS->report_dir_bytes);
}

static const char *take_linger(void *target, const char *value)
{
    return option_parse_seconds(value, &SETTINGS->roster.linger_ns);
}

static const char *take_max_series(void *target, const char *value)
{
    guint64 number;

    if (!g_ascii_string_to_unsigned(value, 10, 0, LARGEST_MAX_SERIES, &number, NULL))
        return "a number from 0 to " G_STRINGIFY(LARGEST_MAX_SERIES);
    SETTINGS->roster.max_series = number;
    return NULL;
}

static const struct option_spec cgroup_options[] = {
    {"cgroup", 0, "PATH", "only the GPU processes in this cgroup and below it", take_cgroup},
    {0},
};

static const struct option_spec serving_options[] = {
    {"listen", 0, "ADDR:PORT", "where to listen (127.0.0.1:9839); :PORT is every address", take_address},
    {"web.listen-address", 0, "ADDR:PORT", "the same", take_address},
    {"serve-reports", 0, NULL, "serve /report on an address other than loopback too", take_serve_reports},
    {"report-dir", 0, "DIR", "keep the report of each process with an error or warning, for its user",
     take_report_dir},
    {"report-dir-size", 0, "BYTES", "remove old reports to stay within this size (256M)",
     take_report_dir_size},
    {"linger", 0, "SECONDS", "how long a process's series stay after its end (120)", take_linger},
    {"max-series", 0, "N", "the most per-process series on a page (20000)", take_max_series},
    {0},
};

/* NULL, or why the options do not go together. */
static const char *find_conflict(const struct options *options, const struct export_settings *settings)
{
    if (options->operands[0])
        return "export runs no command. Start it yourself, and give -p PID or nothing";
    if (options->pids->len && settings->cgroup)
        return "give either -p or --cgroup, not both";
    if (settings->report_dir_bytes && !settings->report_dir)
        return "--report-dir-size limits a folder of reports. Give --report-dir DIR too";
    return NULL;
}

int command_export(int argc, char **argv)
{
    AUTO_OPTIONS struct options options;
    struct export_settings settings = {
        .address = "127.0.0.1:9839",
        .roster = {.linger_ns = 120 * NS_PER_SECOND, .max_series = 20000},
    };
    const struct option_group groups[] = {
        {"What to trace", pid_options, &options},
        {NULL, cgroup_options, &settings},
        {"Serving", serving_options, &settings},
        {"Probes and limits", probe_options, &options},
        {0},
    };

    options_init(&options);
    int status = options_parse(&options, argc, argv, groups, usage, false);
    if (status >= 0)
        return status;
    if (find_conflict(&options, &settings)) {
        complain("%s", find_conflict(&options, &settings));
        return STATUS_FAILED;
    }
    settings.report_dir_bytes = settings.report_dir_bytes ?: DEFAULT_REPORT_DIR_BYTES;
    return exporter_run(&options, &settings);
}
