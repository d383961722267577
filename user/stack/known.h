/* Decides which unwound stacks to teach the BPF programs, so that they need not copy them again. */
#pragma once

#include "helper/protocol.h"
#include "stack/catalog.h"

struct known_stacks *known_stacks_new(void);
void known_stacks_free(struct known_stacks *known);

/* The stack that an earlier copy with the same deciding words unwound to, or NULL. Sets
 * `lesson->id`, to 0 if there is nothing to teach. */
const struct stack *known_stacks_find(struct known_stacks *known, const struct stack_record *record,
                                      struct stack_lesson *lesson);

void known_stacks_add(struct known_stacks *known, const struct stack_record *record,
                      const struct stack_shape *shape, const struct stack *stack);
