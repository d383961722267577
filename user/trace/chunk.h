/* glibc's chunk: a size word, with three flags in it, before each block. */
#pragma once

#include "base/util.h"

#define CHUNK_FLAGS 7
#define CHUNK_IS_MAPPED 2
#define CHUNK_OVERHEAD 8
#define CHUNK_ALIGNMENT 16
#define SMALLEST_CHUNK 32

static inline uint64_t chunk_size(uint64_t size_word)
{
    return size_word & ~(uint64_t)CHUNK_FLAGS;
}

static inline uint64_t chunk_size_for(uint64_t bytes)
{
    return MAX(roundup(bytes + CHUNK_OVERHEAD, CHUNK_ALIGNMENT), SMALLEST_CHUNK);
}

/* A chunk keeps a remainder that is too small to split off, and a mapped one is rounded to pages. */
static inline bool chunk_may_be(uint64_t size_word, uint64_t wanted)
{
    uint64_t slack = SMALLEST_CHUNK + (size_word & CHUNK_IS_MAPPED ? 2 * (uint64_t)getpagesize() : 0);

    return chunk_size(size_word) >= wanted && chunk_size(size_word) - wanted <= slack;
}
