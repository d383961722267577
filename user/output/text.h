/* Draws the JSON report for people. It takes any JSON, and escapes every string in it. */
#pragma once

#include "base/util.h"
#include "output/json.h"

enum ink { INK_PLAIN, INK_ERROR, INK_WARNING, INK_NOTE, INK_STRONG, INK_FAINT, INK_HELP };

struct text {
    GString *out;
    bool colour;
};

/* On a terminal, unless NO_COLOR is set. */
bool text_wants_colour(FILE *file);

/* All that is formatted is escaped, so a line ends only with text_end_line(). */
void text_add(struct text *text, enum ink ink, const char *format, ...) PRINTF_LIKE(3, 4);
void text_end_line(struct text *text);

/* An object with "frames". */
void text_add_frames(struct text *text, json_object *stack);
void text_add_headline(struct text *text, json_object *finding);
void text_add_finding(struct text *text, json_object *finding);

/* `shown` holds the text_finding_key() of findings that were printed whole already, and may be NULL. */
void text_add_report(struct text *text, json_object *report, GHashTable *shown);
char *text_finding_key(int64_t pid, json_object *finding);
