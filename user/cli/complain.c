#include "cli/complain.h"

#include "output/escape.h"

void complain(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *safe = escape_for_terminal(raw);
    fprintf(stderr, "gputrace: %s.\n", safe);
}
