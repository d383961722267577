/* The allocator's blocks. With --heap all are seen, and each site's bytes are exact. In bursts only
 * some are, and they are tallied as flows. */
#pragma once

#include "model/event.h"
#include "model/flows.h"

struct blocks {
    bool is_exact;
    uint32_t burst;
    size_t most;
    GHashTable *live; /* by address */
    struct flows flows;
};

void blocks_init(struct blocks *blocks, size_t most);
void blocks_clear(struct blocks *blocks);

/* Returns false if a block had to go untracked in an exact count. */
bool blocks_apply(struct blocks *blocks, struct host_sites *sites, const struct event *event);

/* After a loss, any of them may have been freed. */
void blocks_forget_live(struct blocks *blocks);

/* When the heap has stopped growing. */
void blocks_forget_all(struct blocks *blocks);
