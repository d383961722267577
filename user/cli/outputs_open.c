/* Opens every output and reads the suppressions before anything runs, so that a mistake costs no run. */
#include "cli/complain.h"
#include "cli/outputs.h"
#include "model/containers.h"
#include "output/event_log.h"
#include "output/pprof.h"
#include "output/timeline.h"

struct wanted_file {
    const char *option, *pattern;
    struct out_file *out;
};

static bool collides(const struct wanted_file *file, const struct wanted_file *earlier,
                     const struct outputs *outputs)
{
    struct stat status;

    if (!earlier->out->file)
        return false;
    if (file->out->file == earlier->out->file)
        return earlier->out != &outputs->text;
    return !fstat(fileno(earlier->out->file), &status) && out_file_is(file->out, &status);
}

static bool spares_suppressions(const struct wanted_file *file, const struct options *options)
{
    struct stat status;
    const char *path;

    FOR_EACH_ITEM(path, options->suppression_paths) {
        if (!stat(path, &status) && out_file_is(file->out, &status)) {
            complain("%s would overwrite the suppressions in %s. Name another file, and append it afterwards",
                     file->option, path);
            return false;
        }
    }
    return true;
}

static bool open_files(struct outputs *outputs, const struct path_context *context)
{
    const struct options *options = outputs->options;
    const struct wanted_file files[] = {
        {"-o", options->text_path, &outputs->text},
        {"--json", options->json_path, &outputs->json},
        {"--timeline", options->timeline_path, &outputs->timeline_file},
        {"--pprof", options->pprof_path, &outputs->pprof_file},
        {"--gen-suppressions", options->generated_path, &outputs->generated},
        {"--record", options->record_path, &outputs->recording},
    };

    for (const struct wanted_file *file = files; file < files + ARRAY_SIZE(files); file++) {
        if (!file->pattern)
            continue;
        if (!out_file_open(file->out, file->pattern, context) || !spares_suppressions(file, options))
            return false;
        for (const struct wanted_file *earlier = files; earlier < file; earlier++) {
            if (collides(file, earlier, outputs)) {
                complain("%s and %s both name %s. Give each its own file", earlier->option, file->option,
                         file->out->path);
                return false;
            }
        }
        if ((file->out == &outputs->pprof_file || file->out == &outputs->recording) &&
            isatty(fileno(file->out->file))) {
            complain("%s writes binary data, and not to a terminal. Name a file", file->option);
            return false;
        }
    }
    if (!options->text_path)
        out_file_use_stream(&outputs->text, stderr, "standard error");
    if (!options->records_if_finding || outputs->recording.is_regular)
        return true;
    complain("--record-if-finding cannot take back what went to %s. Name a file", outputs->recording.path);
    return false;
}

static bool load_suppressions(struct outputs *outputs)
{
    const char *path;

    if (outputs->options->suppression_paths->len)
        outputs->suppressions = suppressions_new();
    FOR_EACH_ITEM(path, outputs->options->suppression_paths) {
        g_autofree char *error = suppressions_load(outputs->suppressions, path);
        if (error) {
            complain("%s", error);
            return false;
        }
    }
    if (outputs->suppressions || !outputs->options->lists_unused)
        return true;
    complain("--unused-suppressions needs --suppressions FILE");
    return false;
}

bool outputs_open(struct outputs *outputs, const struct options *options, const struct path_context *context)
{
    *outputs = (struct outputs){.options = options,
                                .shown = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    return load_suppressions(outputs) && open_files(outputs, context);
}

void outputs_close(struct outputs *outputs)
{
    struct out_file *const files[] = {&outputs->text,       &outputs->json,      &outputs->timeline_file,
                                      &outputs->pprof_file, &outputs->generated, &outputs->recording};

    g_clear_pointer(&outputs->view, live_view_free);
    g_clear_pointer(&outputs->events, event_log_free);
    if (outputs->timeline) {
        g_clear_pointer(&outputs->timeline, timeline_free);
        out_file_flush(&outputs->timeline_file);
    }
    g_clear_pointer(&outputs->pprof, pprof_free);
    g_clear_pointer(&outputs->suppressions, suppressions_free);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        out_file_close(files[i]);
    g_clear_pointer(&outputs->shown, g_hash_table_destroy);
}
