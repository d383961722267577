/* Which findings fail a run. */
#pragma once

#include "output/json.h"

/* Zeroes count every error and warning. Notes never count. */
struct gate {
    bool is_selective; /* only what the next four name counts */
    bool errors, warnings, incomplete;
    uint32_t kinds; /* a bit for each finding_kind */
    uint32_t ignored_kinds;
    bool ignores_growth;
};

/* Adds the words of a --fail-on list. Returns NULL, or what a good list looks like. */
const char *gate_parse(struct gate *gate, const char *list);

bool gate_counts(const struct gate *gate, json_object *finding);

struct gate_verdict {
    size_t findings;   /* that count */
    size_t incomplete; /* processes, if gaps count */
};

struct gate_verdict gate_judge(const struct gate *gate, json_object *report);
