/* Opening and reading files whose names come from the target. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/util.h"

/* Opens `path` for reading as seen from the folder `root` (or from our own root, if that is -1).
 * Links cannot lead out of `root`, and a FIFO or device is refused without being opened.
 * Returns a descriptor or -errno. */
int file_open_regular(int root, const char *path);

/* Reads at most `limit` bytes of the file that `format` names, and appends a NUL that `size`
 * does not count. Returns NULL on failure; the caller frees the result. */
char *file_read(size_t limit, size_t *size, const char *format, ...) PRINTF_LIKE(3, 4);

/* open(2) with a formatted path and O_CLOEXEC. Returns a descriptor or -errno. */
int file_open(int flags, const char *format, ...) PRINTF_LIKE(2, 3);
