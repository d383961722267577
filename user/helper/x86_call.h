#pragma once

#include <stddef.h>
#include <stdint.h>

/* For a call through a register: where among an entry record's `args` that register is, or -1. */
int x86_call_target_position(const uint8_t *code, size_t size);
