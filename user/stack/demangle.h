/* Turns a symbol's name into the one that the programmer wrote. */
#pragma once

/* Drops a version (`@GLIBC_2.34`) and the marks of a compiler's clone (`.isra.0.cold`), and demangles
 * C++. Any other name comes back as it is. The caller frees the result with g_free(). */
char *demangle_symbol(const char *name);
