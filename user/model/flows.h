/* What the bursts saw of each site's blocks, in each of the last few periods. A period is one burst,
 * or a second of a burst that goes on. */
#pragma once

#include "model/host_sites.h"

#define FLOW_PERIODS 16

struct tally {
    float made, bytes_made;
    float freed;    /* in the burst that made them */
    float examined; /* after their burst */
    float changed;  /* of those: rewritten or freed */
    float gone;     /* of those: certainly freed */
};

/* One site's blocks of one size class. */
struct flow {
    uint64_t key;
    struct host_site *site;
    uint32_t size_class;
    struct tally tallies[FLOW_PERIODS];
};

/* The frees, in one size class, of blocks whose maker is not known. */
struct unknown_frees {
    float counts[FLOW_PERIODS];
    const struct stack *last_by;
};

struct period {
    uint64_t first_call, last_call;
};

/* Periods are numbered from the oldest. */
struct flows {
    GHashTable *by_key;
    GHashTable *unknown_frees; /* by size class */
    bool period_is_open;
    size_t period_count;
    struct period periods[FLOW_PERIODS];
};

void flows_init(struct flows *flows);
void flows_clear(struct flows *flows);
void flows_forget(struct flows *flows);

/* Comes before each call is tallied. */
void flows_note_call(struct flows *flows, uint64_t time);
void flows_end_period(struct flows *flows);

/* `size` is the block's as its allocator shows it, and 0 where it does not. */
struct flow *flows_get(struct flows *flows, struct host_site *site, uint64_t size);
void flows_add_unknown_free(struct flows *flows, uint64_t size, const struct stack *stack);

struct tally *flows_latest_tally(const struct flows *flows, struct flow *flow);
const struct unknown_frees *flows_unknown_frees(const struct flows *flows, uint32_t size_class);

/* 0 if there is none. */
size_t flows_period_nearest(const struct flows *flows, uint64_t time);
