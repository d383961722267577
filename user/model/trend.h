/* How a quantity has moved, in a fixed space: its lowest value in each window of time. The windows
 * double in width as the run goes on. Lows ignore what comes and goes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TREND_WINDOWS 32

/* Starts as zeroes. */
struct trend {
    uint64_t start, width;
    uint64_t value;
    unsigned current; /* the window that is still open */
    uint64_t lows[TREND_WINDOWS];
};

struct growth {
    uint64_t amount, duration;
};

void trend_set(struct trend *trend, uint64_t time, uint64_t value);

/* The low of the window that holds `time`; 0 before the first. */
uint64_t trend_at(const struct trend *trend, uint64_t time);

/* Whether it has risen to new heights, by `least` or more, through each of the last few windows. */
bool trend_grows(const struct trend *trend, uint64_t now, uint64_t least, struct growth *growth);
