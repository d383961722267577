/* A file's .eh_frame: for each code address, how to find the caller's registers. */
#pragma once

#include <elfutils/libdw.h>

#include "base/elf_image.h"
#include "stack/x86_registers.h"

enum rule_kind {
    RULE_UNDEFINED,
    RULE_SAME,
    RULE_AT_CFA,     /* saved at CFA + offset */
    RULE_REGISTER,   /* the value is a register + offset */
    RULE_EXPRESSION, /* `ops` give the value, or with `is_address` where it is saved */
};

struct rule {
    uint8_t kind;
    uint8_t base;
    bool is_address;
    uint16_t op_count;
    int64_t offset;
    Dwarf_Op *ops;
};

struct cfi_row {
    bool is_signal_frame;
    struct rule cfa;
    struct rule registers[REGISTER_COUNT];
};

/* `image` is borrowed. A file without usable CFI has no rows. */
struct cfi *cfi_open(const struct elf_image *image);
void cfi_close(struct cfi *cfi);

/* NULL where there is none. Rows are cached, and live as long as `cfi`. */
const struct cfi_row *cfi_row_at(struct cfi *cfi, uint64_t address);
