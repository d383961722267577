#include "output/event_log.h"

#include <inttypes.h>
#include <string.h>

#include "api/spec.h"
#include "output/escape.h"
#include "output/event_text.h"
#include "stack/query.h"

#define FLUSH_AT_BYTES (16 << 10)

/* Below these, each GPU API has the bit of its id. */
enum family {
    FAMILY_GPU = (1 << GPU_API_COUNT) - 1,
    FAMILY_PROCESS = 1 << GPU_API_COUNT,
    FAMILY_THREADS = FAMILY_PROCESS << 1,
    FAMILY_MEMORY = FAMILY_PROCESS << 2,
    FAMILY_SIGNALS = FAMILY_PROCESS << 3,
    FAMILY_HEAP = FAMILY_PROCESS << 4,
    FAMILY_EXIT = FAMILY_PROCESS << 5,
    FAMILY_ALL = (FAMILY_EXIT << 1) - 1,
};

struct event_log {
    struct sink sink;
    unsigned families;
    uint64_t origin; /* the time of the analysis's first process */
    GString *lines;
    GString *line; /* not escaped yet. Between events, it holds a call that may be about to return. */
    struct deed subject;
    unsigned entry_roles;
    uint64_t sp;
};

static unsigned family_named(const char *name)
{
    static const struct {
        const char *name;
        unsigned families;
    } names[] = {{"process", FAMILY_PROCESS}, {"threads", FAMILY_THREADS}, {"memory", FAMILY_MEMORY},
                 {"signals", FAMILY_SIGNALS}, {"heap", FAMILY_HEAP},       {"gpu", FAMILY_GPU},
                 {"exit", FAMILY_EXIT},       {"all", FAMILY_ALL}};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (!g_ascii_strcasecmp(name, names[i].name))
            return names[i].families;
    for (enum api_id api = 0; api < GPU_API_COUNT; api++)
        if (!g_ascii_strcasecmp(name, api_get(api)->name))
            return 1u << api;
    return 0;
}

const char *event_families_parse(const char *list, unsigned *families)
{
    static const char expected[] =
        "a list of process, threads, memory, signals, gpu, opencl, hsa, hip, cuda, exit, heap or all";
    g_auto(GStrv) names = g_strsplit(list ?: "process,threads,memory,signals,gpu", ",", -1);

    for (char **name = names; *name; name++) {
        if (!family_named(g_strstrip(*name)))
            return expected;
        *families |= family_named(*name);
    }
    return *names ? NULL : expected;
}

static unsigned family_of_call(unsigned call)
{
    enum call_action action = call_by_id(call)->action;

    if (api_of_call(call) != API_LIBC)
        return 1u << api_of_call(call);
    if (action == CALL_RUNS_EXIT_HANDLER || action == CALL_FINALIZES)
        return FAMILY_EXIT;
    return action == CALL_EXITS ? FAMILY_PROCESS | FAMILY_EXIT : FAMILY_THREADS;
}

static unsigned family_of(const struct event *event)
{
    switch (event->type) {
    case EVENT_CALL:
        return family_of_call(event->call.call);
    case EVENT_RETURN:
        return family_of_call(event->returned.call);
    case EVENT_THREAD_START:
    case EVENT_THREAD_EXIT:
    case EVENT_THREAD_FOUND:
    case EVENT_JOIN_FAILED:
    case EVENT_THREAD_SETUP_FAILED:
        return FAMILY_THREADS;
    case EVENT_MEMORY: /* without a stack, it is no call but what an attach found */
        return event->stack || event->memory.call != MEMORY_MAP ? FAMILY_MEMORY : 0;
    case EVENT_SIGNAL:
    case EVENT_SIGNAL_ACTION:
        return FAMILY_SIGNALS;
    case EVENT_GPU_FAULT:
        return FAMILY_SIGNALS | FAMILY_GPU;
    case EVENT_HEAP:
        return FAMILY_HEAP;
    case EVENT_LOSS:
    case EVENT_GAP: /* no filter hides a blind spot */
        return FAMILY_ALL;
    case EVENT_THREADS:
        return 0;
    default:
        return FAMILY_PROCESS;
    }
}

struct event_log *event_log_new(struct sink sink, unsigned families)
{
    struct event_log *log = g_new(struct event_log, 1);

    *log = (struct event_log){sink, families, .lines = g_string_new(NULL), .line = g_string_new(NULL)};
    return log;
}

void event_log_free(struct event_log *log)
{
    event_log_drain(log);
    g_string_free(log->lines, true);
    g_string_free(log->line, true);
    g_free(log);
}

void event_log_flush(struct event_log *log)
{
    if (!log->lines->len)
        return;
    FILE *file = log->sink.file(log->sink.context);
    fwrite(log->lines->str, 1, log->lines->len, file);
    fflush(file);
    g_string_truncate(log->lines, 0);
}

static void end_line(struct event_log *log)
{
    const struct place *caller = stack_blame(log->subject.stack, log->entry_roles);
    g_autofree char *place = caller ? place_describe(caller) : NULL;

    if (place)
        g_string_append_printf(log->line, "  in %s", place);
    escape_append(log->lines, log->line->str);
    g_string_append_c(log->lines, '\n');
    g_string_truncate(log->line, 0);
    if (log->lines->len >= FLUSH_AT_BYTES)
        event_log_flush(log);
}

static void end_waiting_call(struct event_log *log)
{
    if (!log->line->len)
        return;
    g_string_append(log->line, " ...");
    end_line(log);
}

void event_log_drain(struct event_log *log)
{
    end_waiting_call(log);
    event_log_flush(log);
}

static void begin_line(struct event_log *log, const struct event *event)
{
    bool is_its_own_thread = event->tid && event->type != EVENT_START;

    log->origin = log->origin ?: event->time;
    log->subject = deed_of(event);
    log->entry_roles = event->type == EVENT_CALL ? 1u << api_of_call(event->call.call) & FAMILY_GPU : 0;
    uint64_t elapsed = time_between(log->origin, event->time);
    g_string_printf(log->line, "%3" PRIu64 ".%06" PRIu64 " %d/%d ", (uint64_t)(elapsed / NS_PER_SECOND),
                    (uint64_t)(elapsed % NS_PER_SECOND / 1000), event->pid,
                    is_its_own_thread ? event->tid : event->pid);
}

static void log_event(void *context, const struct dossier *dossier, const struct event *event)
{
    struct event_log *log = context;

    if (!(family_of(event) & log->families))
        return;
    if (log->line->len && event->type == EVENT_RETURN && event->tid == log->subject.tid &&
        event->returned.sp == log->sp) {
        g_string_append_c(log->line, ' ');
        event_describe_result(log->line, dossier->process, event);
        end_line(log);
        return;
    }
    end_waiting_call(log);
    begin_line(log, event);
    event_describe(log->line, dossier->process, event);
    if (event->type == EVENT_CALL && event->call.awaits_return && api_of_call(event->call.call) != API_LIBC)
        log->sp = event->call.sp;
    else
        end_line(log);
}

static void log_start(void *log, const struct dossier *dossier, const struct event *event)
{
    if (event->type == EVENT_START)
        log_event(log, dossier, event);
}

static void keep_time(void *context, const struct event *event)
{
    struct event_log *log = context;

    if (event->type == EVENT_TICK)
        end_waiting_call(log);
    if (event->type == EVENT_START)
        log->origin = log->origin ?: event->time;
}

void event_log_listen(struct event_log *log, struct analysis *analysis)
{
    log->origin = 0;
    analysis_listen(analysis,
                    (struct listener){log, .event = keep_time, .applying = log_event, .applied = log_start});
}
