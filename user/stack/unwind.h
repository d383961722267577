/* Unwinds a copy of a stack, outside the target. */
#pragma once

#include "stack/frame.h"
#include "stack/layout.h"

struct unwound {
    size_t depth;
    bool cut;
    bool repeatable; /* the same words in `shape` would always give the same frames */
    struct stack_shape shape;
    struct place places[STACK_MAX_FRAMES + 2]; /* not the catalog's */
};

void unwind(struct unwound *unwound, const struct layout *layout, const struct stack_copy *copy);

/* NULL if the catalog is full. */
const struct stack *unwound_stack(const struct unwound *unwound, struct catalog *catalog);
