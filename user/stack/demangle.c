#include "stack/demangle.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

#define MAX_NAME_LENGTH 4096
#define MAX_GROWTH (1 << 20)
#define DIGITS "0123456789"

/* From libstdc++, whose header is for C++ only. */
char *cxa_demangle(const char *mangled, char *buffer, size_t *length, int *status) __asm__("__cxa_demangle");

static bool is_clone_mark(const char *mark)
{
    static const char *const marks[] = {"cold",       "isra", "constprop", "part",        "lto_priv",
                                        "localalias", "llvm", "__uniq",    "specialized", NULL};

    return mark[strspn(mark, DIGITS)] == '\0' || g_strv_contains(marks, mark);
}

/* Only known marks go, because other languages have dots in their names. */
static void drop_suffixes(char *name)
{
    name[strcspn(name, "@")] = '\0';
    for (char *dot; (dot = strrchr(name, '.')) && dot != name && is_clone_mark(dot + 1);)
        *dot = '\0';
}

/* A name refers back to its own parts (S_, S0_, T_, ...), so 300 bytes can stand for terabytes, and
 * the demangler has no limit. A part that is referred to n times makes the text at most n + 1 times
 * longer. Returns how much of the name keeps the product of these within bounds. */
static size_t affordable_length(const char *name)
{
    unsigned char uses[256] = {0};
    uint64_t growth = 1;
    size_t at = 0;

    for (; name[at]; at++) {
        if (name[at] != 'S' && name[at] != 'T')
            continue;
        const char *number = name + at + 1;
        size_t digits = strspn(number, DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
        if (number[digits] != '_')
            continue;
        uint64_t part = (digits ? g_ascii_strtoull(number, NULL, 36) + 1 : 0) * 2 + (name[at] == 'T');
        unsigned char *count = &uses[part % sizeof(uses)];
        growth = growth / (*count + 1U) * (*count + 2U);
        if (growth > MAX_GROWTH || ++*count == UCHAR_MAX)
            break;
    }
    return at;
}

/* A name that is too costly as a whole is cut after an `E`, where its parameters may begin. */
static char *demangle_cxx(const char *name)
{
    size_t length = affordable_length(name);

    if (name[length] == '\0')
        return cxa_demangle(name, NULL, NULL, NULL);
    for (size_t end = 1; end <= length; end++) {
        g_autofree char *front = name[end - 1] == 'E' ? g_strndup(name, end) : NULL;
        char *text = front ? cxa_demangle(front, NULL, NULL, NULL) : NULL;
        if (text)
            return text;
    }
    return NULL;
}

char *demangle_symbol(const char *name)
{
    g_autofree char *plain = g_strndup(name, strnlen(name, MAX_NAME_LENGTH));

    drop_suffixes(plain);
    AUTO_FREE char *text = g_str_has_prefix(plain, "_Z") ? demangle_cxx(plain) : NULL;
    return text ? g_strndup(text, strnlen(text, MAX_NAME_LENGTH)) : g_steal_pointer(&plain);
}
