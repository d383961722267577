/* What happened earlier that explains a fatal signal. */
#pragma once

#include "base/words.h"
#include "check/check.h"

#define CRASH_PAGE_BYTES 4096ULL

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

/* Each leaves the finding alone and returns false, unless it is the cause. */

/* From the address space, in crash_memory.c. */
bool explain_stack_overflow(const struct crash *crash);
bool explain_failed_mprotect(const struct crash *crash);
bool explain_guard_page(const struct crash *crash);
bool explain_unloaded_code(const struct crash *crash);

/* From the GPU runtimes, in crash_runtime.c. */
bool explain_gpu_fault(const struct crash *crash);
bool explain_call_after_teardown(const struct crash *crash);
bool explain_use_after_release(const struct crash *crash);
bool explain_busy_at_exit(const struct crash *crash);

/* Adds who gave the page its protection, if that is what refused the access. */
void crash_add_protector(const struct crash *crash);

/* Reports fork-after-init if the fault lies in a runtime that the process inherited. */
bool crash_check_inherited_runtime(const struct crash *crash);

static inline struct words crash_time_since(const struct crash *crash, struct deed deed)
{
    return words_for_duration(time_between(deed.time, crash->fault.time));
}
