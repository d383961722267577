#include "cli/outputs.h"

#include <string.h>
#include <sys/stat.h>

#include "cli/complain.h"
#include "output/report.h"
#include "output/text.h"

#define MOST_ANNOUNCED 50

static bool are_same_file(const struct out_file *a, const struct out_file *b)
{
    struct stat first;
    struct stat second;

    return a->is_regular && b->is_regular && !fstat(fileno(a->file), &first) &&
           !fstat(fileno(b->file), &second) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool outputs_open(struct outputs *outputs, const struct options *options, const struct path_context *context)
{
    *outputs = (struct outputs){.shown = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    if (!options->text_path)
        out_file_use_stream(&outputs->text, stderr, "standard error");
    else if (!out_file_open(&outputs->text, options->text_path, context))
        return false;
    if (options->json_path && !out_file_open(&outputs->json, options->json_path, context))
        return false;
    if (!are_same_file(&outputs->text, &outputs->json))
        return true;
    complain("-o and --json both name %s. Give each its own file", outputs->json.path);
    return false;
}

void outputs_close(struct outputs *outputs)
{
    out_file_close(&outputs->text);
    out_file_close(&outputs->json);
    g_clear_pointer(&outputs->shown, g_hash_table_destroy);
}

static bool write_text(struct out_file *out, FILE *file, const struct text *text)
{
    fwrite(text->out->str, 1, text->out->len, file);
    return out_file_flush(out);
}

static void announce(void *context, const struct dossier *dossier, const struct finding *finding)
{
    struct outputs *outputs = context;

    if (outputs->announced++ >= MOST_ANNOUNCED)
        return;
    g_autoptr(json_object) object = report_finding(dossier, finding);
    g_autoptr(GString) out = g_string_new(NULL);
    struct text text = {out, text_wants_colour(outputs->text.file)};
    text_add(&text, INK_FAINT, "gputrace: in %s (pid %d):", process_name(dossier->process),
             dossier->process->pid);
    text_end_line(&text);
    if (finding->severity == SEVERITY_NOTE) {
        text_add_headline(&text, object);
        text_end_line(&text);
    } else {
        text_add_finding(&text, object);
        if (!outputs->text.is_regular)
            g_hash_table_add(outputs->shown, text_finding_key(dossier->process->pid, object));
    }
    write_text(&outputs->text, out_file_append(&outputs->text), &text);
}

void outputs_listen(struct outputs *outputs, struct analysis *analysis)
{
    analysis_listen(analysis, (struct listener){outputs, .finding = announce});
}

void outputs_write(struct outputs *outputs, json_object *report, bool files_only)
{
    bool json_failed = false;

    if (outputs->json.file && (outputs->json.is_regular || !files_only)) {
        json_write(out_file_restart(&outputs->json), report);
        json_failed = !out_file_flush(&outputs->json);
    }
    if (files_only && !outputs->text.is_regular)
        return;
    g_autoptr(GString) out = g_string_new(NULL);
    struct text text = {out, text_wants_colour(outputs->text.file)};
    text_add_report(&text, report, outputs->shown);
    /* A full disk must not lose the result. */
    if (!write_text(&outputs->text, out_file_restart(&outputs->text), &text) && !files_only &&
        outputs->text.file != stderr)
        fwrite(out->str, 1, out->len, stderr);
    if (json_failed && outputs->text.file == stderr)
        complain("the JSON report is lost or cut short; the text above is whole");
}
