#include "model/regions.h"

#include <sys/mman.h>

#include "base/util.h"
#include "model/containers.h"

#define MAX_REGIONS (1 << 20)
#define PAGE_BYTES 4096ULL

static int compare_starts(const void *a, const void *b, UNUSED void *context)
{
    return COMPARE((uintptr_t)a, (uintptr_t)b);
}

void regions_init(struct regions *regions)
{
    *regions = (struct regions){g_tree_new_full(compare_starts, NULL, NULL, g_free), 0};
}

void regions_clear(struct regions *regions)
{
    g_clear_pointer(&regions->by_start, g_tree_destroy);
}

static struct region *insert(struct regions *regions, const struct region *region)
{
    struct region *copy = g_memdup2(region, sizeof(*region));

    g_tree_insert(regions->by_start, GSIZE_TO_POINTER(copy->start), copy);
    return copy;
}

void regions_copy(struct regions *to, const struct regions *from)
{
    for (GTreeNode *node = g_tree_node_first(from->by_start); node; node = g_tree_node_next(node))
        insert(to, g_tree_node_value(node));
    to->program_break = from->program_break;
}

static struct region *first_from(const struct regions *regions, uint64_t address)
{
    GTreeNode *after = g_tree_upper_bound(regions->by_start, GSIZE_TO_POINTER(address));
    GTreeNode *before = after ? g_tree_node_previous(after) : g_tree_node_last(regions->by_start);

    if (before && ((struct region *)g_tree_node_value(before))->end > address)
        return g_tree_node_value(before);
    return after ? g_tree_node_value(after) : NULL;
}

static struct region *holding(const struct regions *regions, uint64_t address)
{
    struct region *region = first_from(regions, address);

    return region && region->start <= address ? region : NULL;
}

const struct region *regions_from(const struct regions *regions, uint64_t address)
{
    return first_from(regions, address);
}

const struct region *regions_at(const struct regions *regions, uint64_t address)
{
    return holding(regions, address);
}

static void split_at(struct regions *regions, uint64_t address)
{
    struct region *lower = holding(regions, address);

    if (!lower || lower->start == address)
        return;
    struct region upper = *lower;
    upper.start = lower->end = address;
    insert(regions, &upper);
}

/* Of two changes by the same code, the later one's time stands for both. */
static void merge_at(struct regions *regions, uint64_t address)
{
    struct region *lower = holding(regions, address - 1);
    struct region *upper = holding(regions, address);

    if (!lower || !upper || lower == upper || lower->protection != upper->protection ||
        lower->mapped.time != upper->mapped.time || lower->is_mapping != upper->is_mapping ||
        lower->facts != upper->facts || lower->protected.stack != upper->protected.stack ||
        lower->failed.time != upper->failed.time || lower->is_stack != upper->is_stack ||
        lower->is_failure_only != upper->is_failure_only)
        return;
    if (upper->protected.time > lower->protected.time)
        lower->protected = upper->protected;
    lower->end = upper->end;
    g_tree_remove(regions->by_start, GSIZE_TO_POINTER(upper->start));
}

static void erase(struct regions *regions, uint64_t start, uint64_t end)
{
    split_at(regions, start);
    split_at(regions, end);
    for (struct region *region; (region = first_from(regions, start)) && region->start < end;)
        g_tree_remove(regions->by_start, GSIZE_TO_POINTER(region->start));
}

static void protect(struct regions *regions, uint64_t start, uint64_t end, const struct memory_event *call,
                    struct deed deed)
{
    split_at(regions, start);
    split_at(regions, end);
    for (uint64_t at = start; at < end;) {
        struct region *region = first_from(regions, at);
        if (!region || region->start > at) {
            uint64_t hole_end = region ? MIN(region->start, end) : end;
            region = insert(regions, &(struct region){.start = at, .end = hole_end, .is_failure_only = true});
        }
        if (call->error) {
            region->failed = deed;
            region->failed_error = call->error;
            region->failed_protection = call->protection;
        } else {
            region->protection = call->protection & (PROT_READ | PROT_WRITE | PROT_EXEC);
            region->protected = deed;
            region->is_failure_only = false;
            region->failed = (struct deed){0};
        }
        uint64_t next = region->end;
        merge_at(regions, at);
        at = next;
    }
    merge_at(regions, end);
}

static uint64_t end_of(uint64_t start, uint64_t length)
{
    uint64_t end = (start + length + PAGE_BYTES - 1) & ~(PAGE_BYTES - 1);

    return end < start ? start : end;
}

static void place(struct regions *regions, struct region region)
{
    erase(regions, region.start, region.end);
    if (region.start < region.end)
        insert(regions, &region);
}

static void remap(struct regions *regions, const struct memory_event *call, struct deed deed)
{
    const struct region *old = holding(regions, call->old_start);
    struct region moved = old && !old->is_failure_only
                              ? *old
                              : (struct region){.protection = PROT_READ | PROT_WRITE, .is_mapping = true};

    if (!(call->flags & MREMAP_DONTUNMAP))
        erase(regions, call->old_start, end_of(call->old_start, call->old_length));
    moved.start = call->start;
    moved.end = end_of(call->start, call->length);
    moved.mapped = deed;
    place(regions, moved);
}

bool regions_apply(struct regions *regions, const struct event *event)
{
    const struct memory_event *call = &event->memory;
    struct deed deed = {event->stack, event->time, event->tid};
    uint64_t end = end_of(call->start, call->length);

    if (call->call == MEMORY_MAP) {
        place(regions, (struct region){call->start, end, call->protection, call->facts, true, .mapped = deed,
                                       .is_stack = (call->flags & MAP_STACK) != 0});
    } else if (call->call == MEMORY_REMAP) {
        remap(regions, call, deed);
    } else if (call->call == MEMORY_BREAK) {
        if (call->start < regions->program_break)
            erase(regions, end_of(call->start, 0), end_of(regions->program_break, 0));
        regions->program_break = call->start;
    } else if (call->call == MEMORY_UNMAP) {
        if (call->start % PAGE_BYTES == 0)
            erase(regions, call->start, end);
    } else {
        protect(regions, call->start & ~(PAGE_BYTES - 1), end, call, deed);
    }
    if (g_tree_nnodes(regions->by_start) <= MAX_REGIONS)
        return true;
    g_tree_remove_all(regions->by_start);
    return false;
}
