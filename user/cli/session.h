/* One live trace, from the first probe to the report. */
#pragma once

#include "cli/outputs.h"
#include "output/snapshot.h"
#include "trace/tracer.h"

struct session {
    const struct options *options;
    struct outputs outputs;
    struct catalog *catalog;
    struct analysis *analysis;
    struct tracer *tracer; /* NULL before tracing starts, and after it stops */
    struct snapshot *snapshot;
    struct recorder *recorder;
};

/* Complains and returns false on failure. Either way, call session_close(). */
bool session_open(struct session *session, const struct options *options, const struct path_context *context);
void session_close(struct session *session);

/* Returns NULL, or why tracing cannot start, for the caller to free. */
char *session_start_tracing(struct session *session);

/* Waits for events, for `signals` (a signalfd) or until `deadline`, which may be 0. */
void session_step(struct session *session, int signals, uint64_t deadline);

/* Writes the report so far to the outputs that are files, and goes on. */
void session_save(struct session *session);

/* Writes the report so far to every output, and goes on. */
void session_report_so_far(struct session *session);

/* Stops tracing and writes the report. Does nothing the second time. */
void session_finish(struct session *session);

/* Each returns gputrace's exit status. */
int session_run_command(const struct options *options);
int session_attach(const struct options *options);

/* Why a process cannot be traced, with the remedy. */
void complain_about_pid(pid_t pid, int error);

/* Attaches to the processes and their descendants. Returns false at the first that cannot be traced. */
bool attach_or_complain(struct tracer *tracer, const GArray *pids);
