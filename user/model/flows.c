#include "model/flows.h"

#include <string.h>

#include "base/util.h"
#include "bpf/records.h"
#include "model/containers.h"

#define LONGEST_PERIOD_NS NS_PER_SECOND

void flows_init(struct flows *flows)
{
    *flows = (struct flows){
        .by_key = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .unknown_frees = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
}

void flows_clear(struct flows *flows)
{
    g_hash_table_destroy(flows->by_key);
    g_hash_table_destroy(flows->unknown_frees);
}

void flows_forget(struct flows *flows)
{
    flows_clear(flows);
    flows_init(flows);
}

static void drop_first(void *periods, size_t size_of_each)
{
    size_t kept = (FLOW_PERIODS - 1) * size_of_each;

    memmove(periods, (char *)periods + size_of_each, kept);
    memset((char *)periods + kept, 0, size_of_each);
}

static void drop_oldest_period(struct flows *flows)
{
    struct unknown_frees *frees;
    struct flow *flow;

    FOR_EACH_VALUE(flow, flows->by_key)
        drop_first(flow->tallies, sizeof(*flow->tallies));
    FOR_EACH_VALUE(frees, flows->unknown_frees)
        drop_first(frees->counts, sizeof(*frees->counts));
    drop_first(flows->periods, sizeof(*flows->periods));
    flows->period_count--;
}

void flows_note_call(struct flows *flows, uint64_t time)
{
    if (!flows->period_is_open ||
        time_between(flows->periods[flows->period_count - 1].first_call, time) > LONGEST_PERIOD_NS) {
        if (flows->period_count == FLOW_PERIODS)
            drop_oldest_period(flows);
        flows->periods[flows->period_count++].first_call = time;
        flows->period_is_open = true;
    }
    flows->periods[flows->period_count - 1].last_call = time;
}

void flows_end_period(struct flows *flows)
{
    flows->period_is_open = false;
}

static uint32_t class_of(uint64_t size)
{
    unsigned bits = g_bit_storage(size);

    return size <= 1024 ? (uint32_t)size / 16 : 64 + bits * 4 + (size >> (bits - 3) & 3);
}

struct flow *flows_get(struct flows *flows, struct host_site *site, uint64_t size)
{
    uint64_t key = hash_word(site->key, class_of(size));
    struct flow *flow = g_hash_table_lookup(flows->by_key, &key);

    if (!flow) {
        flow = g_new(struct flow, 1);
        *flow = (struct flow){key, site, .size_class = class_of(size)};
        g_hash_table_add(flows->by_key, flow);
    }
    return flow;
}

void flows_add_unknown_free(struct flows *flows, uint64_t size, const struct stack *stack)
{
    void *size_class = GUINT_TO_POINTER(class_of(size));
    struct unknown_frees *frees = g_hash_table_lookup(flows->unknown_frees, size_class);

    if (!frees)
        g_hash_table_insert(flows->unknown_frees, size_class, frees = g_new0(struct unknown_frees, 1));
    frees->counts[flows->period_count - 1]++;
    frees->last_by = stack;
}

struct tally *flows_latest_tally(const struct flows *flows, struct flow *flow)
{
    return &flow->tallies[flows->period_count - 1];
}

const struct unknown_frees *flows_unknown_frees(const struct flows *flows, uint32_t size_class)
{
    static const struct unknown_frees none;

    return g_hash_table_lookup(flows->unknown_frees, GUINT_TO_POINTER(size_class)) ?: &none;
}

size_t flows_period_nearest(const struct flows *flows, uint64_t time)
{
    size_t period = 0;

    while (period + 1 < flows->period_count && time_between(flows->periods[period].last_call, time) >
                                                   time_between(time, flows->periods[period + 1].first_call))
        period++;
    return period;
}
