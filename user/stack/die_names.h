/* The full name of a function that DWARF describes. */
#pragma once

#include <elfutils/libdw.h>

struct die_names;

struct die_names *die_names_new(void);
void die_names_free(struct die_names *names);

/* The demangled linkage name. gcc gives none to a C++ function that is local to its file, so that
 * is named by its namespaces and classes, without parameters. NULL if unknown; g_free() it. */
char *die_names_function(struct die_names *names, Dwarf_Die *function);
