#include "merge/input.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "output/report.h"

#define BLOCK_BYTES 65536
#define BLANKS " \t\r\n"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_tokener, json_tokener_free)

static bool is_json(FILE *file)
{
    int first = ungetc(getc(file), file);

    return first > 0 && strchr("{" BLANKS, first);
}

static char *too_large(void)
{
    return g_strdup_printf("is past the limits of a JSON report: %u MiB, and %d objects and arrays. Give the "
                           "recording instead",
                           INPUT_MAX_JSON_BYTES >> 20, INPUT_MAX_JSON_CONTAINERS);
}

static char *read_text(FILE *file, GString *text)
{
    char block[BLOCK_BYTES];
    struct stat status;
    size_t containers = 0;

    if (!fstat(fileno(file), &status) && status.st_size > INPUT_MAX_JSON_BYTES)
        return too_large();
    for (size_t size; (size = fread(block, 1, sizeof(block), file));) {
        for (size_t i = 0; i < size; i++)
            containers += block[i] == '{' || block[i] == '[';
        if (text->len + size > INPUT_MAX_JSON_BYTES || containers > INPUT_MAX_JSON_CONTAINERS)
            return too_large();
        g_string_append_len(text, block, (gssize)size);
    }
    return ferror(file) ? g_strdup_printf("cannot be read: %s. Copy it again", g_strerror(errno)) : NULL;
}

static char *parse(const GString *text, json_object **value)
{
    g_autoptr(json_tokener) tokener = json_tokener_new();
    const char *valid_to;

    if (!g_utf8_validate_len(text->str, text->len, &valid_to))
        return g_strdup_printf("is not valid JSON at byte %td: it is not UTF-8. Copy it again",
                               valid_to - text->str);
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    *value = json_tokener_parse_ex(tokener, text->str, (int)text->len);
    enum json_tokener_error error = json_tokener_get_error(tokener);
    if (error == json_tokener_continue)
        return g_strdup(
            "is JSON that is cut short. Copy it again, or give the recording, which survives a cut");
    if (error != json_tokener_success)
        return g_strdup_printf("is not valid JSON at byte %zu: %s. Give a file from --record or --json",
                               json_tokener_get_parse_end(tokener), json_tokener_error_desc(error));
    return NULL;
}

static bool is_array_of_objects(json_object *array)
{
    json_object *item;

    FOR_EACH_JSON(item, array)
        if (!json_object_is_type(item, json_type_object))
            return false;
    return json_object_is_type(array, json_type_array);
}

static char *check_shape(json_object *report)
{
    json_object *processes = json_get(report, "processes");
    int64_t schema = json_get_number(report, "schema");
    json_object *process;

    if (schema > REPORT_SCHEMA)
        return g_strdup_printf("is a report of schema %" PRId64
                               ", and this gputrace reads up to schema %d. Use a newer gputrace",
                               schema, REPORT_SCHEMA);
    bool is_report = schema > 0 && is_array_of_objects(processes);
    FOR_EACH_JSON(process, processes)
        is_report &=
            is_array_of_objects(json_get(process, "findings")) &&
            (!json_get(process, "suppressed") || is_array_of_objects(json_get(process, "suppressed")));
    if (!is_report)
        return g_strdup("is JSON, but not a gputrace report. Give a file from --record or --json");
    if (!json_count(processes))
        return g_strdup("holds no process. Trace again, and check that tracing starts");
    return NULL;
}

char *input_open(struct input *input, FILE *file)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char *error = NULL;

    *input = (struct input){.file = file};
    if (is_json(file))
        return read_text(file, text) ?: parse(text, &input->report) ?: check_shape(input->report);
    input->replay = replay_open(file, &error);
    return error;
}

void input_close(struct input *input)
{
    json_object_put(input->report);
    replay_free(input->replay);
    close_file(&input->file);
}

char *input_finish(struct input *input)
{
    char *error = input->replay ? replay_run(input->replay) : NULL;

    if (input->replay && !error)
        input->report = report_build(replay_analysis(input->replay));
    return error;
}

pid_t input_first_pid(const struct input *input)
{
    if (input->replay)
        return replay_first_pid(input->replay);
    return (pid_t)json_get_number(json_object_array_get_idx(json_get(input->report, "processes"), 0), "pid");
}
