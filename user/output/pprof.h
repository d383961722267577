/* Live host bytes, device bytes and handles by stack, in pprof's format. */
#pragma once

#include <stdio.h>

#include "check/analysis.h"

struct pprof *pprof_new(void);
void pprof_free(struct pprof *pprof);

/* Adds each process as it ended, or as it stands now. The analysis may be freed afterwards. */
void pprof_add(struct pprof *pprof, const struct analysis *analysis);

/* Returns false on a write error. */
bool pprof_write(const struct pprof *pprof, FILE *file);
