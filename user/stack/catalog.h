/* Every module, code address and stack that has been seen, each once. Addresses are relative to
 * their module, so they serve all processes and still resolve when those have ended. */
#pragma once

#include <glib.h>

#include "api/library.h"
#include "stack/symbols.h"

#define STACK_MAX_FRAMES 256

struct module {
    uint32_t id;
    unsigned roles;      /* enum library_role */
    uint64_t key;        /* file_key() */
    uint64_t start, end; /* the addresses that its segments span */
    const char *name, *path;
    const char *build_id;     /* in hex; may be empty */
    struct module_file *file; /* NULL in a recording */
};

/* Recordings store these numbers: add at the end. */
enum place_kind {
    PLACE_RETURN, /* a return address, which belongs to the instruction before it */
    PLACE_EXACT,  /* where a thread is, or where a signal interrupted it */
    PLACE_ENTRY,  /* a traced function that may have left the stack by a tail jump */
};

struct names {
    const char *callee; /* what the call before a return address names, or NULL */
    size_t count;
    struct source_frame frames[]; /* innermost inlined function first */
};

/* One native frame. An interpreter's frame would be another kind, with names and no module. */
struct place {
    const struct module *module; /* NULL for code outside any file */
    uint64_t offset;
    enum place_kind kind;
    uint32_t id;
    struct names *names; /* use place_names() */
};

struct stack {
    uint32_t id;
    uint32_t hash;
    uint16_t depth;
    bool cut; /* it has more frames than these */
    const struct place *frames[];
};

struct catalog;

/* Ids count from 1, for each of the three. */
struct catalog *catalog_new(size_t max_stacks);
void catalog_free(struct catalog *catalog);

/* Copies `module` and its strings, and gives it an id. The catalog takes its file. */
struct module *catalog_add_module(struct catalog *catalog, const struct module *module);
struct module *catalog_find_module(const struct catalog *catalog, uint64_t key);
const GPtrArray *catalog_modules(const struct catalog *catalog);

const struct place *catalog_place(struct catalog *catalog, const struct module *module, uint64_t offset,
                                  enum place_kind kind);

/* NULL once the catalog is full. */
const struct stack *catalog_stack(struct catalog *catalog, const struct place *const *frames, size_t depth,
                                  bool cut);
const struct stack *catalog_stack_by_id(const struct catalog *catalog, uint32_t id);
bool catalog_is_full(const struct catalog *catalog);

/* Lets modules fetch their debug files, which is too slow to do while events are flowing. */
void catalog_allow_download(struct catalog *catalog);

/* Looks the names up on first use. Never NULL. */
const struct names *place_names(const struct place *place);

/* Gives a place names that are already known. The strings are copied. */
void place_set_names(const struct place *place, const struct source_frame *frames, size_t count,
                     const char *callee);
