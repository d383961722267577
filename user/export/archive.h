/* What is left of processes that have ended: their series for a while, and the latest reports. */
#pragma once

#include "export/series.h"

/* Where room is short, a process gives way to those of an earlier interest. */
enum interest { INTEREST_FAULTY, INTEREST_USES_GPU, INTEREST_NONE, INTEREST_COUNT };

struct lingering {
    pid_t pid;
    enum interest interest;
    uint64_t until;
    struct series *series;
    GList link;
};

struct kept_report {
    size_t serial; /* the order in which processes were first seen */
    GBytes *json;
};

struct archive {
    size_t max_series, series_count;
    uint64_t series_dropped, reports_dropped;
    GHashTable *lingering_by_pid;
    GQueue lingering[INTEREST_COUNT], reports[INTEREST_COUNT]; /* oldest first */
    size_t report_bytes[INTEREST_COUNT];
};

void archive_init(struct archive *archive, size_t max_series);
void archive_clear(struct archive *archive);

/* Each takes what it is given to keep. */
void archive_keep_series(struct archive *archive, struct lingering lingering);
void archive_keep_report(struct archive *archive, enum interest interest, struct kept_report report);

/* A new process has this PID, and its series would clash with the old one's. */
void archive_drop_series(struct archive *archive, pid_t pid);
void archive_expire(struct archive *archive, uint64_t now);
