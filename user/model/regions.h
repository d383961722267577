/* One process's address ranges: who mapped each, who last changed its protection, and who tried to.
 * Neighbours with the same history merge, so the model follows the mappings and not the calls. */
#pragma once

#include "model/event.h"
#include "model/handles.h"

struct region {
    uint64_t start, end;
    uint32_t protection;
    uint16_t facts;  /* enum memory_fact */
    bool is_mapping; /* false for a part of the heap or the program, known only from an mprotect */
    struct deed mapped;
    struct deed protected; /* its time is 0 if the protection is the mapping's */
    struct deed failed;    /* the last mprotect since then, if it failed */
    int32_t failed_error;
    uint32_t failed_protection;
    bool is_stack;        /* mapped with MAP_STACK, as glibc's thread stacks are */
    bool is_failure_only; /* nothing else is known of it, neither its protection nor that it is mapped */
};

struct regions {
    GTree *by_start;
    uint64_t program_break;
};

void regions_init(struct regions *regions);
void regions_clear(struct regions *regions);
void regions_copy(struct regions *to, const struct regions *from);

/* Returns false if there were too many, and all have been forgotten. */
bool regions_apply(struct regions *regions, const struct event *event);

const struct region *regions_at(const struct regions *regions, uint64_t address);

/* The first region that ends after `address`, or NULL. */
const struct region *regions_from(const struct regions *regions, uint64_t address);

/* The call that gave the region its protection. */
static inline struct deed region_protector(const struct region *region)
{
    return region->protected.time ? region->protected : region->mapped;
}
