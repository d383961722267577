#include "model/footprint.h"

#include <string.h>

#include "model/containers.h"
#include "stack/query.h"

#define MIB (1 << 20)

/* Bursts begin after this many rising steps in a row, or when a slow rise has added up. */
#define RISING_STEPS 3
#define FAST_RISE_BYTES (2 * MIB)
#define SLOW_RISE_BYTES (4 * MIB)
#define BURSTS_OUTLAST_RISE_NS (2 * NS_PER_SECOND)

#define STEPS_PER_DIVISION 10
#define AGEING 0.5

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

static double fraction_of(const GArray *shares, const struct host_site *site)
{
    for (guint i = 0; i < shares->len; i++)
        if (g_array_index(shares, struct share, i).site == site)
            return g_array_index(shares, struct share, i).fraction;
    return 0;
}

static void divide_growth(struct footprint *footprint)
{
    g_autoptr(GArray) shares = blocks_shares(&footprint->blocks);
    struct host_site *site;

    FOR_EACH_VALUE(site, footprint->sites.by_key) {
        double fraction = site->evidence == EVIDENCE_SAMPLED ? fraction_of(shares, site) : 0;
        for (size_t i = 0;
             site->evidence == EVIDENCE_SAMPLED && (fraction || site->bytes) && i < footprint->step_count;
             i++) {
            site->bytes = take_step(site->bytes, fraction, footprint->steps[i], footprint->pages.heap);
            host_site_note_trend(site, footprint->steps[i].time);
        }
    }
    pages_settle(&footprint->pages, shares->len > 0);
    blocks_age(&footprint->blocks, AGEING);
    footprint->step_count = footprint->unsampled_steps = 0;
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
    struct heap_step step = {now, (int64_t)(footprint->pages.heap - footprint->heap_at_last_step)};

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
        divide_growth(footprint);
        blocks_forget(&footprint->blocks);
        footprint->wants_bursts = false;
    } else if (footprint->step_count == STEPS_PER_DIVISION ||
               (!footprint->wants_bursts && step.growth <= 0)) {
        divide_growth(footprint);
    }
}

static void take_resident(struct footprint *footprint, const struct event *event)
{
    struct host_site *site;

    footprint->anonymous = event->heap.other;
    footprint->peak_resident = MAX(footprint->peak_resident, event->heap.bytes);
    trend_set(&footprint->anonymous_trend, event->time, footprint->anonymous);
    if (footprint->blocks.is_exact)
        pages_settle(&footprint->pages, true);
    else
        step_heap(footprint, event->time);
    FOR_EACH_VALUE(site, footprint->sites.by_key)
        if (site->evidence != EVIDENCE_SAMPLED)
            host_site_note_trend(site, event->time);
}

bool footprint_apply(struct footprint *footprint, const struct image *image, const struct event *event)
{
    if (event->type == EVENT_LOSS) {
        blocks_forget(&footprint->blocks);
        return true;
    }
    pages_apply(&footprint->pages, &footprint->sites, image, event);
    if (event->type != EVENT_HEAP)
        return true;
    if (event->heap.news == HEAP_RESIDENT)
        take_resident(footprint, event);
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
    g_autoptr(GArray) shares = blocks_shares(&footprint->blocks);
    struct heap_step latest = {now, (int64_t)(footprint->pages.heap - footprint->heap_at_last_step)};
    const struct host_site *site;

    FOR_EACH_VALUE(site, footprint->sites.by_key) {
        double fraction = site->evidence == EVIDENCE_SAMPLED ? fraction_of(shares, site) : 0;
        if ((!site->bytes && !fraction) || is_counted_exactly(footprint, site))
            continue;
        struct host_estimate estimate = {site, site->bytes, site->trend ? *site->trend : (struct trend){0}};
        for (size_t i = 0; site->evidence == EVIDENCE_SAMPLED && i <= footprint->step_count; i++) {
            struct heap_step step = i < footprint->step_count ? footprint->steps[i] : latest;
            set_estimate(&estimate, step.time,
                         take_step(estimate.bytes, fraction, step, footprint->pages.heap));
        }
        if (site->evidence != EVIDENCE_SAMPLED)
            set_estimate(&estimate, now, site->bytes - (shares->len ? site->unsettled : 0));
        if (estimate.bytes >= least)
            g_array_append_val(estimates, estimate);
    }
    return estimates;
}
