/* The resident anonymous pages, known from one in every TOUCH_SAMPLE_BYTES. A page belongs to the
 * code that mapped it for itself, or else it is the heap's and we know only who touched it first. */
#pragma once

#include "model/host_sites.h"
#include "model/process.h"

struct pages {
    GTree *samples;
    uint64_t total, heap; /* in bytes */
    GArray *unsettled;    /* addresses of heap samples that sampled blocks may yet explain */
    GArray *maybe_huge;
};

void pages_init(struct pages *pages);
void pages_clear(struct pages *pages);

/* Takes EVENT_MEMORY before the model has, HEAP_TOUCHED, HEAP_DISCARDED and HEAP_RESIDENT. */
void pages_apply(struct pages *pages, struct host_sites *sites, const struct image *image,
                 const struct event *event);

/* If the heap's latest pages are `explained`, whoever touched them first no longer counts. */
void pages_settle(struct pages *pages, bool explained);
