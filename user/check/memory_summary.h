/* Shared by the two halves of the memory check. */
#pragma once

#include "check/memory.h"
#include "model/footprint.h"

struct memory_state {
    struct footprint footprint;
    uint64_t unwaited; /* commands enqueued since the last wait */
    struct deed last_enqueue;
    uint64_t calls; /* of GPU runtimes */
    struct trend calls_trend;
    uint64_t next_watch;
};

/* Whether the site keeps growing, and the process with it. */
bool memory_site_grows(const struct footprint *footprint, const struct host_estimate *estimate, uint64_t now,
                       struct growth *growth);

struct memory_summary *memory_summarize_state(const struct dossier *dossier);
