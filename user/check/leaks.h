/* When survivors from one site count as a leak. Handles and threads share the rule. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LEAK_LEAST_COUNT 10

/* Survivors must come from this many stretches of work, so that one temporary amid a hundred
 * weights does not make a leak of them. */
#define LEAK_LEAST_STRETCHES 5

/* Counts distinct values, up to the number that matters. */
struct stretches {
    size_t count;
    uint64_t seen[LEAK_LEAST_STRETCHES];
};

static inline void stretches_add(struct stretches *stretches, uint64_t value)
{
    for (size_t i = 0; i < stretches->count; i++)
        if (stretches->seen[i] == value)
            return;
    if (stretches->count < LEAK_LEAST_STRETCHES)
        stretches->seen[stretches->count++] = value;
}

static inline bool kept_leaking(uint64_t survivors, const struct stretches *stretches)
{
    return survivors >= LEAK_LEAST_COUNT && stretches->count >= LEAK_LEAST_STRETCHES;
}
