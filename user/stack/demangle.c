#include "stack/demangle.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#include "base/util.h"

#define MAX_NAME_LENGTH 4096
#define MAX_GROWTH (1 << 20)
#define PACK_GROWTH 32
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

/* The number of the part that a back-reference (S_, S0_, T_, ...) names, or -1 if there is none. */
static int referenced_part(const char *text)
{
    size_t digits = strspn(text + 1, DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ");

    if ((text[0] != 'S' && text[0] != 'T') || text[1 + digits] != '_')
        return -1;
    return digits ? (int)MIN(g_ascii_strtoull(text + 1, NULL, 36), MAX_NAME_LENGTH - 2) + 1 : 0;
}

/* A name refers back to its own parts, so 300 bytes can stand for terabytes, and the demangler has
 * no limit. Returns how much of the name keeps an estimate of that growth within bounds. */
static size_t affordable_length(const char *name)
{
    uint16_t uses[MAX_NAME_LENGTH] = {0};
    uint64_t growth = 1;
    size_t at = 0;

    for (; name[at]; at++) {
        int part = referenced_part(name + at);
        if (part >= 0 && name[at] == 'S') {
            /* A part that is repeated n times makes the text at most n + 1 times longer. */
            uses[part]++;
            growth = growth / uses[part] * (uses[part] + 1U);
        } else if (part >= 0) {
            growth *= 2; /* the same template parameter can mean a new thing each time */
        } else if (name[at] == 'D' && name[at + 1] == 'p') {
            growth *= PACK_GROWTH;
        }
        if (growth > MAX_GROWTH)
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
