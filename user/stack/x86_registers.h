/* The x86-64 registers that unwinding follows, by their DWARF numbers. */
#pragma once

#include <stdbool.h>

#include "bpf/records.h"

enum {
    REGISTER_BX = 3,
    REGISTER_BP = 6,
    REGISTER_SP = 7,
    REGISTER_R12 = 12,
    REGISTER_IP = 16,
    REGISTER_COUNT
};

/* A function leaves these as it found them, unless its CFI says where it saved them. */
static inline bool register_is_preserved(unsigned number)
{
    return number == REGISTER_BX || number == REGISTER_BP || (number >= REGISTER_R12 && number < REGISTER_IP);
}

/* Only for those, sp and ip. */
static inline __u64 register_value(const struct registers *registers, unsigned number)
{
    const __u64 values[REGISTER_COUNT] = {
        [REGISTER_BX] = registers->bx,
        [REGISTER_BP] = registers->bp,
        [REGISTER_SP] = registers->sp,
        [REGISTER_R12] = registers->r12,
        registers->r13,
        registers->r14,
        registers->r15,
        registers->ip,
    };
    return values[number];
}
