/* One process's part of the timeline, for timeline.c and timeline_calls.c. */
#pragma once

#include "check/analysis.h"
#include "output/trace_events.h"

struct track {
    struct trace_events *events;
    const struct dossier *dossier;
    int pid;             /* in the timeline, where no two processes share one */
    GHashTable *threads; /* the tids whose spans are open */
    GHashTable *handles; /* the open spans */
    GHashTable *marked;  /* the ids of the findings that have a mark */
    int64_t unmatched;   /* open spans less live handles, when they were last compared */
    uint64_t given;      /* the handle in the entry of the call that is returning */
    struct handle_totals counted[GPU_API_COUNT][MAX_HANDLE_TYPES];
};

/* Microseconds since 1970, so that the hosts of a job line up. */
static inline uint64_t track_time(const struct track *track, uint64_t time)
{
    return (time + (uint64_t)track->dossier->host->wall_clock_offset) / 1000;
}

static inline void track_begin(struct track *track, char phase, const char *category, const char *name,
                               pid_t tid, uint64_t time)
{
    trace_events_begin(track->events,
                       (struct trace_event){phase, category, name, track->pid, tid, track_time(track, time)});
}

GHashTable *track_new_handles(void);

/* Calls and releases, before the model has the event. */
void track_calls(struct track *track, const struct event *event);

/* New handles, those that went in bulk, and the counters, after the model has it. */
void track_handles(struct track *track, const struct event *event);

/* The calls that a thread is still in. */
void track_end_calls(struct track *track, pid_t tid, uint64_t time);
void track_end_handles(struct track *track, uint64_t time);
