/* What happened earlier that explains a fatal signal. */
#pragma once

#include "check/check.h"

struct crash {
    struct dossier *dossier;
    const struct process *process;
    const struct thread *thread; /* or NULL */
    struct deed fault;
    struct signal_event signal;
    struct finding *finding; /* its message says what faulted, and a cause goes on from there */
};

/* Returns the cause's name, which is "unknown" where the history proves none. */
const char *crash_explain(const struct crash *crash);
