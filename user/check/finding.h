/* One type for every finding. Outputs know no particular kind. */
#pragma once

#include "base/util.h"
#include "model/handles.h"

enum finding_kind {
    FINDING_THREAD_LEAK,
    FINDING_THREAD_GROWTH,
    FINDING_HANDLE_LEAK,
    FINDING_DOUBLE_RELEASE,
    FINDING_USE_AFTER_RELEASE,
    FINDING_API_ERROR,
    FINDING_CALL_AFTER_TEARDOWN,
    FINDING_FORK_AFTER_INIT,
    FINDING_UNLOAD_WITH_LIVE_THREAD,
    FINDING_SIGNAL_HANDLER_REPLACED,
    FINDING_PROTECTION_ERROR,
    FINDING_CRASH,
    FINDING_DEADLOCK,
    FINDING_HANG,
    FINDING_MEMORY_GROWTH,
    FINDING_KIND_COUNT,
};

enum severity { SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE, SEVERITY_COUNT };

const char *finding_kind_name(enum finding_kind kind);
const char *severity_name(enum severity severity);

struct finding_field {
    const char *name;
    char *text; /* NULL for a number */
    int64_t number;
    bool identifies; /* it is the same whenever the fault is, and so goes into the id */
};

struct finding_stack {
    const char *role;
    char *title; /* as "the failed mprotect" */
    pid_t tid;
    const struct stack *stack;
    bool is_context; /* it may differ between two runs of the same fault, and stays out of the id */
};

struct finding {
    enum finding_kind kind;
    enum severity severity;
    bool is_incident; /* `count` is how often it happened */
    bool is_growth;   /* it rests on a trend, which a gate may choose to ignore */
    uint64_t count;
    uint64_t first, last;
    const struct module *module; /* whose fault; NULL if unknown */
    char *message, *help;
    GPtrArray *details; /* further lines */
    GArray *fields, *stacks;
    uint64_t key;
};

struct findings {
    GPtrArray *all;
    GHashTable *by_key;
};

void findings_init(struct findings *findings);
void findings_clear(struct findings *findings);

/* Has the kind's usual severity, and a count of 1. */
struct finding *findings_add(struct findings *findings, enum finding_kind kind, uint64_t time);

/* What makes two occurrences one finding, beside their kind. */
struct finding_key {
    const void *stacks[3];
    int64_t variant;
};

struct finding *findings_find(const struct findings *findings, enum finding_kind kind,
                              struct finding_key key);

/* Returns NULL, and only counts it, if the finding is there already. */
struct finding *findings_add_once(struct findings *findings, enum finding_kind kind, uint64_t time,
                                  struct finding_key key);

/* Drops what a finding that has come back said before, and restores its severity. */
void finding_start_over(struct finding *finding);

void finding_say(struct finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_add_detail(struct finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_set_help(struct finding *finding, const char *format, ...) PRINTF_LIKE(2, 3);
void finding_set_text(struct finding *finding, const char *name, const char *text);
void finding_set_number(struct finding *finding, const char *name, int64_t number);
void finding_set_handle_kind(struct finding *finding, struct handle_kind kind);

/* Adds nothing for a deed that never happened. The first stack also sets the module, past the
 * libraries with any of `entry_roles`. */
void finding_add_stack(struct finding *finding, const char *role, struct deed deed, unsigned entry_roles,
                       const char *title_format, ...) PRINTF_LIKE(5, 6);
