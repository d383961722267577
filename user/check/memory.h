/* What a process's memory consists of, and memory-growth. */
#pragma once

#include "check/check.h"
#include "model/host_sites.h"

#define SPARK_POINTS 12

struct memory_site {
    const struct stack *stack;
    unsigned entry_roles; /* to look past, for whose it is */
    bool is_host, is_device_memory, is_growing;
    enum evidence evidence;
    uint64_t bytes, count; /* of blocks or handles; 0 if unknown */
    uint64_t first_time;
    uint8_t spark[SPARK_POINTS]; /* from 0 to 100, over the process's life */
};

struct memory_summary {
    bool is_exact;
    uint64_t peak_resident, resident, peak_device, device;
    GArray *sites; /* largest first; handles without bytes too */
};

/* As the process stands, or as it ended. */
struct memory_summary *memory_summarize(const struct dossier *dossier);
void memory_summary_free(struct memory_summary *summary);

/* Whether the heap is growing, so that the allocator's probes are worth their cost. */
bool memory_wants_bursts(const struct dossier *dossier);
