/* Follows the analysis for the exporter: counts and logs each finding once, saves reports, and moves
 * a process that has ended to the archive. */
#pragma once

#include "check/analysis.h"
#include "export/archive.h"
#include "export/ledger.h"
#include "export/spool.h"

struct roster_settings {
    uint64_t linger_ns;
    size_t max_series;
};

/* A running process. */
struct member {
    struct dossier *dossier;
    size_t serial;
    uid_t owner;
    struct findings standing; /* as of the last judgement */
    struct ledger ledger;
    uint64_t judged_before, judged_at, judged_state;
    guint incidents_entered;
    bool is_faulty; /* it has had an error or a warning */
    bool has_news;  /* a finding has come or changed since the last judgement */
    bool is_unsaved;
};

struct roster {
    struct analysis *analysis; /* borrowed, as the spools are */
    struct spool *log, *files; /* `files` may be NULL */
    struct roster_settings settings;
    GHashTable *members; /* by PID */
    struct archive archive;
    size_t serials;
    uint64_t findings_total[FINDING_KIND_COUNT][SEVERITY_COUNT];
    uint64_t lost_by_ended, series_left_out;
};

struct roster *roster_new(struct analysis *analysis, struct roster_settings settings, struct spool *log,
                          struct spool *files);
void roster_free(struct roster *roster);

/* Drops the dossiers of ended processes, and judges running ones whose turn has come, for a few
 * milliseconds at most. Not for use inside a listener. */
void roster_tend(struct roster *roster, uint64_t now);

/* Logs and saves what stands in the running processes, as the exporter stops. */
void roster_finish(struct roster *roster);

/* Counts and logs the errors and warnings that have happened since the last call. */
void roster_enter_incidents(struct roster *roster, struct member *member);

enum interest member_interest(const struct member *member);
