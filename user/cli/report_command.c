/* gputrace report: the report of one recording, or of a job's recordings and JSON reports merged. */
#include <errno.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/complain.h"
#include "cli/outputs.h"
#include "merge/input.h"
#include "merge/job.h"

#define PROGRESS_EVERY_NS (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

static const char usage[] =
    "Gives a recording's report again, on any machine and without privileges. Given several recordings or\n"
    "JSON reports, it merges them: the earliest failure first, and each finding once, with its ranks.\n\n"
    "Usage: gputrace report [OPTION...] FILE...   (- is standard input)\n";

struct progress {
    bool is_wanted, is_shown;
    uint64_t next_time;
};

static void show_progress(struct progress *progress, size_t done, size_t total)
{
    if (!progress->is_wanted || (progress->is_shown && monotonic_ns() < progress->next_time))
        return;
    fprintf(stderr, ERASE_LINE "gputrace: reading %zu of %zu", done + 1, total);
    progress->is_shown = true;
    progress->next_time = monotonic_ns() + PROGRESS_EVERY_NS;
}

static void erase_progress(struct progress *progress)
{
    if (progress->is_shown)
        fputs(ERASE_LINE, stderr);
    progress->is_shown = false;
}

static bool needs_events(const struct options *options)
{
    return options->timeline_path || options->pprof_path || options->event_families;
}

static char *open_input(struct input *input, const char *path, const struct options *options)
{
    FILE *file = strcmp(path, "-") != 0 ? fopen(path, "re") : fdopen(dup(STDIN_FILENO), "r");

    if (!file)
        return g_strdup_printf("cannot be read: %s. Check the path", g_strerror(errno));
    char *error = input_open(input, file);
    if (!error && !input->replay && needs_events(options))
        return g_strdup(
            "is a JSON report, which holds no events for --timeline, --pprof or --events. Give the "
            "recording");
    return error;
}

static char *finish_input(struct input *input, struct outputs *outputs)
{
    if (input->replay)
        outputs_listen(outputs, replay_analysis(input->replay));
    char *error = input_finish(input);
    if (input->replay)
        outputs_conclude(outputs, replay_analysis(input->replay));
    return error;
}

static bool is_an_input(const struct out_file *out, char **paths)
{
    struct stat status;

    for (char **path = paths; *path; path++)
        if (!stat(*path, &status) && out_file_is(out, &status))
            return true;
    return false;
}

/* `--json rank*.gputrace`, with the name of the output forgotten, would destroy the first rank's. */
static bool open_outputs(struct outputs *outputs, const struct options *options, pid_t pid)
{
    const struct out_file *const files[] = {&outputs->text, &outputs->json, &outputs->timeline_file,
                                            &outputs->pprof_file, &outputs->generated};

    if (!outputs_open(outputs, options, &(struct path_context){pid, environ, NULL, false}))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        if (files[i]->is_regular &&
            (is_recording(files[i]->path) || is_an_input(files[i], options->operands))) {
            complain("%s is a recording or an input, and would be overwritten. Name another file to write",
                     files[i]->path);
            return false;
        }
    }
    return true;
}

/* Writing is all that this command is for, so unlike a live run it fails if it could not. */
static int conclude(struct outputs *outputs, json_object *report, bool lacks_input)
{
    outputs_write(outputs, report, false);
    outputs_explain_gate(outputs);
    bool lacks_output = outputs->text.has_failed || outputs->json.has_failed ||
                        outputs->timeline_file.has_failed || outputs->pprof_file.has_failed ||
                        outputs->generated.has_failed;
    return lacks_input || lacks_output ? STATUS_FAILED : outputs_exit_status(outputs);
}

static int report_one(struct outputs *outputs, const struct options *options)
{
    const char *path = options->operands[0];
    AUTO_INPUT struct input input = {0};
    g_autofree char *error = open_input(&input, path, options);

    if (!error && !open_outputs(outputs, options, input_first_pid(&input)))
        return STATUS_FAILED;
    if (!error && !(error = finish_input(&input, outputs)))
        return conclude(outputs, input.report, false);
    complain("%s %s", path, error);
    return STATUS_FAILED;
}

static char *merge_input(struct job *job, const char *path, struct outputs *outputs)
{
    AUTO_INPUT struct input input = {0};
    char *error = open_input(&input, path, outputs->options) ?: finish_input(&input, outputs);

    if (error)
        return error;
    /* Before the merge, so that an accepted error is nobody's failure. */
    suppressions_apply(outputs->suppressions, input.report);
    return g_strdup(job_add(job, path, input.report));
}

static int report_many(struct outputs *outputs, const struct options *options)
{
    size_t count = g_strv_length(options->operands);
    struct progress progress = {.is_wanted = isatty(STDERR_FILENO) &&
                                             g_strcmp0(getenv("TERM"), "dumb") != 0 &&
                                             !options->event_families};
    bool lacks_input = false;

    if (!open_outputs(outputs, options, getpid()))
        return STATUS_FAILED;
    /* Every rank would tell of the same findings as they happen. */
    outputs->is_quiet = true;
    struct job *job = job_new();
    for (size_t i = 0; i < count; i++) {
        show_progress(&progress, i, count);
        g_autofree char *error = merge_input(job, options->operands[i], outputs);
        if (!error)
            continue;
        erase_progress(&progress);
        complain("%s %s", options->operands[i], error);
        job_add_unread(job, options->operands[i], error);
        lacks_input = true;
    }
    erase_progress(&progress);
    g_autoptr(json_object) report = job_finish(job);
    job_free(job);
    return report ? conclude(outputs, report, lacks_input) : STATUS_FAILED;
}

int command_report(int argc, char **argv)
{
    AUTO_OPTIONS struct options options;
    const struct option_group groups[] = {
        {"Reports", output_options, &options},
        {"Gates and suppressions", gate_options, &options},
        {0},
    };
    struct outputs outputs = {0};

    options_init(&options);
    int status = options_parse(&options, argc, argv, groups, usage, false);
    if (status >= 0)
        return status;
    if (!options.operands[0]) {
        complain("give one or more recordings or JSON reports. See gputrace report --help");
        return STATUS_FAILED;
    }
    status = options.operands[1] ? report_many(&outputs, &options) : report_one(&outputs, &options);
    outputs_close(&outputs);
    return status;
}
