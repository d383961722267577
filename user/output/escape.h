/* Names and paths come from the target. These keep them text, in a terminal and in JSON. */
#pragma once

#include <glib.h>
#include <json-c/json.h>
#include <stdbool.h>
#include <stdio.h>

/* Writes control characters, direction overrides and invalid bytes as \x1b or \u202e. */
void escape_append(GString *out, const char *text);
char *escape_for_terminal(const char *text);

/* The same in double quotes, as a JSON string or the value of a Prometheus label. */
void escape_append_quoted(GString *out, const char *text);

/* Invalid UTF-8 becomes U+FFFD. NULL becomes null. */
json_object *json_text(const char *text);

/* One line, safe to show on a terminal. Returns false on a write error. */
bool json_write(FILE *file, json_object *value);
