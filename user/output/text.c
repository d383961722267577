#include "output/text.h"

#include <inttypes.h>
#include <string.h>

#define WIDEST_FUNCTION_COLUMN 44
#define LONGEST_FUNCTION 200
#define LONGEST_CYCLE 4

bool text_wants_colour(FILE *file)
{
    const char *refusal = getenv("NO_COLOR");

    return isatty(fileno(file)) && !(refusal && *refusal) && g_strcmp0(getenv("TERM"), "dumb") != 0;
}

void text_add(struct text *text, enum ink ink, const char *format, ...)
{
    static const char *const codes[] = {
        [INK_ERROR] = "1;31", [INK_WARNING] = "1;33", [INK_NOTE] = "1;36",
        [INK_STRONG] = "1",   [INK_FAINT] = "2",      [INK_HELP] = "1;32",
    };
    bool coloured = text->colour && ink != INK_PLAIN;
    va_list args;

    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    if (coloured)
        g_string_append_printf(text->out, "\033[%sm", codes[ink]);
    escape_append(text->out, raw);
    if (coloured)
        g_string_append(text->out, "\033[0m");
}

void text_end_line(struct text *text)
{
    g_string_append_c(text->out, '\n');
}

static json_object *frame_at(json_object *frames, size_t i)
{
    return json_object_array_get_idx(frames, i);
}

/* What lies beneath main() or a thread's own function is the same in every stack. */
static size_t frames_worth_showing(json_object *frames)
{
    for (size_t i = 0; i < json_count(frames); i++) {
        const char *function = json_get_text(frame_at(frames, i), "function");
        if (!strcmp(function, "main"))
            return i + 1;
        if (i && !strcmp(function, "start_thread"))
            return i;
    }
    return json_count(frames);
}

static void add_frame(struct text *text, json_object *frame, size_t number, int number_width,
                      int function_width)
{
    const char *function = json_get_text(frame, "function");
    const char *file = json_get_text(frame, "file");
    const char *module = json_get_text(frame, "module");

    text_add(text, INK_FAINT, "    #%-*zu ", number_width, number);
    text_add(text, INK_PLAIN, "%-*.*s%s ", function_width, LONGEST_FUNCTION, *function ? function : "?",
             strlen(function) > LONGEST_FUNCTION ? "..." : "");
    if (*file) {
        text_add(text, INK_PLAIN, "%s", strrchr(file, '/') ? strrchr(file, '/') + 1 : file);
        if (json_get(frame, "line"))
            text_add(text, INK_PLAIN, ":%" PRId64, json_get_number(frame, "line"));
        if (strstr(module, ".so"))
            text_add(text, INK_FAINT, " in %s", module);
    } else {
        text_add(text, INK_PLAIN, "%s", module);
        if (!*function && json_get_number(frame, "offset"))
            text_add(text, INK_PLAIN, "+0x%" PRIx64, json_get_number(frame, "offset"));
    }
    text_end_line(text);
}

/* How many frames from `at` on merely repeat the few before them. */
static size_t repeated_frames(json_object *frames, size_t at, size_t count)
{
    for (size_t period = 1; period <= MIN(LONGEST_CYCLE, at); period++) {
        size_t end = at;
        while (end < count && json_object_equal(frame_at(frames, end), frame_at(frames, end - period)))
            end++;
        if (end - at >= 3 * period)
            return (end - at) / period * period;
    }
    return 0;
}

void text_add_frames(struct text *text, json_object *stack)
{
    json_object *frames = json_get(stack, "frames");
    size_t count = frames_worth_showing(frames);
    size_t width = 16;

    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(json_get_text(frame_at(frames, i), "function"));
        width = length < WIDEST_FUNCTION_COLUMN ? MAX(width, length + 1) : width;
    }
    for (size_t i = 0; i < count;) {
        size_t repeated = repeated_frames(frames, i, count);
        if (repeated) {
            text_add(text, INK_FAINT, "    ... %zu more frames of the same recursion", repeated);
            text_end_line(text);
        } else {
            add_frame(text, frame_at(frames, i), i, count > 100 ? 3 : count > 10 ? 2 : 1, (int)width);
        }
        i += repeated ?: 1;
    }
    if (json_get_flag(stack, "cut") && count == json_count(frames)) {
        text_add(text, INK_FAINT, "    %s",
                 count ? "... the stack is cut here" : "(the stack was not taken)");
        text_end_line(text);
    }
}

void text_add_headline(struct text *text, json_object *finding)
{
    const char *severity = json_get_text(finding, "severity");
    bool is_note = !strcmp(severity, "note");

    text_add(text,
             is_note                      ? INK_NOTE
             : !strcmp(severity, "error") ? INK_ERROR
                                          : INK_WARNING,
             "%s[%s]", severity, json_get_text(finding, "kind"));
    text_add(text, is_note ? INK_PLAIN : INK_STRONG, ": %s", json_get_text(finding, "message"));
    if (json_get_flag(finding, "repeated"))
        text_add(text, INK_PLAIN, " (%" PRId64 " times)", json_get_number(finding, "count"));
}

void text_add_finding(struct text *text, json_object *finding)
{
    json_object *previous = NULL;
    json_object *item;

    text_add_headline(text, finding);
    text_end_line(text);
    FOR_EACH_JSON(item, json_get(finding, "details")) {
        text_add(text, INK_PLAIN, "  %s", json_as_text(item));
        text_end_line(text);
    }
    FOR_EACH_JSON(item, json_get(finding, "stacks")) {
        bool repeats = previous && json_count(json_get(item, "frames")) &&
                       json_object_equal(json_get(item, "frames"), json_get(previous, "frames"));
        text_add(text, INK_STRONG, "  %s:",
                 *json_get_text(item, "title") ? json_get_text(item, "title") : json_get_text(item, "role"));
        if (repeats)
            text_add(text, INK_FAINT, " the same stack");
        text_end_line(text);
        if (!repeats)
            text_add_frames(text, item);
        previous = item;
    }
    if (*json_get_text(finding, "help")) {
        text_add(text, INK_HELP, "  help:");
        text_add(text, INK_PLAIN, " %s", json_get_text(finding, "help"));
        text_end_line(text);
    }
    text_end_line(text);
}

char *text_finding_key(int64_t pid, json_object *finding)
{
    return g_strdup_printf("%" PRId64 " %s", pid, json_get_text(finding, "id"));
}
