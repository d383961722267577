/* Which module lies where in one process. */
#pragma once

#include "stack/catalog.h"

struct loaded {
    const struct module *module;
    uint64_t bias; /* an address in the process, less the module's own */
    uint64_t start, end;
};

/* Sorted, and without overlaps. */
struct layout {
    GArray *modules; /* of struct loaded */
};

void layout_init(struct layout *layout);
void layout_clear(struct layout *layout);
void layout_copy(struct layout *to, const struct layout *from);

/* Replaces whatever was there. Returns false if just this was. */
bool layout_add(struct layout *layout, const struct module *module, uint64_t bias);
void layout_remove(struct layout *layout, const struct loaded *loaded);

/* The pointers are good until the layout changes. */
const struct loaded *layout_at(const struct layout *layout, uint64_t address);
const struct module *layout_module_at(const struct layout *layout, uint64_t address);

/* The first module that lies wholly in the range, or NULL. */
const struct loaded *layout_within(const struct layout *layout, uint64_t start, uint64_t end);

/* The roles of all modules together. */
unsigned layout_roles(const struct layout *layout);
