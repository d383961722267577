#pragma once

#include <stdint.h>

/* The bytes in a block of elements. The numbers come from the target, so an overflow gives 0: unknown. */
static inline uint64_t extent_bytes(uint64_t element, uint64_t width, uint64_t height, uint64_t depth)
{
    uint64_t bytes;

    if (__builtin_mul_overflow(element, width, &bytes) || __builtin_mul_overflow(bytes, height, &bytes) ||
        __builtin_mul_overflow(bytes, depth, &bytes))
        return 0;
    return bytes;
}
