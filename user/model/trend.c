#include "model/trend.h"

#include "base/util.h"

#define FIRST_WIDTH_NS (NS_PER_SECOND / 8)
#define RISING_GROUPS 5
#define SHORTEST_GROWTH_NS (3 * NS_PER_SECOND / 2)
#define SHORTEST_RUN_NS (2 * NS_PER_SECOND)

static void widen(struct trend *trend)
{
    for (size_t i = 0; i < TREND_WINDOWS / 2; i++)
        trend->lows[i] = MIN(trend->lows[2 * i], trend->lows[2 * i + 1]);
    trend->current = TREND_WINDOWS / 2 - 1;
    trend->width *= 2;
}

static void advance(struct trend *trend, uint64_t time)
{
    while (time > trend->start && (time - trend->start) / trend->width > trend->current) {
        if (trend->current == TREND_WINDOWS - 1)
            widen(trend);
        trend->lows[++trend->current] = trend->value;
    }
}

void trend_set(struct trend *trend, uint64_t time, uint64_t value)
{
    if (!trend->width)
        *trend = (struct trend){.start = time, .width = FIRST_WIDTH_NS, .lows[0] = value};
    advance(trend, time);
    trend->value = value;
    trend->lows[trend->current] = MIN(trend->lows[trend->current], value);
}

uint64_t trend_at(const struct trend *trend, uint64_t time)
{
    if (!trend->width || time < trend->start)
        return 0;
    uint64_t window = (time - trend->start) / trend->width;
    return window > trend->current ? trend->value : trend->lows[window];
}

static uint64_t lowest(const struct trend *trend, unsigned first, unsigned count)
{
    uint64_t low = UINT64_MAX;

    for (unsigned i = first; i < first + count; i++)
        low = MIN(low, trend->lows[i]);
    return low;
}

static bool rises_in_groups_of(const struct trend *trend, unsigned size, uint64_t least,
                               struct growth *growth)
{
    unsigned first = trend->current - RISING_GROUPS * size;
    uint64_t base = lowest(trend, first, size);
    uint64_t low = base;
    uint64_t low_before = base;

    for (unsigned group = 1; group < RISING_GROUPS; group++) {
        uint64_t next = lowest(trend, first + group * size, size);
        /* The last rise must not be a mere trace of the earlier ones: that is levelling off. */
        if (next <= low || (group == RISING_GROUPS - 1 && (next - low) * 4 * RISING_GROUPS < next - base))
            return false;
        low_before = low;
        low = next;
    }
    /* What only climbs back to where it has been before is a cycle. Windows hide the tips of
     * earlier teeth, so the last two groups must both be higher. */
    for (unsigned i = 0; i < first; i++)
        base = MAX(base, trend->lows[i]);
    if (trend->lows[trend->current] <= low || low_before <= base || low < base + least)
        return false;
    *growth = (struct growth){trend->lows[trend->current] - lowest(trend, first, size),
                              (uint64_t)RISING_GROUPS * size * trend->width};
    return true;
}

bool trend_grows(const struct trend *trend, uint64_t now, uint64_t least, struct growth *growth)
{
    if (!trend->width || trend->value < least || now < trend->start + SHORTEST_RUN_NS)
        return false;
    struct trend closed = *trend;
    advance(&closed, now);
    for (unsigned size = closed.current / RISING_GROUPS;
         size && closed.width * size * RISING_GROUPS >= SHORTEST_GROWTH_NS; size /= 2)
        if (rises_in_groups_of(&closed, size, least, growth))
            return true;
    return false;
}
