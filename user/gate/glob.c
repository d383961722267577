#include "gate/glob.h"

#include <string.h>

static const char *next_character(const char *text)
{
    do
        text++;
    while ((*text & 0xc0) == 0x80);
    return text;
}

bool glob_matches(const char *glob, const char *text)
{
    const char *after_star = NULL;
    const char *star_reach = NULL;

    while (*text) {
        const char *literal = glob + (*glob == '\\' && glob[1]);
        if (*glob == '*') {
            after_star = ++glob;
            star_reach = text;
        } else if (*glob == '?') {
            glob++;
            text = next_character(text);
        } else if (*literal == *text) {
            glob = literal + 1;
            text++;
        } else if (after_star) {
            glob = after_star;
            text = star_reach = next_character(star_reach);
        } else {
            return false;
        }
    }
    return !glob[strspn(glob, "*")];
}

void glob_append_literal(GString *glob, const char *text, size_t length)
{
    const char *end = text + length;

    for (const char *at = text, *next; at < end; at = next) {
        gunichar c = g_utf8_get_char_validated(at, end - at);
        next = next_character(at);
        bool is_inner_space = c == ' ' && at != text && next < end;
        if (!is_inner_space && (!g_unichar_validate(c) || !g_unichar_isgraph(c) || g_unichar_isspace(c))) {
            g_string_append_c(glob, '?');
            continue;
        }
        if (strchr("*?\\\"", *at) || (at == text && strchr("#:=", *at)) || (*at == '#' && at[-1] == ' '))
            g_string_append_c(glob, '\\');
        g_string_append_unichar(glob, c);
    }
}
