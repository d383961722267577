#include "cli/live_view.h"

#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/words.h"
#include "model/containers.h"
#include "output/text.h"

#define HISTORY 20 /* seconds */
#define MOST_ROWS 12
#define OTHER_LINES 5
#define NAME_WIDTH 18
#define WIDTH_FOR_CHANGE 47
#define WIDTH_FOR_GRAPH (WIDTH_FOR_CHANGE + 2 + HISTORY)
#define WIDTH_FOR_CREATED (WIDTH_FOR_GRAPH + 11)

struct row {
    struct handle_totals totals;
    uint64_t history[HISTORY]; /* of the live count, oldest first */
};

struct live_view {
    const struct analysis *analysis;
    uint64_t start, next_sample;
    size_t samples;
    bool is_drawn, has_unicode;
    struct winsize size; /* as it was drawn */
    struct row handles[GPU_API_COUNT][MAX_HANDLE_TYPES], threads;
    uint64_t unjoined, lost_events, resident_bytes;
    GHashTable *findings; /* the key of each that has been counted */
    size_t errors, warnings;
};

static bool locale_is_utf8(void)
{
    static const char *const names[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        const char *locale = getenv(names[i]);
        if (locale && *locale)
            return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
    }
    return false;
}

struct live_view *live_view_new(const struct analysis *analysis)
{
    if (!isatty(STDERR_FILENO) || !g_strcmp0(getenv("TERM") ?: "dumb", "dumb"))
        return NULL;
    struct live_view *view = g_new0(struct live_view, 1);
    view->analysis = analysis;
    view->start = monotonic_ns();
    view->has_unicode = locale_is_utf8();
    view->findings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return view;
}

void live_view_free(struct live_view *view)
{
    live_view_erase(view);
    if (view)
        g_hash_table_destroy(view->findings);
    g_free(view);
}

void live_view_add_finding(struct live_view *view, pid_t pid, json_object *finding)
{
    const char *severity = json_get_text(finding, "severity");

    if (!view || !strcmp(severity, "note") ||
        !g_hash_table_add(view->findings, text_finding_key(pid, finding)))
        return;
    view->errors += !strcmp(severity, "error");
    view->warnings += !strcmp(severity, "warning");
}

static void push(struct row *row, struct handle_totals totals)
{
    row->totals = totals;
    memmove(row->history, row->history + 1, (HISTORY - 1) * sizeof(*row->history));
    row->history[HISTORY - 1] = totals.live;
}

static struct handle_totals sum_handles(const struct analysis *analysis, struct handle_kind kind)
{
    struct handle_totals sum = {0};
    const struct dossier *dossier;

    FOR_EACH_VALUE(dossier, analysis->running) {
        struct handle_totals own = handles_totals(&dossier->process->handles, kind);
        sum = (struct handle_totals){sum.created + own.created, sum.live + own.live,
                                     sum.live_bytes + own.live_bytes};
    }
    return sum;
}

static void sample(struct live_view *view)
{
    struct handle_totals threads = {0};
    const struct dossier *dossier;

    for (enum api_id api = 0; api < GPU_API_COUNT; api++)
        for (size_t type = 1; type < api_get(api)->type_count; type++)
            push(&view->handles[api][type],
                 sum_handles(view->analysis, (struct handle_kind){api, (uint8_t)type, false}));
    view->unjoined = view->lost_events = view->resident_bytes = 0;
    FOR_EACH_VALUE(dossier, view->analysis->running) {
        threads.live += g_hash_table_size(dossier->process->threads.running);
        threads.created += dossier->process->threads.totals.created;
        view->unjoined += dossier->process->threads.totals.unjoined;
        view->resident_bytes += dossier->process->resident_bytes;
    }
    FOR_EACH_ITEM(dossier, view->analysis->dossiers)
        view->lost_events += dossier->process->coverage.lost_events;
    push(&view->threads, threads);
    view->samples = MIN(view->samples + 1, HISTORY);
}

static void add_graph(const struct live_view *view, GString *line, const struct row *row)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const marks[] = {"_", ".", ",", "-", "=", "+", "*", "#"};
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;

    for (size_t i = HISTORY - view->samples; i < HISTORY; i++) {
        low = MIN(low, row->history[i]);
        high = MAX(high, row->history[i]);
    }
    g_string_append(line, "  ");
    for (size_t i = HISTORY - view->samples; i < HISTORY; i++)
        g_string_append(
            line, (view->has_unicode ? blocks : marks)[(row->history[i] - low) * 7 / MAX(high - low, 7)]);
    g_string_append_printf(line, "%*s", (int)(HISTORY - view->samples), "");
}

/* A line that wrapped would spoil the count of lines to go back up by. */
static void add_line(const struct live_view *view, struct text *text, enum ink ink, const char *line)
{
    g_autofree char *fitting = g_utf8_substring(line, 0, MIN(g_utf8_strlen(line, -1), view->size.ws_col - 1));

    text_end_line(text);
    text_add(text, ink, "%s", g_strchomp(fitting));
}

static void add_row(const struct live_view *view, struct text *text, const char *name, const struct row *row)
{
    g_autoptr(GString) line = g_string_new(NULL);
    int64_t change = (int64_t)(row->totals.live - row->history[HISTORY - view->samples]);

    g_string_printf(line, "%-*.*s %8" PRIu64 " %9s", NAME_WIDTH, NAME_WIDTH, name, row->totals.live,
                    row->totals.live_bytes ? words_for_bytes(row->totals.live_bytes).text : "");
    if (view->size.ws_col > WIDTH_FOR_CHANGE)
        g_string_append_printf(line, change ? " %+9" PRId64 : " %9" PRId64, change);
    if (view->size.ws_col > WIDTH_FOR_GRAPH)
        add_graph(view, line, row);
    if (view->size.ws_col > WIDTH_FOR_CREATED)
        g_string_append_printf(line, " %9" PRIu64, row->totals.created);
    add_line(view, text, INK_PLAIN, line->str);
}

static void add_headings(const struct live_view *view, struct text *text)
{
    g_autoptr(GString) line = g_string_new(NULL);
    guint processes = g_hash_table_size(view->analysis->running);

    g_string_printf(
        line, "%u %s for %s", processes, one_or_many(processes, "process", "processes"),
        words_for_duration(MAX((monotonic_ns() - view->start) / NS_PER_SECOND, 1) * NS_PER_SECOND).text);
    if (view->resident_bytes)
        g_string_append_printf(line, ", %s resident", words_for_bytes(view->resident_bytes).text);
    add_line(view, text, INK_STRONG, line->str);
    g_string_printf(line, "%*s %8s %9s", NAME_WIDTH, "", "live", "bytes");
    if (view->size.ws_col > WIDTH_FOR_CHANGE)
        g_string_append_printf(line, " %9s", "in " G_STRINGIFY(HISTORY) " s");
    if (view->size.ws_col > WIDTH_FOR_GRAPH)
        g_string_append_printf(line, "  %-*s", HISTORY, "trend");
    if (view->size.ws_col > WIDTH_FOR_CREATED)
        g_string_append_printf(line, " %9s", "created");
    add_line(view, text, INK_FAINT, line->str);
}

static int by_live_count(const void *a, const void *b)
{
    return COMPARE((*(const struct row *const *)b)->totals.live,
                   (*(const struct row *const *)a)->totals.live);
}

static void add_handles(const struct live_view *view, struct text *text)
{
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    guint room = (guint)CLAMP(view->size.ws_row - OTHER_LINES - 1, 1, MOST_ROWS);
    const struct row *row;

    for (size_t api = 0; api < GPU_API_COUNT; api++)
        for (size_t type = 0; type < MAX_HANDLE_TYPES; type++)
            if (view->handles[api][type].totals.created)
                g_ptr_array_add(rows, (void *)&view->handles[api][type]);
    /* Rows keep their places for as long as they all fit. */
    if (rows->len > room)
        g_ptr_array_sort(rows, by_live_count);
    FOR_EACH_ITEM(row, rows) {
        size_t index = (size_t)((const char *)row - (const char *)view->handles) / sizeof(*row);
        const struct api *api = api_get((enum api_id)(index / MAX_HANDLE_TYPES));
        bool is_full = rows->len > room && row_index + 1 == room;
        g_autofree char *name =
            is_full ? g_strdup_printf("... %u more types", rows->len - row_index)
                    : g_strdup_printf("%s %s", api->name, api->types[index % MAX_HANDLE_TYPES].name);
        if (is_full) {
            add_line(view, text, INK_FAINT, name);
            return;
        }
        add_row(view, text, name, row);
    }
}

static void add_status(const struct live_view *view, struct text *text)
{
    g_autofree char *line =
        g_strdup_printf("%zu %s, %zu %s, %" PRIu64 " %s, %" PRIu64 " %s", view->errors,
                        one_or_many(view->errors, "error", "errors"), view->warnings,
                        one_or_many(view->warnings, "warning", "warnings"), view->lost_events,
                        view->size.ws_col > WIDTH_FOR_GRAPH ? "events lost" : "lost", view->unjoined,
                        view->size.ws_col > WIDTH_FOR_GRAPH ? "threads unjoined" : "unjoined");

    add_line(view, text,
             view->errors                          ? INK_ERROR
             : view->warnings || view->lost_events ? INK_WARNING
                                                   : INK_PLAIN,
             line);
}

/* The cursor rests on an empty line above the table. Erasing from there needs no count of lines, so it
 * still works after the terminal has been resized and has wrapped them. */
static void draw(struct live_view *view)
{
    g_autoptr(GString) out = g_string_new("\r\033[J");
    struct text text = {out, text_wants_colour(stderr)};
    size_t lines = 0;

    add_headings(view, &text);
    add_handles(view, &text);
    add_row(view, &text, "threads", &view->threads);
    add_status(view, &text);
    for (const char *c = out->str; *c; c++)
        lines += *c == '\n';
    g_string_append_printf(out, "\r\033[%zuA", lines);
    fwrite(out->str, 1, out->len, stderr);
    view->is_drawn = true;
}

/* Under sudo's own terminal or a debugger there may be no foreground to ask about. */
static bool is_in_background(void)
{
    pid_t foreground = tcgetpgrp(STDERR_FILENO);

    return foreground > 0 && foreground != getpgrp();
}

void live_view_update(struct live_view *view)
{
    struct winsize size = {0};
    uint64_t now = monotonic_ns();

    if (!view || (view->is_drawn && now < view->next_sample))
        return;
    if (now >= view->next_sample) {
        view->next_sample = now + NS_PER_SECOND - (now - view->start) % NS_PER_SECOND;
        sample(view);
    }
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    view->size = (struct winsize){.ws_row = size.ws_row ?: 24, .ws_col = size.ws_col ?: 80};
    if (view->size.ws_row > OTHER_LINES && !is_in_background())
        draw(view);
    else
        live_view_erase(view);
}

void live_view_erase(struct live_view *view)
{
    if (view && view->is_drawn && !is_in_background())
        fputs("\r\033[J", stderr);
    if (view)
        view->is_drawn = false;
}
