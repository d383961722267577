/* What was probed in one process and what was missed. */
#pragma once

#include "base/util.h"
#include "model/event.h"

struct covered_library {
    enum api_id api;
    const struct module *module;
};

/* A runtime's library that is mapped and has no probes yet. */
struct unprobed_library {
    struct covered_library library;
    uint64_t since; /* 0 if it is older than the attach, which is a gap already */
    bool inherited;
};

struct coverage {
    uint64_t lost_events;
    GPtrArray *gaps;
    GPtrArray *fork_gaps; /* dropped at an exec, which undoes whatever was missed */
    GArray *libraries;    /* of struct covered_library: mapped and probed */
    GArray *probes;       /* of struct probes_event */
    GArray *unprobed;
};

void coverage_init(struct coverage *coverage);
void coverage_clear(struct coverage *coverage);

/* The same text is kept once. */
void coverage_add_gap(struct coverage *coverage, const char *format, ...) PRINTF_LIKE(2, 3);

/* The probes that a call event names, or NULL if they are not all in place yet. */
const struct probes_event *coverage_probes(const struct coverage *coverage, uint16_t library);

/* Each returns the APIs, as `1 << api_id`, that may have been called unseen.
 * `idle_apis` are those that cannot have made a handle yet. */
unsigned coverage_load(struct coverage *coverage, const struct module *module, uint64_t time, bool inherited);
unsigned coverage_add_probes(struct coverage *coverage, const struct event *event, unsigned idle_apis);

void coverage_exec(struct coverage *coverage);

/* All gaps as of now. The caller frees the array, which owns its strings. */
GPtrArray *coverage_gaps(const struct coverage *coverage, unsigned idle_apis);
