#include "model/blocks.h"

#include <math.h>

#include "model/containers.h"
#include "stack/query.h"

#define MOST_SAMPLED 65536
#define LEAST_NET_BLOCKS 3
#define NOISE_DEVIATIONS 3

struct flow {
    uint64_t key;
    struct host_site *site;
    uint32_t size_class;
    double made, bytes_made, freed;
    double examined, found_dead; /* of its blocks that outlived their burst */
};

struct block {
    uint64_t address, bytes;
    struct host_site *site;
    struct flow *flow;
    uint32_t burst;
};

struct size_class {
    double freed;
    const struct stack *freed_by;
};

void blocks_init(struct blocks *blocks, size_t most)
{
    *blocks = (struct blocks){
        .most = most,
        .live = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .flows = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .classes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
}

void blocks_clear(struct blocks *blocks)
{
    g_hash_table_destroy(blocks->live);
    g_hash_table_destroy(blocks->flows);
    g_hash_table_destroy(blocks->classes);
}

/* Of a block's size as its allocator shows it, which is 0 where it does not. */
static uint32_t class_of(uint64_t size)
{
    unsigned bits = g_bit_storage(size);

    return size <= 1024 ? (uint32_t)size / 16 : 64 + bits * 4 + (size >> (bits - 3) & 3);
}

static struct block *block_at(const struct blocks *blocks, uint64_t address)
{
    return g_hash_table_lookup(blocks->live, GSIZE_TO_POINTER(address));
}

static void drop(struct blocks *blocks, struct block *block)
{
    if (!block->flow) {
        block->site->bytes -= block->bytes;
        block->site->blocks--;
    }
    g_hash_table_remove(blocks->live, GSIZE_TO_POINTER(block->address));
}

static void note_death(struct blocks *blocks, struct block *block)
{
    if (block->flow && block->burst != blocks->burst) {
        block->flow->examined++;
        block->flow->found_dead++;
    }
    drop(blocks, block);
}

static struct flow *flow_for(struct blocks *blocks, struct host_site *site, uint32_t size_class)
{
    struct flow wanted = {hash_word(site->key, size_class), site, .size_class = size_class};
    struct flow *flow = g_hash_table_lookup(blocks->flows, &wanted.key);

    if (!flow)
        g_hash_table_add(blocks->flows, flow = g_memdup2(&wanted, sizeof(wanted)));
    return flow;
}

static bool allocate(struct blocks *blocks, struct host_sites *sites, const struct event *event)
{
    struct block made = {event->heap.address, event->heap.bytes, .burst = blocks->burst};
    struct block *former = block_at(blocks, made.address);

    /* Within one burst, it is realloc or new passing on what malloc has just returned. */
    if (former && former->flow && former->burst == blocks->burst) {
        former->flow->made--;
        former->flow->bytes_made -= (double)former->bytes;
    }
    if (former)
        note_death(blocks, former);
    made.site = host_sites_get(sites, event->stack, blocks->is_exact ? EVIDENCE_EXACT : EVIDENCE_SAMPLED,
                               event->time);
    if (blocks->is_exact) {
        if (g_hash_table_size(blocks->live) >= blocks->most)
            return false;
        made.site->bytes += made.bytes;
        made.site->blocks++;
    } else {
        /* A block that is dropped here is freed, if ever, as an unknown one, which the flows allow for. */
        if (g_hash_table_size(blocks->live) >= MOST_SAMPLED)
            g_hash_table_remove_all(blocks->live);
        made.flow = flow_for(blocks, made.site, class_of(event->heap.other));
        made.flow->made++;
        made.flow->bytes_made += (double)made.bytes;
    }
    g_hash_table_insert(blocks->live, GSIZE_TO_POINTER(made.address), g_memdup2(&made, sizeof(made)));
    return true;
}

static void free_block(struct blocks *blocks, const struct event *event)
{
    struct block *block = block_at(blocks, event->heap.address);
    uint32_t size_class = class_of(event->heap.bytes);

    /* One from an earlier burst may have been freed and made again by other code, so it is unknown too. */
    if (block && block->flow && block->burst == blocks->burst) {
        block->flow->freed++;
    } else if (!blocks->is_exact) {
        struct size_class *unknown = g_hash_table_lookup(blocks->classes, GUINT_TO_POINTER(size_class));
        if (!unknown)
            g_hash_table_insert(blocks->classes, GUINT_TO_POINTER(size_class),
                                unknown = g_new0(struct size_class, 1));
        unknown->freed++;
        unknown->freed_by = event->stack;
    }
    if (block)
        note_death(blocks, block);
}

bool blocks_apply(struct blocks *blocks, struct host_sites *sites, const struct event *event)
{
    struct block *block;

    if (event->heap.news == HEAP_ALLOCATED)
        return allocate(blocks, sites, event);
    if (event->heap.news == HEAP_FREED) {
        free_block(blocks, event);
    } else if (event->heap.news == HEAP_BURST_BEGINS) {
        blocks->burst++;
        blocks->is_exact |= event->heap.other != 0;
    } else if ((block = block_at(blocks, event->heap.address)) && block->flow) {
        block->flow->examined +=
            event->heap.news == HEAP_BLOCK_INTACT || event->heap.news == HEAP_BLOCK_CHANGED;
        block->flow->found_dead += event->heap.news == HEAP_BLOCK_CHANGED;
    }
    return true;
}

void blocks_forget(struct blocks *blocks)
{
    const struct block *block;

    FOR_EACH_VALUE(block, blocks->live)
        if (!block->flow)
            block->site->bytes = block->site->blocks = 0;
    g_hash_table_remove_all(blocks->live);
    g_hash_table_remove_all(blocks->flows);
    g_hash_table_remove_all(blocks->classes);
}

void blocks_age(struct blocks *blocks, double factor)
{
    struct size_class *unknown;
    struct flow *flow;

    FOR_EACH_VALUE(flow, blocks->flows) {
        flow->made *= factor;
        flow->bytes_made *= factor;
        flow->freed *= factor;
        flow->examined *= factor;
        flow->found_dead *= factor;
    }
    FOR_EACH_VALUE(unknown, blocks->classes)
        unknown->freed *= factor;
}

struct suspect {
    const struct flow *flow;
    double mortality;
    size_t nearness; /* of its stack to the code that frees blocks of its size */
};

/* By size class, and in each those first whose blocks most likely are the ones being freed. */
static int by_class_and_mortality(const void *a, const void *b)
{
    const struct suspect *left = a;
    const struct suspect *right = b;

    return COMPARE(left->flow->size_class, right->flow->size_class)
               ?: COMPARE(round(right->mortality * 10), round(left->mortality * 10))
               ?: COMPARE(right->nearness, left->nearness)
               ?: COMPARE(right->mortality, left->mortality)
               ?: COMPARE(left->flow->site->first_time, right->flow->site->first_time);
}

static const struct size_class *class_for(const struct blocks *blocks, const struct flow *flow)
{
    static const struct size_class none;

    return g_hash_table_lookup(blocks->classes, GUINT_TO_POINTER(flow->size_class)) ?: &none;
}

static GArray *rank_suspects(const struct blocks *blocks)
{
    GArray *suspects = g_array_new(false, false, sizeof(struct suspect));
    const struct flow *flow;

    FOR_EACH_VALUE(flow, blocks->flows) {
        struct suspect suspect = {flow, flow->found_dead / (flow->examined + 1),
                                  stack_common_depth(flow->site->stack, class_for(blocks, flow)->freed_by)};
        if (flow->made > flow->freed)
            g_array_append_val(suspects, suspect);
    }
    g_array_sort(suspects, by_class_and_mortality);
    return suspects;
}

static void add_share(GArray *shares, GHashTable *positions, struct host_site *site, double bytes)
{
    size_t position = GPOINTER_TO_SIZE(g_hash_table_lookup(positions, site));

    if (!position) {
        g_array_append_vals(shares, &(struct share){site, 0}, 1);
        g_hash_table_insert(positions, site, GSIZE_TO_POINTER(position = shares->len));
    }
    g_array_index(shares, struct share, position - 1).fraction += bytes;
}

/* A block that outlives its burst may still be freed before the next. On average as many older blocks
 * of its size are freed during bursts, so those are set against the survivors. */
GArray *blocks_shares(const struct blocks *blocks)
{
    GArray *shares = g_array_new(false, false, sizeof(struct share));
    g_autoptr(GHashTable) positions = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) suspects = rank_suspects(blocks);
    double unknown_frees = 0;
    double unexplained = 0;
    double total = 0;

    for (guint i = 0; i < suspects->len; i++) {
        const struct flow *flow = g_array_index(suspects, struct suspect, i).flow;
        if (!i || flow->size_class != g_array_index(suspects, struct suspect, i - 1).flow->size_class)
            unexplained = unknown_frees = class_for(blocks, flow)->freed;
        double survivors = flow->made - flow->freed;
        double charged = MIN(unexplained, survivors);
        double net = survivors - charged;
        unexplained -= charged;
        if (net < LEAST_NET_BLOCKS || (charged && net < NOISE_DEVIATIONS * sqrt(unknown_frees)))
            continue;
        double bytes = net * MAX(flow->bytes_made / flow->made, 1);
        add_share(shares, positions, flow->site, bytes);
        total += bytes;
    }
    for (guint i = 0; i < shares->len; i++)
        g_array_index(shares, struct share, i).fraction /= total;
    return shares;
}
