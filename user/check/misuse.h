/* What the checks of faulty calls tell the checks of crashes and hangs. */
#pragma once

#include "check/check.h"

/* A call that was at fault, in case the process crashes inside it. */
struct faulty_call {
    enum finding_kind kind;
    struct deed call, created, released;
    const char *function;
    struct handle_kind handle_kind; /* its type is 0 if no known handle was passed */
    const struct module *torn_down;
};

/* The thread's last GPU call if that was at fault, or NULL. */
const struct faulty_call *misuse_last_call(const struct dossier *dossier, pid_t tid);

/* Adds what ran when at exit, up to the finding's first stack. */
void misuse_add_exit_timeline(struct finding *finding, const struct teardown *teardown);

/* Sets the help for a late call, which depends on whether `caller` is the exiting thread. */
void misuse_advise_on_teardown(struct finding *finding, const struct teardown *teardown, pid_t caller);

/* Blames the exit handler that made the call by a tail jump, and so has left the stack. */
void misuse_name_exit_handler(struct finding *finding, const struct dossier *dossier, struct deed call);

/* Once for each runtime that the process inherited. */
void misuse_report_fork(struct dossier *dossier, enum api_id api, struct deed called, const char *function);
