/* One process's metrics, as text that outlives its dossier. */
#pragma once

#include "check/check.h"

enum family_id {
    FAMILY_PROCESS_INFO,
    FAMILY_PROCESS_RUNNING,
    FAMILY_RESIDENT_BYTES,
    FAMILY_COVERAGE_COMPLETE,
    FAMILY_HANDLES_LIVE,
    FAMILY_HANDLES_LIVE_BYTES,
    FAMILY_HANDLE_CREATIONS,
    FAMILY_THREADS,
    FAMILY_THREAD_CREATIONS,
    FAMILY_THREAD_JOINS,
    FAMILY_FINDINGS_ACTIVE,
    FAMILY_PROTECTION_ERRORS,
    FAMILY_COUNT,
};

struct family {
    const char *name, *type, *help;
};

extern const struct family series_families[FAMILY_COUNT];

struct series {
    size_t count;
    size_t starts[FAMILY_COUNT + 1]; /* of each family's lines in `text` */
    char text[];
};

/* `standing` is what dossier_judge() last gave. Free the result with g_free(). */
struct series *series_of_process(const struct dossier *dossier, const struct findings *standing);

/* Appends name="value", after a comma unless it is the first. The value may be any bytes. */
void series_append_label(GString *labels, const char *name, const char *value);
