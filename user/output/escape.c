#include "output/escape.h"

#include <string.h>

static bool acts_on_terminal(gunichar c)
{
    GUnicodeType type = g_unichar_type(c);

    return type == G_UNICODE_CONTROL || type == G_UNICODE_FORMAT || type == G_UNICODE_LINE_SEPARATOR ||
           type == G_UNICODE_PARAGRAPH_SEPARATOR;
}

static size_t plain_prefix(const char *text)
{
    size_t length = 0;

    while (text[length] >= ' ' && text[length] <= '~')
        length++;
    return length;
}

void escape_append(GString *out, const char *text)
{
    for (;;) {
        size_t plain = plain_prefix(text);
        g_string_append_len(out, text, (gssize)plain);
        if (!*(text += plain))
            return;
        gunichar c = g_utf8_get_char_validated(text, -1);
        if (!g_unichar_validate(c) || c < 0x80) {
            g_string_append_printf(out, "\\x%02x", (unsigned char)*text++);
            continue;
        }
        if (acts_on_terminal(c))
            g_string_append_printf(out, "\\u%04x", c);
        else
            g_string_append_unichar(out, c);
        text = g_utf8_next_char(text);
    }
}

char *escape_for_terminal(const char *text)
{
    GString *out = g_string_new(NULL);

    escape_append(out, text);
    return g_string_free(out, false);
}

/* Escaping for a terminal leaves only two characters to mind. */
void escape_append_quoted(GString *out, const char *text)
{
    g_autofree char *safe = escape_for_terminal(text);

    g_string_append_c(out, '"');
    for (const char *c = safe; *c; c++) {
        if (*c == '"' || *c == '\\')
            g_string_append_c(out, '\\');
        g_string_append_c(out, *c);
    }
    g_string_append_c(out, '"');
}

json_object *json_text(const char *text)
{
    if (!text)
        return NULL;
    if (g_utf8_validate(text, -1, NULL))
        return json_object_new_string(text);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_object_new_string(valid);
}

/* json-c escapes only what JSON requires. All else that needs it can only be inside a string. */
bool json_write(FILE *file, json_object *value)
{
    const char *text =
        json_object_to_json_string_ext(value, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);

    while (text) {
        size_t plain = plain_prefix(text);
        fwrite(text, 1, plain, file);
        if (!*(text += plain))
            break;
        gunichar c = g_utf8_get_char_validated(text, -1);
        const char *next = g_unichar_validate(c) ? g_utf8_next_char(text) : text + 1;
        if (!g_unichar_validate(c) || (acts_on_terminal(c) && c > 0xffff))
            fputs("\\ufffd", file);
        else if (acts_on_terminal(c))
            fprintf(file, "\\u%04x", c);
        else
            fwrite(text, 1, (size_t)(next - text), file);
        text = next;
    }
    return text && fputc('\n', file) != EOF && !fflush(file) && !ferror(file);
}
