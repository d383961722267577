/* The one way through: every event, live or recorded, goes to the checks and then to the model. */
#pragma once

#include "check/check.h"

/* Someone who follows the analysis. Every function is optional. */
struct listener {
    void *context;
    /* Every event, before anything has been made of it. */
    void (*event)(void *context, const struct event *event);
    /* An event that counts, just before and just after the model takes it. */
    void (*applying)(void *context, const struct dossier *dossier, const struct event *event);
    void (*applied)(void *context, const struct dossier *dossier, const struct event *event);
    /* A finding to show at once. It is borrowed for the call. */
    void (*finding)(void *context, const struct dossier *dossier, const struct finding *finding);
    /* The process has ended, and all its findings are in the dossier. */
    void (*ended)(void *context, const struct dossier *dossier);
};

struct analysis {
    struct catalog *catalog; /* borrowed */
    struct model_limits limits;
    struct check_settings settings;
    struct host_event host;
    uint64_t now, next_watch;
    GPtrArray *dossiers; /* in the order of their start */
    GHashTable *running; /* by PID */
    GArray *listeners;
    size_t quiet_ended, omitted; /* processes with nothing to say: kept, and dropped for room */
};

struct analysis *analysis_new(struct catalog *catalog, struct model_limits limits,
                              struct check_settings settings);
void analysis_free(struct analysis *analysis);
void analysis_listen(struct analysis *analysis, struct listener listener);

/* Takes events in any order and with any values, provided that their pointers are good. */
void analysis_feed(struct analysis *analysis, const struct event *event);

struct dossier *analysis_running(const struct analysis *analysis, pid_t pid);

/* Frees the dossier of a process that has ended. */
void analysis_drop(struct analysis *analysis, struct dossier *dossier);

/* Adds what stands in a running process now, beside the findings that its dossier holds. */
void dossier_judge(struct dossier *dossier, struct findings *standing);
