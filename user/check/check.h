/* What a family of findings must provide. Checks do no I/O: they see events and the model. */
#pragma once

#include <json-c/json.h>

#include "check/finding.h"
#include "model/process.h"

struct check_settings {
    uint64_t lock_hang_ns, call_hang_ns;
};

enum check_id {
    CHECK_MISUSE,
    CHECK_API_ERRORS,
    CHECK_PROTECTION,
    CHECK_UNLOAD,
    CHECK_CRASH,
    CHECK_HANGS,
    CHECK_HANDLE_LEAKS,
    CHECK_THREAD_LEAKS,
    CHECK_MEMORY, /* after CHECK_CRASH, whose OOM kill it explains */
    CHECK_COUNT,
};

/* One process, and what has been found in it. */
struct dossier {
    struct process *process;
    struct findings findings; /* those that have happened; `judge` adds those that stand */
    struct analysis *analysis;
    const struct check_settings *settings;
    const struct host_event *host;
    void *states[CHECK_COUNT]; /* each check's own; dropped at an exec */
    GHashTable *announced;
    struct memory_summary *last_memory; /* NULL while it runs */
};

enum occasion {
    OCCASION_WATCHING,    /* once a second: add only what must be told at once, and be quick */
    OCCASION_INTERRUPTED, /* the process still runs, or was killed, and might have cleaned up later */
    OCCASION_FINISHED,    /* it exited or exec'd, and has had its chance */
};

/* Every function is optional. */
struct check {
    uint64_t events; /* a bit for each type that `observe` wants */

    /* Comes before the model has applied the event. */
    void (*observe)(struct dossier *dossier, const struct event *event);

    /* Adds to `standing` what follows from the state as it is. Changes nothing else. */
    void (*judge)(struct dossier *dossier, struct findings *standing, enum occasion occasion, uint64_t now);

    void (*free_state)(void *state);
};

#define EVENT_BIT(type) (1ULL << (type))

extern const struct check check_misuse, check_api_errors, check_protection, check_unload, check_crash,
    check_hangs, check_handle_leaks, check_thread_leaks, check_memory;

/* Has a new or changed finding shown now, and not only in the report. Errors are, without this. */
void dossier_announce(struct dossier *dossier, const struct finding *finding);

/* For OCCASION_WATCHING: true the first time that it is asked about `subject`. */
bool dossier_is_news(struct dossier *dossier, const void *subject);
