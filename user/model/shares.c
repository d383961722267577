#include "model/shares.h"

#include "model/containers.h"
#include "model/survivors.h"

struct sightings {
    size_t count, first, last;
    size_t longest_gap; /* in periods, between two of them */
};

static struct sightings sightings_of(const struct gains *gains)
{
    struct sightings seen = {0};

    for (size_t period = 0; period < FLOW_PERIODS; period++) {
        if (!gains->was_seen[period])
            continue;
        if (seen.count++)
            seen.longest_gap = MAX(seen.longest_gap, period - seen.last - 1);
        else
            seen.first = period;
        seen.last = period;
    }
    return seen;
}

/* In a program with phases, a burst meets a site only now and then. So what it kept is spread over the
 * periods that missed it. It has stopped once it stays away over twice as long as it did before. */
static struct share *spread_over_gaps(const struct gains *gains, const double *totals)
{
    struct sightings seen = sightings_of(gains);
    double presence = (double)seen.count / (double)(seen.last - seen.first + 1);
    size_t end = MIN(seen.last + 2 * seen.longest_gap + 1, FLOW_PERIODS);
    struct share *share = g_new0(struct share, 1);
    size_t latest = seen.first;

    for (size_t period = seen.first - MIN(seen.first, seen.longest_gap); period < end; period++) {
        latest = gains->was_seen[period] ? period : latest;
        share->fractions[period] =
            gains->bytes[latest] ? presence * gains->bytes[latest] / totals[latest] : 0;
    }
    return share;
}

static double total_of(GHashTable *shares, size_t period)
{
    const struct share *share;
    double total = 0;

    FOR_EACH_VALUE(share, shares)
        total += share->fractions[period];
    return total;
}

/* One burst that meets no site that keeps blocks does not show that they have stopped. */
static void carry_over(GHashTable *shares, GHashTable *survivors, size_t period)
{
    GHashTableIter cursor;
    struct share *share;
    void *site;

    g_hash_table_iter_init(&cursor, shares);
    while (g_hash_table_iter_next(&cursor, &site, (void **)&share)) {
        const struct gains *gains = g_hash_table_lookup(survivors, site);
        if (gains->was_seen[period - 1] && !gains->was_seen[period])
            share->fractions[period] = share->fractions[period - 1];
    }
}

GHashTable *shares_by_site(const struct flows *flows)
{
    GHashTable *shares = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GHashTable) survivors = survivors_by_site(flows);
    double totals[FLOW_PERIODS] = {0};
    GHashTableIter cursor;
    struct gains *gains;
    struct share *share;
    void *site;

    FOR_EACH_VALUE(gains, survivors)
        for (size_t period = 0; period < FLOW_PERIODS; period++)
            totals[period] += gains->bytes[period];
    g_hash_table_iter_init(&cursor, survivors);
    while (g_hash_table_iter_next(&cursor, &site, (void **)&gains))
        g_hash_table_insert(shares, site, spread_over_gaps(gains, totals));
    for (size_t period = 0; period < FLOW_PERIODS; period++) {
        if (period && !total_of(shares, period))
            carry_over(shares, survivors, period);
        double total = total_of(shares, period);
        FOR_EACH_VALUE(share, shares)
            share->fractions[period] /= total ?: 1;
    }
    return shares;
}
