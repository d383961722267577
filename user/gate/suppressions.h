/* Rules that accept known findings. docs/ci.md has the format, which every later release must read. */
#pragma once

#include "output/json.h"

#define SUPPRESSIONS_MAX_BYTES (4 << 20)
#define SUPPRESSIONS_MAX_RULES 10000
#define SUPPRESSIONS_MAX_LINE 4096
#define SUPPRESSIONS_MAX_CONDITIONS 32

struct suppressions *suppressions_new(void);
void suppressions_free(struct suppressions *suppressions);

/* Each adds a file's rules, all or none. Returns NULL, or the mistake with its file and line, for the
 * caller to free. `text` may hold any bytes. */
char *suppressions_parse(struct suppressions *suppressions, const char *name, const char *text, size_t size);
char *suppressions_load(struct suppressions *suppressions, const char *path);

/* The place of the first rule that accepts a JSON finding, as "known.supp:12", or NULL.
 * `suppressions` may be NULL. */
const char *suppressions_match(struct suppressions *suppressions, json_object *finding);

/* Moves each accepted finding from a "findings" array to the "suppressed" array beside it, and lists
 * the rules that have never matched as "unused_suppressions". */
void suppressions_apply(struct suppressions *suppressions, json_object *report);

/* A file that accepts the report's errors and warnings. The caller frees it. */
char *suppressions_generate(json_object *report);
