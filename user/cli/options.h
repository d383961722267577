/* The command line. Each command names the groups of options that it takes. */
#pragma once

#include "check/check.h"
#include "gate/gate.h"
#include "helper/protocol.h"

struct options {
    char **operands; /* the command to run, or files; ends in NULL */
    GArray *pids;
    const char *text_path, *json_path, *pprof_path, *timeline_path;
    unsigned event_families; /* for --events; 0 without it */
    struct gate gate;
    int error_exitcode; /* 0 if there is no gate */
    GPtrArray *suppression_paths;
    const char *generated_path;
    bool lists_unused, exits_on_finding;
    const char *record_path;
    uint64_t record_limit; /* 0 for the default */
    bool records_if_finding;
    uint64_t duration_ns, timeout_ns;
    const char *user;
    GPtrArray *variables;
    bool snapshot, best_effort;
    struct helper_settings helper;
    struct model_limits limits;
    size_t max_stacks;
    struct check_settings checks;
};

struct option_spec {
    const char *name;  /* long; may be NULL */
    char letter;       /* short; may be 0 */
    const char *value; /* as the help calls it; NULL for a switch, and "[=X]" if it is optional */
    const char *help;  /* NULL hides it */
    /* `target` is the group's. Returns NULL, or what a good value looks like. */
    const char *(*take)(void *target, const char *value);
};

/* `specs` ends with an empty one. */
struct option_group {
    const char *title;
    const struct option_spec *specs;
    void *target;
};

/* Their target is a `struct options`. The first two also serve a replay, and the others only a live run. */
extern const struct option_spec output_options[], gate_options[];
extern const struct option_spec pid_options[], run_options[], record_options[], probe_options[];

void options_init(struct options *options);
void options_clear(struct options *options);
#define AUTO_OPTIONS __attribute__((cleanup(options_clear)))

/* `groups` ends with an empty one. Returns -1 to go on, or the exit status after --help or a
 * mistake. With `in_order`, the first operand ends the options, as a command's name must. */
int options_parse(struct options *options, int argc, char **argv, const struct option_group *groups,
                  const char *usage, bool in_order);

/* Each returns NULL, or what a good value looks like. */
const char *option_parse_seconds(const char *text, uint64_t *ns);
const char *option_parse_bytes(const char *text, uint64_t least, uint64_t most, uint64_t *bytes);
