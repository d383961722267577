/* Finds the innermost of many address ranges, which may nest or overlap, by one binary search. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed. Add every range, seal it once, then search. */
struct range_index {
    GArray *ranges;
};

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value);

/* Where ranges overlap, the later start wins, then the earlier end, then the greater value. */
void range_index_seal(struct range_index *index);

bool range_index_find(const struct range_index *index, uint64_t address, uint32_t *value);
void range_index_clear(struct range_index *index);
