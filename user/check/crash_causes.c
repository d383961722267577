#include "check/crash_causes.h"

#include <signal.h>

/* The more that a cause has to prove, the earlier it is tried. */
static const struct {
    const char *name;
    bool (*explain)(const struct crash *crash);
} causes[] = {
    {"gpu-fault", explain_gpu_fault},
    {"stack-overflow", explain_stack_overflow},
    {"failed-mprotect", explain_failed_mprotect},
    {"call-after-teardown", explain_call_after_teardown},
    {"use-after-release", explain_use_after_release},
    {"unloaded-code", explain_unloaded_code},
    {"guard-page", explain_guard_page},
    {"runtime-busy-at-exit", explain_busy_at_exit},
};

static const char *advice_without_cause(const struct crash *crash, bool is_in_inherited_runtime)
{
    if (is_in_inherited_runtime)
        return "this process inherited the runtime through a fork. Mend the fork-after-init first.";
    if (crash->signal.number == SIGABRT)
        return "nothing that was traced explains it. Read what the program printed last.";
    if (crash->signal.number == SIGSYS)
        return "a seccomp filter probably forbids this system call. Allow it there, or do without it.";
    if (crash->signal.number == SIGBUS && crash->signal.has_address)
        return "if the address lies in a mapped file, see whether the file is too short or its disk is full.";
    return "nothing that was traced explains it. Start from this stack, in a debugger or with "
           "AddressSanitizer.";
}

const char *crash_explain(const struct crash *crash)
{
    if (crash->signal.code <= 0 && !crash->signal.sent_by_self) {
        finding_set_help(
            crash->finding,
            "find the sender, such as a watchdog. The stack only shows where the signal landed.");
        return "unknown";
    }
    bool is_in_inherited_runtime = crash_check_inherited_runtime(crash);

    for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
        if (causes[i].explain(crash))
            return causes[i].name;
    crash_add_protector(crash);
    finding_set_help(crash->finding, "%s", advice_without_cause(crash, is_in_inherited_runtime));
    return "unknown";
}
