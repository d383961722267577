/* Writes Trace Event JSON as a stream. */
#pragma once

#include <sys/types.h>

#include "base/util.h"
#include "output/json.h"
#include "output/sink.h"

struct trace_events {
    struct sink sink;
    bool can_seek; /* the file is then whole JSON after every write */
    GString *buffer;
    uint64_t count;
};

void trace_events_init(struct trace_events *events, struct sink sink, bool can_seek);
void trace_events_flush(struct trace_events *events);

/* Ends the JSON, if it was begun, and frees the buffer. */
void trace_events_close(struct trace_events *events);

struct trace_event {
    char phase;
    const char *category, *name;
    int pid, tid;
    uint64_t time; /* in microseconds */
};

/* Begins an event. Further members follow, each with a comma before it, and then trace_events_end(). */
void trace_events_begin(struct trace_events *events, struct trace_event event);
void trace_events_add(struct trace_events *events, const char *format, ...) PRINTF_LIKE(2, 3);

/* A JSON string, from any bytes. */
void trace_events_add_text(struct trace_events *events, const char *text);
void trace_events_end(struct trace_events *events);
