#include "model/pages.h"

#include <sys/mman.h>

#include "model/containers.h"
#include "stack/query.h"

#define HUGE_PAGE_BYTES (2u << 20)
#define MAX_SAMPLES (1 << 22)

struct sample {
    struct host_site *site; /* NULL once it is explained */
    uint32_t bytes;
    bool is_heap, is_unsettled;
};

static int compare_addresses(const void *a, const void *b, UNUSED void *context)
{
    return COMPARE((uintptr_t)a, (uintptr_t)b);
}

void pages_init(struct pages *pages)
{
    *pages = (struct pages){
        .samples = g_tree_new_full(compare_addresses, NULL, NULL, g_free),
        .unsettled = g_array_new(false, false, sizeof(uint64_t)),
        .maybe_huge = g_array_new(false, false, sizeof(uint64_t)),
    };
}

void pages_clear(struct pages *pages)
{
    g_tree_destroy(pages->samples);
    g_array_unref(pages->unsettled);
    g_array_unref(pages->maybe_huge);
}

static struct sample *sample_at(const struct pages *pages, uint64_t address)
{
    return g_tree_lookup(pages->samples, GSIZE_TO_POINTER(address));
}

/* `sign` is 1 or -1. */
static void count(struct pages *pages, const struct sample *sample, int sign)
{
    uint64_t change = (uint64_t)sign * sample->bytes;

    pages->total += change;
    pages->heap += sample->is_heap ? change : 0;
    if (!sample->site)
        return;
    sample->site->bytes += change;
    sample->site->unsettled += sample->is_unsettled ? change : 0;
}

static void add(struct pages *pages, uint64_t address, struct sample sample)
{
    if (sample_at(pages, address) || g_tree_nnodes(pages->samples) >= MAX_SAMPLES)
        return;
    g_tree_insert(pages->samples, GSIZE_TO_POINTER(address), g_memdup2(&sample, sizeof(sample)));
    count(pages, &sample, 1);
    if (sample.is_unsettled) {
        g_array_append_val(pages->unsettled, address);
        pages->touches++;
    }
}

/* Returns the bytes that went, and in `*last` one of the samples. */
static uint64_t erase(struct pages *pages, uint64_t start, uint64_t length, struct sample *last)
{
    uint64_t before = pages->total;

    for (GTreeNode *node; (node = g_tree_lower_bound(pages->samples, GSIZE_TO_POINTER(start))) &&
                          (uintptr_t)g_tree_node_key(node) - start < length;) {
        count(pages, g_tree_node_value(node), -1);
        if (last)
            *last = *(const struct sample *)g_tree_node_value(node);
        g_tree_remove(pages->samples, g_tree_node_key(node));
    }
    return before - pages->total;
}

static void fill(struct pages *pages, uint64_t start, uint64_t length, struct sample sample)
{
    sample.bytes = TOUCH_SAMPLE_BYTES;
    for (uint64_t at = roundup(start, TOUCH_SAMPLE_BYTES);
         at - start < length && g_tree_nnodes(pages->samples) < MAX_SAMPLES; at += TOUCH_SAMPLE_BYTES)
        add(pages, at, sample);
}

/* glibc maps a large block by itself, and reserves its arenas and threads' stacks without access.
 * Other allocators map arenas only. */
static bool is_own_mapping(const struct stack *mapped, bool was_reserved)
{
    for (size_t i = 0; mapped && i < mapped->depth; i++) {
        unsigned roles = place_roles(mapped->frames[i]);
        if (!(roles & ROLE_PLUMBING))
            return !was_reserved || i == 1;
        if (roles & ROLE_ALLOCATOR && !(roles & ROLE_LIBC))
            return false;
    }
    return false;
}

static bool is_heap_region(const struct region *region)
{
    return !region || !is_own_mapping(region->mapped.stack, region->protected.time != 0);
}

bool pages_in_heap(const struct image *image, uint64_t address)
{
    return is_heap_region(regions_at(&image->regions, address));
}

static void touch(struct pages *pages, struct host_sites *sites, const struct image *image,
                  const struct event *event)
{
    uint64_t address = event->heap.address / TOUCH_SAMPLE_BYTES * TOUCH_SAMPLE_BYTES;
    const struct region *region = regions_at(&image->regions, address);
    struct sample sample = {.bytes = TOUCH_SAMPLE_BYTES};

    if (region && region->facts & MEMORY_OF_FILE)
        return;
    sample.is_heap = sample.is_unsettled = is_heap_region(region);
    sample.site = sample.is_heap ? host_sites_get(sites, event->stack, EVIDENCE_TOUCHED, event->time)
                                 : host_sites_get(sites, region->mapped.stack, EVIDENCE_MAPPED, event->time);
    if (!sample.is_heap)
        sample.site->last_mapped = MAX(sample.site->last_mapped, region->mapped.time);
    add(pages, address, sample);
    /* A huge page needs its whole range to be writable. */
    if (address % HUGE_PAGE_BYTES == 0 &&
        address + HUGE_PAGE_BYTES <= (region ? region->end : image->regions.program_break))
        g_array_append_val(pages->maybe_huge, address);
}

/* One fault may bring a huge page. It did if the rest never faulted, and the memory is there. */
static void weigh_huge_pages(struct pages *pages, uint64_t resident)
{
    for (guint i = 0; i < pages->maybe_huge->len; i++) {
        uint64_t address = g_array_index(pages->maybe_huge, uint64_t, i);
        struct sample *sample = sample_at(pages, address);
        if (!sample || sample_at(pages, address + TOUCH_SAMPLE_BYTES) ||
            pages->total - sample->bytes + HUGE_PAGE_BYTES > resident)
            continue;
        count(pages, sample, -1);
        sample->bytes = HUGE_PAGE_BYTES;
        count(pages, sample, 1);
    }
    g_array_set_size(pages->maybe_huge, 0);
}

static void apply_call(struct pages *pages, struct host_sites *sites, const struct image *image,
                       const struct event *event)
{
    const struct memory_event *call = &event->memory;
    struct sample moved = {0};

    if (call->call == MEMORY_UNMAP || call->call == MEMORY_MAP)
        erase(pages, call->start, call->length, NULL);
    if (call->call == MEMORY_BREAK && call->start < image->regions.program_break)
        erase(pages, call->start, image->regions.program_break - call->start, NULL);
    if (call->call == MEMORY_REMAP) {
        uint64_t bytes = erase(pages, call->old_start, call->old_length, &moved);
        fill(pages, call->start, MIN(bytes, call->length), moved);
    }
    if (call->call == MEMORY_MAP && call->flags & (MAP_POPULATE | MAP_LOCKED) &&
        call->protection & PROT_WRITE && !(call->facts & MEMORY_OF_FILE)) {
        moved.site = host_sites_get(sites, event->stack, EVIDENCE_MAPPED, event->time);
        moved.site->last_mapped = event->time;
        fill(pages, call->start, call->length, moved);
    }
}

void pages_apply(struct pages *pages, struct host_sites *sites, const struct image *image,
                 const struct event *event)
{
    if (event->type == EVENT_MEMORY)
        apply_call(pages, sites, image, event);
    else if (event->heap.news == HEAP_TOUCHED)
        touch(pages, sites, image, event);
    else if (event->heap.news == HEAP_DISCARDED)
        erase(pages, event->heap.address, event->heap.bytes, NULL);
    else if (event->heap.news == HEAP_RESIDENT)
        weigh_huge_pages(pages, event->heap.other);
}

void pages_settle(struct pages *pages, uint64_t touches, bool explained)
{
    guint due = pages->unsettled->len - (guint)MIN(pages->touches - touches, pages->unsettled->len);

    for (guint i = 0; i < due; i++) {
        struct sample *sample = sample_at(pages, g_array_index(pages->unsettled, uint64_t, i));
        if (!sample || !sample->is_unsettled)
            continue;
        count(pages, sample, -1);
        sample->is_unsettled = false;
        sample->site = explained ? NULL : sample->site;
        count(pages, sample, 1);
    }
    g_array_remove_range(pages->unsettled, 0, due);
}
