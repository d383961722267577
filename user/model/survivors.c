#include "model/survivors.h"

#include <math.h>

#include "model/containers.h"
#include "stack/query.h"

#define LEAST_NET_BLOCKS 3
#define NOISE_DEVIATIONS 3
#define NEARLY_ALL 0.9
#define MOST 0.5
#define SOME 0.02

struct suspect {
    const struct flow *flow;
    double survivors;
    double mortality, proven_mortality; /* a live block may be rewritten too, as a tree's node is */
    size_t nearness;                    /* of its stack to the code that frees blocks of its size */
    double charged;                     /* with unknown frees, over all periods */
    double kept[FLOW_PERIODS];          /* made, less freed and charged */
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

static struct suspect suspect_of(const struct flows *flows, const struct flow *flow)
{
    const struct stack *freed_by = flows_unknown_frees(flows, flow->size_class)->last_by;
    struct suspect suspect = {flow, .nearness = stack_common_depth(flow->site->stack, freed_by)};
    double examined = 0;
    double changed = 0;
    double gone = 0;

    for (size_t i = 0; i < FLOW_PERIODS; i++) {
        suspect.kept[i] = flow->tallies[i].made - flow->tallies[i].freed;
        suspect.survivors += suspect.kept[i];
        examined += flow->tallies[i].examined;
        changed += flow->tallies[i].changed;
        gone += flow->tallies[i].gone;
    }
    suspect.mortality = changed / (examined + 1);
    suspect.proven_mortality = gone / (examined + 1);
    return suspect;
}

static GArray *rank_suspects(const struct flows *flows)
{
    GArray *suspects = g_array_new(false, false, sizeof(struct suspect));
    const struct flow *flow;

    FOR_EACH_VALUE(flow, flows->by_key) {
        struct suspect suspect = suspect_of(flows, flow);
        if (suspect.survivors > 0)
            g_array_append_val(suspects, suspect);
    }
    g_array_sort(suspects, by_class_and_mortality);
    return suspects;
}

/* A block that outlives its burst may still be freed before the next. On average as many older blocks
 * of its size are freed during bursts, so those are set against the survivors. Returns the variance of
 * that count: chance, and whole batches of frees whose allocations fell between bursts. */
static double charge_frees(struct suspect *suspects, size_t count, const struct unknown_frees *frees)
{
    double total = 0;

    for (size_t period = 0; period < FLOW_PERIODS; period++)
        total += frees->counts[period];
    double variance = total;
    for (size_t i = 0; i < count; i++) {
        suspects[i].charged = MIN(total, suspects[i].survivors);
        total -= suspects[i].charged;
    }
    for (size_t period = 0; period < FLOW_PERIODS; period++) {
        double left = frees->counts[period];
        for (size_t i = 0; i < count; i++) {
            double charge = CLAMP(suspects[i].kept[period], 0, MIN(left, suspects[i].charged));
            suspects[i].kept[period] -= charge;
            left -= charge;
        }
        variance += left * left;
    }
    return variance;
}

/* Its blocks turn out dead, yet too few frees were seen: the bursts keep missing them. Where the allocator
 * shows no sizes there is seldom proof, and blocks that have nearly all changed must do. */
static bool dies_unseen(const struct suspect *suspect)
{
    bool lacks_proof = suspect->flow->size_class == 0;
    double dead =
        lacks_proof && suspect->mortality >= NEARLY_ALL ? suspect->mortality : suspect->proven_mortality;

    return suspect->mortality >= MOST && dead >= SOME && suspect->charged < suspect->survivors * dead / 2;
}

static bool keeps_blocks(const struct suspect *suspect, double variance_of_class)
{
    double variance = MIN(variance_of_class, suspect->charged * suspect->charged);

    for (size_t i = 0; i < FLOW_PERIODS; i++)
        variance += pow(MIN(suspect->kept[i], 0), 2);
    return suspect->survivors - suspect->charged >=
               MAX(LEAST_NET_BLOCKS, NOISE_DEVIATIONS * sqrt(variance)) &&
           !dies_unseen(suspect);
}

static double frees_in(const struct suspect *suspect, size_t period)
{
    return suspect->flow->tallies[period].made - suspect->kept[period];
}

static bool stands_out(double kept, double frees)
{
    return kept > NOISE_DEVIATIONS * sqrt(MAX(frees, 0));
}

/* A cache that has filled passes for a keeper while that is remembered, but its later gains are chance. */
static void drop_chance_gains(struct suspect *suspect)
{
    bool has_clear_gain = false;
    double kept = 0;
    double frees = 0;

    for (size_t i = 0; i < FLOW_PERIODS; i++) {
        bool is_clear = stands_out(suspect->kept[i], frees_in(suspect, i));
        has_clear_gain |= is_clear;
        kept += is_clear ? 0 : suspect->kept[i];
        frees += is_clear ? 0 : frees_in(suspect, i);
    }
    for (size_t i = 0; i < FLOW_PERIODS && has_clear_gain && !stands_out(kept, frees); i++)
        if (!stands_out(suspect->kept[i], frees_in(suspect, i)))
            suspect->kept[i] = 0;
}

static void add_gains(GHashTable *sites, const struct suspect *suspect)
{
    struct gains *gains = g_hash_table_lookup(sites, suspect->flow->site);

    if (!gains)
        g_hash_table_insert(sites, suspect->flow->site, gains = g_new0(struct gains, 1));
    for (size_t i = 0; i < FLOW_PERIODS; i++) {
        const struct tally *tally = &suspect->flow->tallies[i];
        gains->was_seen[i] |= tally->made > 0;
        if (suspect->kept[i] > 0 && tally->made > 0)
            gains->bytes[i] += suspect->kept[i] * MAX(tally->bytes_made / tally->made, 1);
    }
}

GHashTable *survivors_by_site(const struct flows *flows)
{
    GHashTable *sites = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GArray) ranked = rank_suspects(flows);

    for (size_t first = 0, count; first < ranked->len; first += count) {
        struct suspect *suspects = &g_array_index(ranked, struct suspect, first);
        uint32_t size_class = suspects->flow->size_class;
        for (count = 1; first + count < ranked->len && suspects[count].flow->size_class == size_class;)
            count++;
        double variance = charge_frees(suspects, count, flows_unknown_frees(flows, size_class));
        for (size_t i = 0; i < count; i++) {
            if (!keeps_blocks(&suspects[i], variance))
                continue;
            drop_chance_gains(&suspects[i]);
            add_gains(sites, &suspects[i]);
        }
    }
    return sites;
}
