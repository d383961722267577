/* One process's GPU handles: reference counts, parents, sizes, and who made and retained each.
 * A handle that is not here is unknown, and nothing may be concluded from it. */
#pragma once

#include <sys/queue.h>
#include <sys/types.h>

#include "model/trend.h"
#include "stack/catalog.h"

#define MAX_HANDLE_TYPES 32

/* Who did something, and when. */
struct deed {
    const struct stack *stack;
    uint64_t time;
    pid_t tid;
};

struct handle_kind {
    uint8_t api, type;
    bool by_runtime; /* one runtime made it in another, for its own use */
};

struct handle_totals {
    uint64_t created, live, live_bytes;
};

/* All handles of one kind that one stack made. */
struct handle_site {
    struct handle_kind kind;
    const struct stack *stack;
    struct handle_totals totals;
    uint64_t peak, time_of_peak;
    uint64_t height, created_at_height; /* the peak, as of its last rise by over a quarter */
    struct trend *trend;                /* of the live count; NULL until a few are live at once */
};

struct retain {
    struct retain *next;
    struct deed deed;
    uint32_t unmatched;
};

struct handle {
    uint64_t value;
    uint8_t api, space; /* with `value` and `generation`, the key */
    uint16_t generation;
    uint32_t references;       /* the program's own; 0 once it is released */
    uint32_t children;         /* live handles that keep it alive */
    uint32_t releases_before;  /* of its type, when it was made */
    bool creation_matched : 1; /* a release was paired with the creation, rather than with a retain */
    bool forgotten : 1;        /* no longer in the table, and kept only for its children's sake */
    bool count_is_unsure : 1;
    bool has_callback : 1;
    bool is_open_user_event : 1;
    bool outlived_runtime : 1;
    pid_t tid;
    uint64_t time;
    uint64_t bytes;
    struct handle_site *site;
    struct handle *parent;
    const struct module *driver; /* or NULL */
    uint64_t context;            /* the address of the one that it was made in, or its own; 0 if unknown */
    struct retain *retains;      /* newest first */
    struct released *released;   /* NULL while it has references */
};

struct released {
    TAILQ_ENTRY(released) by_age;
    struct handle *handle;
    struct deed deed;
};

struct handles {
    GHashTable *table, *sites;
    TAILQ_HEAD(, released) history; /* released handles without children, oldest first */
    size_t history_length, live_count;
    size_t max_live, max_history;
    uint64_t device_bytes, peak_device_bytes; /* of the program's handles */
    uint16_t generations[GPU_API_COUNT];
    struct handle_counts *counts; /* NULL until there is a handle: most processes never have one */
};

static inline const struct handle_type *handle_type_of(struct handle_kind kind)
{
    return &api_get(kind.api)->types[kind.type];
}

static inline struct deed handle_creation(const struct handle *handle)
{
    return (struct deed){handle->site->stack, handle->time, handle->tid};
}

void handles_init(struct handles *handles, size_t max_live, size_t max_history);

/* Frees every handle and site. The totals stay. */
void handles_clear(struct handles *handles);
void handles_destroy(struct handles *handles);

struct handle_totals handles_totals(const struct handles *handles, struct handle_kind kind);

/* A live or released handle, or NULL. */
struct handle *handles_find(const struct handles *handles, enum api_id api, uint8_t type, uint64_t value);

/* NULL if the table is full. `parent` may be NULL. */
struct handle *handles_create(struct handles *handles, struct handle_kind kind, uint64_t value,
                              uint64_t bytes, struct handle *parent, struct deed deed);

/* Also revives a released handle. */
void handles_retain(struct handles *handles, struct handle *handle, struct deed deed);

/* Does nothing to one that is released already. `handle` may be freed. */
void handles_release(struct handles *handles, struct handle *handle, struct deed deed);

/* Takes NULL. */
void handles_forget(struct handles *handles, struct handle *handle);

typedef bool handle_filter(const struct handle *handle, const void *context);

void handles_forget_if(struct handles *handles, handle_filter *wanted, const void *context);

/* The runtime has been shut down: the program's live handles can never be released in time. */
void handles_orphan(struct handles *handles, enum api_id api);

/* The runtime has started afresh, and its values mean new handles. */
void handles_next_generation(struct handles *handles, enum api_id api);

/* The retain that no release was paired with, or NULL. */
const struct retain *handle_unmatched_retain(const struct handle *handle);
