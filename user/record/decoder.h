/* Reads the fields of entries from untrusted bytes, and resolves the numbers in them. */
#pragma once

#include "record/format.h"

#define UNKNOWN_CALL UINT16_MAX

/* Once it has failed, all that is read from it is zero. */
struct cursor {
    const uint8_t *at, *end;
    bool failed;
};

/* What has been defined so far. Number N is at index N - 1. */
struct decoder {
    GPtrArray *modules, *places, *stacks; /* the catalog owns these */
    GArray *calls;                        /* of uint16_t: a call_id(), or UNKNOWN_CALL */
    GPtrArray *lists;                     /* the items of the latest entry */
};

void decoder_init(struct decoder *decoder);
void decoder_clear(struct decoder *decoder);

uint64_t cursor_varint(struct cursor *cursor);

/* A length, and that many bytes. */
struct cursor cursor_sized(struct cursor *cursor);

/* Fills in `owner`, whose strings then point into the cursor's bytes. Fields past the cursor's end are
 * zero, as an earlier release did not write them. */
void decoder_read(struct decoder *decoder, struct cursor *cursor, const struct field *fields, void *owner);

/* Frees the lists that decoder_read() has handed out. */
void decoder_drop_lists(struct decoder *decoder);
