/* Globs for names: `*` is any run of characters, `?` is one, and `\` makes the next one literal.
 * Brackets are ordinary, since C++ names are full of them. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Takes at most the product of the two lengths in time. */
bool glob_matches(const char *glob, const char *text);

/* Appends a glob that matches the first `length` bytes of `text`, and is safe on a line of a file. */
void glob_append_literal(GString *glob, const char *text, size_t length);
