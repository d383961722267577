#pragma once

#include <stddef.h>
#include <stdint.h>

/* For a call through a register: where among an entry record's `args` that register is, or -1. */
int x86_call_target_position(const uint8_t *code, size_t size);

/* Where the function's direct jumps out of itself lead, relative to its start. Returns the count. */
size_t x86_find_tail_jumps(const uint8_t *code, size_t size, int64_t *targets, size_t max);
