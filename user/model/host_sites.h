/* Host memory by the code that holds it. */
#pragma once

#include "model/trend.h"
#include "stack/catalog.h"

/* From the weakest. */
enum evidence {
    EVIDENCE_TOUCHED, /* it was first to write the heap's pages, which other code may hold now */
    EVIDENCE_SAMPLED, /* its blocks were seen to survive, and it has its share of the heap's growth */
    EVIDENCE_MAPPED,  /* it mapped the pages for itself */
    EVIDENCE_EXACT,   /* --heap */
};

struct host_site {
    uint64_t key;
    const struct stack *stack;
    enum evidence evidence;
    uint64_t first_time;
    uint64_t bytes, blocks;
    uint64_t last_mapped; /* when it last mapped memory */
    uint64_t unsettled;   /* touched bytes that sampled blocks may yet explain better */
    struct trend *trend;  /* NULL while it is small */
};

struct host_sites {
    GHashTable *by_key;
};

void host_sites_init(struct host_sites *sites);
void host_sites_clear(struct host_sites *sites);
struct host_site *host_sites_get(struct host_sites *sites, const struct stack *stack, enum evidence evidence,
                                 uint64_t time);

void host_site_note_trend(struct host_site *site, uint64_t time);
