#pragma once

#include "base/util.h"

/* As env(1) and timeout(1) have them. */
enum { STATUS_TIMED_OUT = 124, STATUS_FAILED = 125, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

/* One line on standard error, escaped, with the program's name before it and a full stop after. */
void complain(const char *format, ...) PRINTF_LIKE(1, 2);
