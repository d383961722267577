#include "output/trace_events.h"

#include <inttypes.h>
#include <string.h>

#define FLUSH_AT_BYTES (256 << 10)

static const char head[] = "{\"traceEvents\":[";
static const char tail[] = "\n]}\n";

void trace_events_init(struct trace_events *events, struct sink sink, bool can_seek)
{
    *events = (struct trace_events){sink, can_seek, g_string_new(NULL), 0};
}

void trace_events_flush(struct trace_events *events)
{
    if (!events->buffer->len)
        return;
    FILE *file = events->sink.file(events->sink.context);
    if (events->can_seek)
        g_string_append(events->buffer, tail);
    if (!ferror(file) && fwrite(events->buffer->str, events->buffer->len, 1, file) && !fflush(file) &&
        events->can_seek)
        fseek(file, -(long)strlen(tail), SEEK_CUR);
    g_string_truncate(events->buffer, 0);
}

void trace_events_close(struct trace_events *events)
{
    if (events->count && !events->can_seek)
        g_string_append(events->buffer, tail);
    trace_events_flush(events);
    g_string_free(events->buffer, true);
}

void trace_events_add(struct trace_events *events, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_string_append_vprintf(events->buffer, format, args);
    va_end(args);
}

void trace_events_add_text(struct trace_events *events, const char *text)
{
    escape_append_quoted(events->buffer, text);
}

void trace_events_begin(struct trace_events *events, struct trace_event event)
{
    trace_events_add(
        events, "%s\n{\"ph\":\"%c\",\"cat\":\"%s\",\"pid\":%d,\"tid\":%d,\"ts\":%" PRIu64 ",\"name\":",
        events->count++ ? "," : head, event.phase, event.category, event.pid, event.tid, event.time);
    trace_events_add_text(events, event.name);
}

void trace_events_end(struct trace_events *events)
{
    g_string_append_c(events->buffer, '}');
    if (events->buffer->len >= FLUSH_AT_BYTES)
        trace_events_flush(events);
}
