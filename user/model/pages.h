/* The resident anonymous pages, known from one in every TOUCH_SAMPLE_BYTES. A page belongs to the
 * code that mapped it for itself, or else it is the heap's and we know only who touched it first. */
#pragma once

#include "model/host_sites.h"
#include "model/process.h"

struct pages {
    GTree *samples;
    uint64_t total, heap; /* in bytes */
    uint64_t touches;     /* how many heap samples there have ever been */
    GArray *unsettled;    /* addresses of the latest of those, which sampled blocks may yet explain */
    GArray *maybe_huge;
};

void pages_init(struct pages *pages);
void pages_clear(struct pages *pages);

/* Takes EVENT_MEMORY before the model has, HEAP_TOUCHED, HEAP_DISCARDED and HEAP_RESIDENT. */
void pages_apply(struct pages *pages, struct host_sites *sites, const struct image *image,
                 const struct event *event);

bool pages_in_heap(const struct image *image, uint64_t address);

/* Settles the first `touches` samples. If they are `explained`, whoever touched them no longer counts. */
void pages_settle(struct pages *pages, uint64_t touches, bool explained);
