/* Copies of the test's own stack in its awkward forms, each with libgcc's backtrace of it. */
#pragma once

#include "stack/unwind.h"

enum stack_form {
    FORM_PLAIN,
    FORM_THROUGH_LIBC, /* which has no frame pointers */
    FORM_ALLOCA,
    FORM_REALIGNED,
    FORM_IN_SIGNAL_HANDLER,
    FORM_IN_THREAD,
    FORM_COUNT,
};

struct own_stack {
    struct stack_record *record;
    size_t depth;
    uint64_t addresses[STACK_MAX_FRAMES]; /* from libgcc, without the innermost frame */
    bool is_exact[STACK_MAX_FRAMES];
};

/* The modules of the test itself. */
struct own_code {
    struct catalog *catalog;
    struct layout layout;
};

/* As cmocka fixtures: the state is a struct own_code. */
int own_code_set_up(void **state);
int own_code_tear_down(void **state);

/* Takes the copy beneath `padding` further frames. The caller frees its record. */
struct own_stack own_stack_take(enum stack_form form, unsigned padding);

struct stack_record *own_record_copy(const struct stack_record *record);

/* Unwinds into `unwound`, and returns the catalog's stack. */
const struct stack *own_unwind(const struct own_code *code, const struct stack_record *record,
                               struct unwound *unwound);

static inline uint64_t *own_record_words(struct stack_record *record)
{
    return (uint64_t *)record->bytes;
}
