/* Inlined functions, files and lines from DWARF. Each unit is indexed when it is first needed. */
#pragma once

#include <gelf.h>
#include <glib.h>

#include "stack/symbols.h"

struct source_lines;

/* `alternate` is the file that dwz shares between several, or NULL. The names go into `strings`.
 * Returns NULL if `elf` has no usable DWARF. */
struct source_lines *source_lines_new(Elf *elf, Elf *alternate, GStringChunk *strings);
void source_lines_free(struct source_lines *lines);

/* As symbols_resolve(). The outermost function is called `symbol`, unless that is NULL. */
size_t source_lines_resolve(struct source_lines *lines, uint64_t address, const char *symbol,
                            struct source_frame frames[SYMBOLS_MAX_INLINED]);
