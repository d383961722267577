#pragma once

#include "check/check.h"

/* The threads that are in or behind a deadlock or hang that is in force. */
size_t hangs_count_stuck(const struct dossier *dossier);
