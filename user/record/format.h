/* The format of a recording, which docs/recordings.md describes. Every later release must read it:
 * add records and fields at the end, and change none. */
#pragma once

#include "check/analysis.h"

#define RECORDING_MAGIC "\x89gputrace\r\n\x1a"
#define RECORDING_MAGIC_BYTES (sizeof(RECORDING_MAGIC) - 1)
#define RECORDING_VERSION 1
#define RECORDING_HEADER_BYTES (RECORDING_MAGIC_BYTES + 4)

#define CHUNK_HEADER_BYTES 8
#define CHUNK_MAX_BYTES (16u << 20) /* both packed and unpacked */

enum entry_type {
    ENTRY_SETTINGS,
    ENTRY_MODULE,
    ENTRY_PLACE,
    ENTRY_NAMES,
    ENTRY_STACK,
    ENTRY_CALL,
    ENTRY_END,
    ENTRY_DEFINITION_COUNT,
    ENTRY_FIRST_EVENT = 32, /* plus enum event_type */
};

struct settings_entry {
    const char *writer;
    struct model_limits limits;
    struct check_settings checks;
};

struct place_entry {
    const struct module *module;
    uint64_t offset;
    uint32_t kind;
};

struct names_entry {
    const struct place *place;
    const char *callee;
    const struct source_frame *frames;
    size_t count;
};

struct stack_entry {
    bool cut;
    const struct place *const *frames;
    size_t depth;
};

struct call_entry {
    const char *api, *symbol;
    uint32_t row; /* among those of this symbol */
};

struct end_entry {
    uint64_t cap; /* the size limit that was reached, or 0 */
    uint64_t dropped_events;
};

enum field_kind {
    FIELD_NONE, /* ends a list of fields */
    FIELD_UNSIGNED,
    FIELD_SIGNED,
    FIELD_FLAG,
    FIELD_TEXT, /* read as "" where it is absent */
    FIELD_OPTIONAL_TEXT,
    FIELD_BYTES,
    FIELD_LIST,
    FIELD_MODULE,
    FIELD_PLACE,
    FIELD_STACK,
    FIELD_CALL,
};

/* Where one field lies in its struct. The writer and the reader follow the same lists. */
struct field {
    enum field_kind kind;
    size_t offset;
    size_t size;               /* of a number, or of a list's item */
    size_t count_offset;       /* of the size_t that counts bytes or items */
    size_t most;               /* items */
    const struct field *items; /* the fields of each item */
};

/* What every event has after its time. */
extern const struct field event_head_fields[];

/* NULL for a type that this release does not know. An event's offsets are within struct event. */
const struct field *entry_fields(uint64_t type);

static inline uint64_t zigzag(int64_t value)
{
    return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline int64_t unzigzag(uint64_t value)
{
    return (int64_t)(value >> 1 ^ -(value & 1));
}
