/* A stand-in for a CUDA driver that spins while it waits, as the real one does by default. */
#include <stdint.h>

#include "common.h"

/* gputrace knows the driver by these three. */
int cuInit(unsigned flags)
{
    return 0;
}

int cuMemAlloc_v2(uint64_t *memory, size_t bytes)
{
    return 2;
}

int cuMemFree_v2(uint64_t memory)
{
    return 1;
}

SITE static void spin_until(uint64_t end)
{
    struct timespec now;
    do
        clock_gettime(CLOCK_MONOTONIC, &now);
    while ((uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000 < end);
}

/* The "stream" is how many milliseconds its work takes. */
int cuStreamSynchronize(uint64_t stream)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    spin_until((uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000 + stream);
    return 0;
}
