#include "model/blocks.h"

#include "model/containers.h"

#define MOST_SAMPLED 65536

struct block {
    uint64_t address, bytes;
    struct host_site *site;
    struct flow *flow;
    uint32_t burst;
};

void blocks_init(struct blocks *blocks, size_t most)
{
    *blocks = (struct blocks){.most = most, .live = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    flows_init(&blocks->flows);
}

void blocks_clear(struct blocks *blocks)
{
    g_hash_table_destroy(blocks->live);
    flows_clear(&blocks->flows);
}

static struct block *block_at(const struct blocks *blocks, uint64_t address)
{
    return g_hash_table_lookup(blocks->live, GSIZE_TO_POINTER(address));
}

static bool is_of_this_burst(const struct blocks *blocks, const struct block *block)
{
    return block && block->flow && block->burst == blocks->burst;
}

/* `sign` is 1 or -1. */
static void count_made(struct blocks *blocks, const struct block *block, float sign)
{
    struct tally *tally = flows_latest_tally(&blocks->flows, block->flow);

    tally->made += sign;
    tally->bytes_made += sign * (float)block->bytes;
}

static void count_examined(struct blocks *blocks, const struct block *block, enum heap_news verdict)
{
    struct tally *tally = flows_latest_tally(&blocks->flows, block->flow);

    tally->examined++;
    tally->changed += (float)(verdict != HEAP_BLOCK_INTACT);
    tally->gone += (float)(verdict == HEAP_BLOCK_GONE);
}

static void note_death(struct blocks *blocks, struct block *block)
{
    if (!block->flow) {
        block->site->bytes -= block->bytes;
        block->site->blocks--;
    } else if (block->burst != blocks->burst) {
        count_examined(blocks, block, HEAP_BLOCK_GONE);
    }
    g_hash_table_remove(blocks->live, GSIZE_TO_POINTER(block->address));
}

static bool allocate(struct blocks *blocks, struct host_sites *sites, const struct event *event)
{
    struct block made = {event->heap.address, event->heap.bytes, .burst = blocks->burst};
    struct block *former = block_at(blocks, made.address);

    /* Within one burst, it is realloc or new passing on what malloc has just returned. */
    if (is_of_this_burst(blocks, former))
        count_made(blocks, former, -1);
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
        made.flow = flows_get(&blocks->flows, made.site, event->heap.other);
        count_made(blocks, &made, 1);
    }
    g_hash_table_insert(blocks->live, GSIZE_TO_POINTER(made.address), g_memdup2(&made, sizeof(made)));
    return true;
}

static void free_block(struct blocks *blocks, const struct event *event)
{
    struct block *block = block_at(blocks, event->heap.address);

    /* One from an earlier burst may have been freed and made again by other code, so it is unknown too. */
    if (is_of_this_burst(blocks, block))
        flows_latest_tally(&blocks->flows, block->flow)->freed++;
    else if (!blocks->is_exact)
        flows_add_unknown_free(&blocks->flows, event->heap.bytes, event->stack);
    if (block)
        note_death(blocks, block);
}

bool blocks_apply(struct blocks *blocks, struct host_sites *sites, const struct event *event)
{
    enum heap_news news = event->heap.news;

    if (!blocks->is_exact && (news == HEAP_ALLOCATED || news == HEAP_FREED))
        flows_note_call(&blocks->flows, event->time);
    if (news == HEAP_ALLOCATED)
        return allocate(blocks, sites, event);
    if (news == HEAP_FREED) {
        free_block(blocks, event);
    } else if (news == HEAP_BURST_BEGINS) {
        blocks->burst++;
        blocks->is_exact |= event->heap.other != 0;
        flows_end_period(&blocks->flows);
    } else if (news == HEAP_BLOCK_INTACT || news == HEAP_BLOCK_CHANGED || news == HEAP_BLOCK_GONE) {
        const struct block *block = block_at(blocks, event->heap.address);
        if (block && block->flow)
            count_examined(blocks, block, news);
    }
    return true;
}

void blocks_forget_live(struct blocks *blocks)
{
    const struct block *block;

    FOR_EACH_VALUE(block, blocks->live)
        if (!block->flow)
            block->site->bytes = block->site->blocks = 0;
    g_hash_table_remove_all(blocks->live);
}

void blocks_forget_all(struct blocks *blocks)
{
    blocks_forget_live(blocks);
    flows_forget(&blocks->flows);
}
