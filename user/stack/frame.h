/* One step of unwinding: from a frame's registers to its caller's. Each value remembers where it came
 * from, so that the words which decided the outcome are known afterwards. */
#pragma once

#include "stack/cfi.h"

/* A copy of a thread's stack, from sp up. */
struct stack_copy {
    struct registers registers;
    const struct hijack *hijacks; /* MAX_HIJACKS of them */
    const uint8_t *bytes;
    size_t size;
};

enum origin {
    ORIGIN_UNKNOWN,
    ORIGIN_SETTLED,  /* follows from what is in the shape already */
    ORIGIN_SAVED,    /* `value` is the address of the word, which has not been read yet */
    ORIGIN_FIRST_BP, /* rbp when the stack was taken */
    ORIGIN_FIRST_OTHER,
};

struct frame {
    const struct stack_copy *copy;
    struct stack_shape *shape;
    bool shape_is_whole; /* false once the outcome depends on something that no shape can hold */
    uint64_t ip_slot;    /* where the last return address was read */
    struct {
        uint64_t value;
        enum origin origin;
    } registers[REGISTER_COUNT];
};

enum step { STEP_TAKEN, STEP_OUTERMOST, STEP_FAILED };

void frame_start(struct frame *frame, const struct stack_copy *copy, struct stack_shape *shape);
bool frame_register(struct frame *frame, unsigned number, uint64_t *value);
bool frame_read(struct frame *frame, uint64_t address, uint64_t *value);

enum step frame_step(struct frame *frame, const struct cfi_row *row);

/* For code without CFI. The first assumes a frame pointer, the second that nothing was pushed yet. */
enum step frame_step_by_pointer(struct frame *frame);
enum step frame_step_from_entry(struct frame *frame);
