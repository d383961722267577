/* A live trace: starts the helper, reads the ring, and feeds the analysis with events. */
#pragma once

#include <poll.h>

#include "base/proc.h"
#include "base/ring.h"
#include "check/analysis.h"
#include "stack/known.h"
#include "trace/helper_link.h"

/* What the tracer needs to know of a process, beside the model. */
struct traced {
    pid_t pid;
    uint64_t lost;
    uint64_t program_entry, loader_base, vdso; /* from its last exec */
    char *cgroup;
    bool lacks_stacks;
    uint64_t resident, resident_sampled, resident_changed;
    struct heap_watch *heap; /* NULL until its allocator is probed */
};

struct tracer {
    struct analysis *analysis; /* borrowed */
    struct helper_link helper;
    struct ring ring;
    int wakeups;
    bool copies_every_stack; /* to compare the slow path with the fast one */
    bool failed;             /* the helper went away, and nothing more is seen */
    uint64_t next_tick, last_busy;
    GHashTable *traced;        /* by PID */
    GHashTable *copied_stacks; /* by tid: the stack for its next record */
    GHashTable *arrays;        /* by tid: what a call is filling */
    struct known_stacks *known;
    struct looker *looker;
    const struct module *vdso;
};

/* Call it before any thread exists: the helper is a fork. NULL on failure, with the cause and the remedy in
 * `*error`, which the caller frees. */
struct tracer *tracer_start(struct analysis *analysis, struct helper_settings settings, char **error);
void tracer_stop(struct tracer *tracer);

/* Traces a child of ours that has not exec'd `argv` yet. Returns 0 or -errno. */
int tracer_follow_launch(struct tracer *tracer, pid_t pid, char *const *argv, char *const *environment);

/* Traces a running process. Returns 0, or -errno; -EEXIST if it is traced already. */
int tracer_attach(struct tracer *tracer, pid_t pid);
void tracer_attach_descendants(struct tracer *tracer);

/* From now on traces every process that maps a GPU runtime, and no other. `cgroup`, as
 * "/system.slice", narrows that and may be NULL. Returns 0, or -errno; -EPERM without root. */
int tracer_discover(struct tracer *tracer, const char *cgroup);

/* Waits until there are events, one of `others` is ready or `deadline` has come, and then feeds the
 * analysis with all that is due. A `deadline` of 0 is none. */
void tracer_step(struct tracer *tracer, struct pollfd *others, size_t other_count, uint64_t deadline);

/* Brings the analysis up to now, losses included, as a report needs. */
void tracer_catch_up(struct tracer *tracer);

/* For the files of trace/. */

void tracer_feed(struct tracer *tracer, const struct event *event);
void tracer_report_gap(struct tracer *tracer, pid_t pid, const char *format, ...) PRINTF_LIKE(3, 4);
void tracer_read_ring(struct tracer *tracer);
struct traced *tracer_add(struct tracer *tracer, pid_t pid);
const struct layout *tracer_layout(const struct tracer *tracer, pid_t pid);

/* Tells the analysis of a process that is already running. */
struct traced *tracer_describe(struct tracer *tracer, pid_t pid);
