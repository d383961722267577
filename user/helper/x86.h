/* Where in an x86-64 function a probe can go. Each takes the function's bytes, which are untrusted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How far into the function an entry probe may slide to land on an instruction that the kernel
 * emulates; 0 if none is safe or the first is one. At the new site the arguments, the stack and the
 * callee-saved registers are as they were on entry. rax, r10, r11 and the flags may not be. */
size_t x86_slide(const uint8_t *code, size_t size);

/* Offsets of the function's `ret` instructions / of its calls through a register or memory.
 * Return the count (at most `max`), or 0 if the function does not decode whole. */
size_t x86_find_returns(const uint8_t *code, size_t size, uint32_t *offsets, size_t max);
size_t x86_find_indirect_calls(const uint8_t *code, size_t size, uint32_t *offsets, size_t max);

/* The target of the function's first direct call, relative to its start. */
bool x86_first_call(const uint8_t *code, size_t size, int64_t *target);
