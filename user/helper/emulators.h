#pragma once

#include <stdbool.h>

/* Whether the program at `path` runs other code by reading and translating it, as Valgrind does. It
 * would read our breakpoints too, and deliver each as a SIGTRAP. */
bool is_emulator(const char *path);
