#include "cli/options.h"

#include <string.h>

#include "output/event_log.h"
#include "record/recorder.h"

#define LARGEST_PID (1 << 30)
#define LARGEST_KERNEL_TABLE (1 << 22)

void options_init(struct options *options)
{
    *options = (struct options){
        .pids = g_array_new(false, false, sizeof(pid_t)),
        .variables = g_ptr_array_new(),
        .suppression_paths = g_ptr_array_new(),
        .helper = {.ring_bytes = 64 << 20,
                   .stack_bytes = 128 << 10,
                   .max_processes = 16384,
                   .max_calls = 8192},
        .limits = {.handles = 4000000, .released = 100000},
        .max_stacks = 1000000,
        .checks = {.lock_hang_ns = 10 * NS_PER_SECOND, .call_hang_ns = 300 * NS_PER_SECOND},
    };
}

void options_clear(struct options *options)
{
    g_array_unref(options->pids);
    g_ptr_array_unref(options->variables);
    g_ptr_array_unref(options->suppression_paths);
}

#define OPTIONS ((struct options *)target)

#define SWITCH(function, field)                                                                              \
    static const char *function(void *target, UNUSED const char *value)                                      \
    {                                                                                                        \
        OPTIONS->field = true;                                                                               \
        return NULL;                                                                                         \
    }

#define TEXT(function, field)                                                                                \
    static const char *function(void *target, const char *value)                                             \
    {                                                                                                        \
        OPTIONS->field = value;                                                                              \
        return *value ? NULL : "a name";                                                                     \
    }

SWITCH(take_snapshot, snapshot)
SWITCH(take_best_effort, best_effort)
SWITCH(take_no_return_probes, helper.no_return_probes)
SWITCH(take_heap, helper.exact_heap)
TEXT(take_pprof_path, pprof_path)
TEXT(take_text_path, text_path)
TEXT(take_json_path, json_path)
TEXT(take_user, user)
TEXT(take_timeline_path, timeline_path)
TEXT(take_generated_path, generated_path)
TEXT(take_record_path, record_path)
SWITCH(take_lists_unused, lists_unused)
SWITCH(take_records_if_finding, records_if_finding)

static const char *take_events(void *target, const char *value)
{
    return event_families_parse(value, &OPTIONS->event_families);
}

static const char *take_error_exitcode(void *target, const char *value)
{
    guint64 number;

    if (!g_ascii_string_to_unsigned(value, 10, 1, 255, &number, NULL))
        return "a status from 1 to 255";
    OPTIONS->error_exitcode = (int)number;
    return NULL;
}

static const char *take_fail_on(void *target, const char *value)
{
    OPTIONS->error_exitcode = OPTIONS->error_exitcode ?: 1;
    return gate_parse(&OPTIONS->gate, value);
}

static const char *take_exit_on_finding(void *target, UNUSED const char *value)
{
    OPTIONS->error_exitcode = OPTIONS->error_exitcode ?: 1;
    OPTIONS->exits_on_finding = true;
    return NULL;
}

static const char *take_suppressions(void *target, const char *value)
{
    g_ptr_array_add(OPTIONS->suppression_paths, (void *)value);
    return *value ? NULL : "a name";
}

static const char *take_record_limit(void *target, const char *value)
{
    return option_parse_bytes(value, RECORDING_LEAST_LIMIT, 1ULL << 40, &OPTIONS->record_limit);
}

static const char *take_pids(void *target, const char *value)
{
    g_auto(GStrv) words = g_strsplit_set(value, ", \n", -1);
    guint before = OPTIONS->pids->len;

    for (char **word = words; *word; word++) {
        guint64 number;
        if (!**word)
            continue;
        if (!g_ascii_string_to_unsigned(*word, 10, 1, LARGEST_PID, &number, NULL))
            return "process ids with commas between them";
        g_array_append_vals(OPTIONS->pids, &(pid_t){(pid_t)number}, 1);
    }
    return OPTIONS->pids->len > before ? NULL : "a process id";
}

static const char *take_duration(void *target, const char *value)
{
    return option_parse_seconds(value, &OPTIONS->duration_ns);
}

static const char *take_timeout(void *target, const char *value)
{
    return option_parse_seconds(value, &OPTIONS->timeout_ns);
}

static const char *take_hang_after(void *target, const char *value)
{
    const char *expected = option_parse_seconds(value, &OPTIONS->checks.lock_hang_ns);

    OPTIONS->checks.call_hang_ns = OPTIONS->checks.lock_hang_ns;
    return expected;
}

static const char *take_variable(void *target, const char *value)
{
    g_ptr_array_add(OPTIONS->variables, (void *)value);
    return *value != '=' && strchr(value, '=') ? NULL : "VAR=VALUE";
}

static const char *take_ring_size(void *target, const char *value)
{
    uint64_t bytes = 0;
    const char *expected = option_parse_bytes(value, 256 << 10, 1 << 30, &bytes);

    if (!expected)
        OPTIONS->helper.ring_bytes = 1ULL << g_bit_storage(bytes - 1);
    return expected;
}

static const char *take_stack_bytes(void *target, const char *value)
{
    uint64_t bytes = 0;
    const char *expected = option_parse_bytes(value, 256, STACK_MAX_BYTES, &bytes);

    OPTIONS->helper.stack_bytes = (uint32_t)bytes;
    return expected;
}

static const char *take_limit(void *target, const char *value)
{
    const char *equals = strchr(value, '=');
    guint64 number;

    if (!equals || !g_ascii_string_to_unsigned(equals + 1, 10, 1, INT32_MAX, &number, NULL))
        return "NAME=N, with N from 1 up";
    if (g_str_has_prefix(value, "processes=") && number <= LARGEST_KERNEL_TABLE)
        OPTIONS->helper.max_processes = (uint32_t)number;
    else if (g_str_has_prefix(value, "calls=") && number <= LARGEST_KERNEL_TABLE)
        OPTIONS->helper.max_calls = (uint32_t)number;
    else if (g_str_has_prefix(value, "handles="))
        OPTIONS->limits.handles = number;
    else if (g_str_has_prefix(value, "released="))
        OPTIONS->limits.released = number;
    else if (g_str_has_prefix(value, "stacks="))
        OPTIONS->max_stacks = number;
    else
        return "handles=N, released=N or stacks=N, or processes=N or calls=N up to 4194304";
    return NULL;
}

const struct option_spec pid_options[] = {
    {"pid", 'p', "PID[,PID...]", "the running processes, with their descendants", take_pids},
    {0},
};

const struct option_spec run_options[] = {
    {"duration", 'd', "SECONDS", "report and stop tracing after this long; the target runs on",
     take_duration},
    {"timeout", 0, "SECONDS", "report after this long, then end the command as timeout(1) does",
     take_timeout},
    {"exit-on-finding", 0, NULL, "report at the first finding that counts, and end the command",
     take_exit_on_finding},
    {"snapshot", 0, NULL, "with -p: show what every thread is doing now", take_snapshot},
    {"user", 0, "NAME", "run the command as this user (default: whoever ran sudo)", take_user},
    {"env", 'E', "VAR=VALUE", "set a variable for the command; sudo resets PATH and LD_*", take_variable},
    {"best-effort", 0, NULL, "if tracing cannot start, say so and run the command untraced",
     take_best_effort},
    {0},
};

const struct option_spec output_options[] = {
    {"output", 'o', "FILE", "write the text report to FILE instead of standard error", take_text_path},
    {"json", 0, "FILE", "write the JSON report as well (- is standard output)", take_json_path},
    {"pprof", 0, "FILE", "write live host bytes, device bytes and handles by stack, for pprof",
     take_pprof_path},
    {"timeline", 0, "FILE", "write threads, calls and handles over time, for Perfetto", take_timeline_path},
    {"events", 0, "[=FAMILY,...]", "print each event; a family is process, threads, memory, gpu, ...",
     take_events},
    {0},
};

const struct option_spec gate_options[] = {
    {"error-exitcode", 0, "N", "exit with N if there is an unsuppressed error or warning",
     take_error_exitcode},
    {"fail-on", 0, "LIST", "what counts: error, warning, KIND, incomplete; no-growth, no-KIND", take_fail_on},
    {"suppressions", 0, "FILE", "accept the findings that FILE describes; may be repeated",
     take_suppressions},
    {"gen-suppressions", 0, "FILE", "write rules that accept this run's errors and warnings",
     take_generated_path},
    {"unused-suppressions", 0, NULL, "list the rules that matched nothing", take_lists_unused},
    {0},
};

const struct option_spec record_options[] = {
    {"record", 0, "FILE", "write a recording, for `gputrace report` on any machine", take_record_path},
    {"record-limit", 0, "BYTES", "the most that the recording may hold (1G)", take_record_limit},
    {"record-if-finding", 0, NULL, "keep the recording only if a finding counts", take_records_if_finding},
    {0},
};

const struct option_spec probe_options[] = {
    {"hang-after", 0, "SECONDS", "how long a thread may be stuck (10 on a lock, 300 in a GPU call)",
     take_hang_after},
    {"heap", 0, NULL, "track every malloc and free exactly (slow)", take_heap},
    {"no-return-probes", 0, NULL, "never touch a return address; new handles are then not seen",
     take_no_return_probes},
    {"ring-size", 0, "BYTES", "room for events that have not been read yet (64M)", take_ring_size},
    {"stack-bytes", 0, "BYTES", "how much of a stack to copy for unwinding (128K)", take_stack_bytes},
    {"limit", 0, "NAME=N", "size a table: processes, calls, handles, released or stacks", take_limit},
    {0},
};
