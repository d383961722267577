#include "model/footprint.h"

#include <string.h>

#include "model/containers.h"
#include "model/shares.h"
#include "stack/query.h"

#define MIB (1 << 20)

/* Bursts begin after this many rising steps in a row, or when a slow rise has added up. */
#define RISING_STEPS 3
#define FAST_RISE_BYTES (2 * MIB)
#define SLOW_RISE_BYTES (4 * MIB)
#define BURSTS_OUTLAST_RISE_NS (2 * NS_PER_SECOND)

#define STEPS_PER_DIVISION 10

void footprint_init(struct footprint *footprint, size_t most_blocks)
{
    *footprint = (struct footprint){0};
    host_sites_init(&footprint->sites);
    pages_init(&footprint->pages);
    blocks_init(&footprint->blocks, most_blocks);
}

void footprint_clear(struct footprint *footprint)
{
    blocks_clear(&footprint->blocks);
    pages_clear(&footprint->pages);
    host_sites_clear(&footprint->sites);
}

/* A site gains its share of a rise, and loses with the rest of the heap in a fall. */
static uint64_t take_step(uint64_t bytes, double fraction, struct heap_step step, uint64_t heap)
{
    double share = step.growth > 0 ? fraction : (double)bytes / (double)(heap + (uint64_t)-step.growth + 1);

    return (uint64_t)MAX((double)bytes + share * (double)step.growth, 0);
}

static struct heap_step step_until(const struct footprint *footprint, uint64_t now)
{
    return (struct heap_step){now, (int64_t)(footprint->pages.heap - footprint->heap_at_last_step),
                              footprint->pages.touches};
}

static double fraction_at(const struct footprint *footprint, const struct share *share, struct heap_step step)
{
    return share ? share->fractions[flows_period_nearest(&footprint->blocks.flows, step.time)] : 0;
}

static bool is_explained(const struct footprint *footprint, GHashTable *shares, struct heap_step step)
{
    const struct share *share;

    FOR_EACH_VALUE(share, shares)
        if (fraction_at(footprint, share, step) > 0)
            return true;
    return false;
}

/* Empty unless they explain most of these steps' growth and its end. It is then left whole to whoever
 * touched it first, since growth that is split between two kinds of evidence shows in neither. */
static GHashTable *shares_for(const struct footprint *footprint, const struct heap_step *steps, size_t count)
{
    GHashTable *shares = shares_by_site(&footprint->blocks.flows);
    bool explains_latest = false;
    int64_t balance = 0;

    for (size_t i = 0; i < count; i++) {
        if (steps[i].growth <= 0)
            continue;
        explains_latest = is_explained(footprint, shares, steps[i]);
        balance += explains_latest ? steps[i].growth : -steps[i].growth;
    }
    if (!explains_latest || balance < 0)
        g_hash_table_remove_all(shares);
    return shares;
}

static void divide_oldest(struct footprint *footprint, size_t count)
{
    struct heap_step *steps = footprint->steps;
    g_autoptr(GHashTable) shares = shares_for(footprint, steps, count);
    struct host_site *site;

    FOR_EACH_VALUE(site, footprint->sites.by_key) {
        const struct share *share = g_hash_table_lookup(shares, site);
        for (size_t i = 0; site->evidence == EVIDENCE_SAMPLED && (share || site->bytes) && i < count; i++) {
            site->bytes = take_step(site->bytes, fraction_at(footprint, share, steps[i]), steps[i],
                                    footprint->pages.heap);
            host_site_note_trend(site, steps[i].time);
        }
    }
    pages_settle(&footprint->pages, steps[count - 1].touches, g_hash_table_size(shares) > 0);
    footprint->step_count -= count;
    footprint->unsampled_steps = 0;
    memmove(steps, steps + count, footprint->step_count * sizeof(*steps));
}

static bool heap_is_rising(const struct footprint *footprint, uint64_t now)
{
    struct growth growth;
    int64_t total = 0;
    size_t rising = 0;

    for (size_t i = footprint->step_count; i-- > 0 && footprint->steps[i].growth > 0; rising++)
        total += footprint->steps[i].growth;
    return (rising >= RISING_STEPS && total >= FAST_RISE_BYTES) ||
           trend_grows(&footprint->heap_trend, now, SLOW_RISE_BYTES, &growth);
}

/* What rose faster before the bursts began, as a model that loads or a cache that fills, was other code's. */
static void cap_unsampled_steps(struct footprint *footprint, int64_t most)
{
    for (size_t i = 0; i < footprint->unsampled_steps; i++)
        footprint->steps[i].growth = MIN(footprint->steps[i].growth, most);
}

/* One step is only a rough measure of the pace. */
static void begin_bursts(struct footprint *footprint)
{
    footprint->unsampled_steps = footprint->step_count;
    cap_unsampled_steps(footprint, 2 * MAX(footprint->steps[footprint->step_count - 1].growth, 0));
    footprint->wants_bursts = true;
}

/* The median of the first three sampled steps is a better one, unless the growth has stopped in them. */
static void refine_pace(struct footprint *footprint)
{
    const struct heap_step *sampled = &footprint->steps[footprint->unsampled_steps];

    if (footprint->step_count != footprint->unsampled_steps + 3)
        return;
    int64_t low = MIN(sampled[0].growth, sampled[1].growth);
    int64_t high = MAX(sampled[0].growth, sampled[1].growth);
    if (low > 0 && sampled[2].growth > 0)
        cap_unsampled_steps(footprint, CLAMP(sampled[2].growth, low, high));
}

static void step_heap(struct footprint *footprint, uint64_t now)
{
    struct heap_step step = step_until(footprint, now);

    footprint->heap_at_last_step = footprint->pages.heap;
    footprint->steps[footprint->step_count++] = step;
    trend_set(&footprint->heap_trend, now, footprint->pages.heap);
    if (heap_is_rising(footprint, now) || (footprint->wants_bursts && step.growth > 0)) {
        footprint->last_rise = now;
        if (!footprint->wants_bursts)
            begin_bursts(footprint);
    }
    refine_pace(footprint);
    if (footprint->wants_bursts && now > footprint->last_rise + BURSTS_OUTLAST_RISE_NS) {
        divide_oldest(footprint, footprint->step_count);
        blocks_forget_all(&footprint->blocks);
        footprint->wants_bursts = false;
    } else if (footprint->wants_bursts ? footprint->step_count == FOOTPRINT_STEPS
                                       : footprint->step_count == STEPS_PER_DIVISION || step.growth <= 0) {
        divide_oldest(footprint, MIN(footprint->step_count, STEPS_PER_DIVISION));
    }
}

static void take_resident(struct footprint *footprint, const struct event *event)
{
    struct host_site *site;

    footprint->anonymous = event->heap.other;
    footprint->peak_resident = MAX(footprint->peak_resident, event->heap.bytes);
    trend_set(&footprint->anonymous_trend, event->time, footprint->anonymous);
    if (footprint->blocks.is_exact)
        pages_settle(&footprint->pages, footprint->pages.touches, true);
    else
        step_heap(footprint, event->time);
    FOR_EACH_VALUE(site, footprint->sites.by_key)
        if (site->evidence != EVIDENCE_SAMPLED)
            host_site_note_trend(site, event->time);
}

bool footprint_apply(struct footprint *footprint, const struct image *image, const struct event *event)
{
    if (event->type == EVENT_LOSS) {
        blocks_forget_live(&footprint->blocks);
        return true;
    }
    pages_apply(&footprint->pages, &footprint->sites, image, event);
    if (event->type != EVENT_HEAP)
        return true;
    if (event->heap.news == HEAP_RESIDENT)
        take_resident(footprint, event);
    /* A block with a mapping of its own is counted by its pages, and has no share in the heap's. */
    if (!footprint->blocks.is_exact &&
        (event->heap.news == HEAP_ALLOCATED || event->heap.news == HEAP_FREED) &&
        !pages_in_heap(image, event->heap.address))
        return true;
    return blocks_apply(&footprint->blocks, &footprint->sites, event);
}

static void set_estimate(struct host_estimate *estimate, uint64_t time, uint64_t bytes)
{
    estimate->bytes = bytes;
    if (bytes || estimate->trend.width)
        trend_set(&estimate->trend, time, bytes);
}

/* With --heap, a block that glibc mapped by itself is counted as a block. */
static bool is_counted_exactly(const struct footprint *footprint, const struct host_site *site)
{
    const struct stack *stack = site->stack;

    if (!footprint->blocks.is_exact || site->evidence == EVIDENCE_EXACT)
        return false;
    return site->evidence != EVIDENCE_MAPPED ||
           (stack && stack->depth > 1 && place_roles(stack->frames[1]) & ROLE_LIBC);
}

GArray *footprint_estimate(const struct footprint *footprint, uint64_t now, uint64_t least)
{
    GArray *estimates = g_array_new(false, false, sizeof(struct host_estimate));
    struct heap_step steps[FOOTPRINT_STEPS];
    size_t count = footprint->step_count;
    const struct host_site *site;

    memcpy(steps, footprint->steps, sizeof(steps));
    steps[count++] = step_until(footprint, now);
    g_autoptr(GHashTable) shares = shares_for(footprint, steps, count);
    FOR_EACH_VALUE(site, footprint->sites.by_key) {
        const struct share *share = g_hash_table_lookup(shares, site);
        if ((!site->bytes && !share) || is_counted_exactly(footprint, site))
            continue;
        struct host_estimate estimate = {site, site->bytes, site->trend ? *site->trend : (struct trend){0}};
        for (size_t i = 0; site->evidence == EVIDENCE_SAMPLED && i < count; i++)
            set_estimate(&estimate, steps[i].time,
                         take_step(estimate.bytes, fraction_at(footprint, share, steps[i]), steps[i],
                                   footprint->pages.heap));
        if (site->evidence != EVIDENCE_SAMPLED)
            set_estimate(&estimate, now, site->bytes - (g_hash_table_size(shares) ? site->unsettled : 0));
        if (estimate.bytes >= least)
            g_array_append_val(estimates, estimate);
    }
    return estimates;
}
