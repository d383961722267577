/* Bounded ways to read DWARF's debugging information entries (DIEs), which may be damaged. */
#pragma once

#include <elfutils/libdw.h>
#include <stdint.h>

#define DIE_NO_SCOPE UINT32_MAX
#define DIE_SKIP_CHILDREN (UINT32_MAX - 1)

/* Gets what the visit of the parent returned, and returns what the children are to get. */
typedef uint32_t die_visitor(Dwarf_Die *die, uint32_t scope, void *context);

/* Visits each entry below `unit` that can be or hold a function, once, parents first. */
void die_walk(Dwarf_Die *unit, die_visitor *visit, void *context);

/* The entry's own string attribute, or NULL. */
const char *die_string(Dwarf_Die *die, unsigned name);

/* The entry's own constant attribute, or 0. */
uint64_t die_number(Dwarf_Die *die, unsigned name);
