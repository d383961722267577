/* One process's host memory over time. Pages say how much the heap grows, and sampled blocks say
 * whose it is: each step of growth is divided by the shares that were seen nearest to it. */
#pragma once

#include "model/blocks.h"
#include "model/pages.h"

/* A step waits this many others before it is divided for good, so that later bursts have their say. */
#define FOOTPRINT_STEPS 40

struct heap_step {
    uint64_t time;
    int64_t growth;
    uint64_t touches; /* as `struct pages` had counted by then */
};

struct footprint {
    struct host_sites sites;
    struct pages pages;
    struct blocks blocks;
    uint64_t anonymous, peak_resident;
    struct trend anonymous_trend, heap_trend;
    uint64_t heap_at_last_step, last_rise;
    bool wants_bursts;
    size_t step_count;      /* the heap's growth that has not been divided yet */
    size_t unsampled_steps; /* the first of those, from before the bursts began */
    struct heap_step steps[FOOTPRINT_STEPS];
};

/* A site as it stands, with its share of the growth that has not been divided yet. */
struct host_estimate {
    const struct host_site *site;
    uint64_t bytes;
    struct trend trend;
};

void footprint_init(struct footprint *footprint, size_t most_blocks);
void footprint_clear(struct footprint *footprint);

/* Takes EVENT_HEAP, EVENT_LOSS, and EVENT_MEMORY before the model has. Returns false if a block had
 * to go untracked in an exact count. */
bool footprint_apply(struct footprint *footprint, const struct image *image, const struct event *event);

/* The sites that hold `least` bytes or more, as an array of `struct host_estimate`. */
GArray *footprint_estimate(const struct footprint *footprint, uint64_t now, uint64_t least);
