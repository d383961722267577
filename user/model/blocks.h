/* The allocator's blocks. With --heap all are seen, and each site's bytes are exact. In bursts only
 * some are, and what counts is each site's net flow: blocks made less blocks freed. */
#pragma once

#include "model/event.h"
#include "model/host_sites.h"

struct blocks {
    bool is_exact;
    uint32_t burst;
    size_t most;
    GHashTable *live;    /* by address */
    GHashTable *flows;   /* one for each site and size class */
    GHashTable *classes; /* frees of blocks that we never saw being made, by size class */
};

struct share {
    struct host_site *site;
    double fraction;
};

void blocks_init(struct blocks *blocks, size_t most);
void blocks_clear(struct blocks *blocks);

/* Returns false if a block had to go untracked in an exact count. */
bool blocks_apply(struct blocks *blocks, struct host_sites *sites, const struct event *event);

/* After a loss, or when the heap has stopped growing. */
void blocks_forget(struct blocks *blocks);

/* Lets older bursts count for less. */
void blocks_age(struct blocks *blocks, double factor);

/* How the heap's growth divides among the sites that keep their blocks: an array of `struct share`,
 * which is empty without such evidence. */
GArray *blocks_shares(const struct blocks *blocks);
