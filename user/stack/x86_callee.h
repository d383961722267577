/* Reads from a file's code which function a call instruction names. */
#pragma once

#include "stack/symbol_table.h"

struct x86_callee;

/* Borrows `fd` and its `elf`. */
struct x86_callee *x86_callee_new(int fd, Elf *elf);
void x86_callee_free(struct x86_callee *file);

/* As symbols_callee(), but the name is as the file has it. */
const char *x86_callee_name(struct x86_callee *file, const struct symbol_table *table,
                            uint64_t return_address);
