#include "stack/range_index.h"

#include <stdlib.h>

struct range {
    uint64_t start;
    uint64_t end;
    uint32_t value;
};

void range_index_add(struct range_index *index, uint64_t start, uint64_t end, uint32_t value)
{
    struct range range = {start, end, value};

    if (start >= end)
        return;
    if (!index->ranges)
        index->ranges = g_array_new(false, false, sizeof(range));
    g_array_append_val(index->ranges, range);
}

static int compare_winner_last(const void *left, const void *right)
{
    const struct range *a = left;
    const struct range *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end > b->end ? -1 : 1;
    return (a->value > b->value) - (a->value < b->value);
}

/* Cuts the ranges into pieces that do not overlap, each with the value of its winner. */
void range_index_seal(struct range_index *index)
{
    g_autoptr(GArray) sorted = g_steal_pointer(&index->ranges);
    size_t depth = 0;
    uint64_t covered = 0;

    if (!sorted)
        return;
    /* The ranges already passed make room for the stack of those that are still open. */
    struct range *ranges = &g_array_index(sorted, struct range, 0);
    qsort(ranges, sorted->len, sizeof(*ranges), compare_winner_last);
    for (size_t i = 0; i <= sorted->len; i++) {
        uint64_t next = i < sorted->len ? ranges[i].start : UINT64_MAX;
        while (depth > 0 && covered < next) {
            const struct range *open = &ranges[depth - 1];
            range_index_add(index, covered, MIN(open->end, next), open->value);
            covered = MAX(covered, MIN(open->end, next));
            if (open->end <= next)
                depth--;
        }
        covered = next;
        if (i < sorted->len)
            ranges[depth++] = ranges[i];
    }
}

static int compare_address(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct range *range = element;

    return address < range->start ? -1 : address >= range->end;
}

bool range_index_find(const struct range_index *index, uint64_t address, uint32_t *value)
{
    if (!index->ranges)
        return false;
    const struct range *range =
        bsearch(&address, index->ranges->data, index->ranges->len, sizeof(*range), compare_address);
    if (range)
        *value = range->value;
    return range != NULL;
}

void range_index_clear(struct range_index *index)
{
    if (index->ranges)
        g_array_unref(g_steal_pointer(&index->ranges));
}
