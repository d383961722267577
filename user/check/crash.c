/* crash: the process died of a fault signal, an abort or the OOM killer. */
#include <signal.h>
#include <sys/wait.h>

#include "api/spec.h"
#include "base/words.h"
#include "check/crash_causes.h"
#include "model/containers.h"
#include "stack/query.h"

/* A handler that sends the signal to its own process may have it land in another thread. */
#define RESENT_WITHIN_NS (5 * NS_PER_SECOND)

struct fatal_signal {
    struct deed deed;
    struct signal_event signal;
    char thread_name[16];
    bool came_through_handler;
};

static bool led_to(const struct handled_fault *fault, const struct event *fatal)
{
    if (!fault)
        return false;
    if (fault->deed.tid == fatal->tid)
        return stack_was_interrupted_at(fatal->stack, fault->deed.stack) ||
               (fault->signal.ip == fatal->signal.ip && fault->signal.sp == fatal->signal.sp);
    return fatal->signal.sent_by_self && fatal->signal.code == SI_USER &&
           fault->signal.number == fatal->signal.number &&
           time_between(fault->deed.time, fatal->time) < RESENT_WITHIN_NS;
}

/* The fault that the program's handler was dealing with, or NULL. */
static const struct handled_fault *first_fault(const struct process *process, const struct event *fatal)
{
    const struct handled_fault *latest = NULL;
    const struct thread *thread;

    FOR_EACH_VALUE(thread, process->threads.running)
        if (led_to(thread->fault, fatal) && (!latest || thread->fault->deed.time > latest->deed.time))
            latest = thread->fault;
    /* A handler that returned to the same instruction may have mended the page: the later address counts. */
    return latest && fatal->signal.has_address && latest->signal.ip == fatal->signal.ip ? NULL : latest;
}

static void note_fatal_signal(struct dossier *dossier, const struct event *event)
{
    const struct handled_fault *first = first_fault(dossier->process, event);
    struct fatal_signal *fatal = dossier->states[CHECK_CRASH] ?: g_new0(struct fatal_signal, 1);

    /* Several threads may fault at once. An init process ignores a signal that was merely sent. */
    if (fatal->deed.time && time_between(fatal->deed.time, event->time) < NS_PER_SECOND)
        return;
    *fatal = (struct fatal_signal){first ? first->deed : deed_of(event),
                                   first ? first->signal : event->signal, "", first != NULL};
    if (fatal->deed.tid == event->tid)
        g_strlcpy(fatal->thread_name, event->signal.thread_name ?: "", sizeof(fatal->thread_name));
    fatal->signal.thread_name = NULL;
    dossier->states[CHECK_CRASH] = fatal;
}

static const char *call_in_progress(const struct crash *crash)
{
    const struct call_in_progress *latest = NULL;

    for (size_t api = 0; crash->thread && crash->thread->calls && api < GPU_API_COUNT; api++) {
        const struct call_in_progress *last = &crash->thread->calls->last[api];
        if (stack_is_inside(crash->fault.stack, last->deed.stack) && (!latest || last->sp > latest->sp))
            latest = last;
    }
    return latest ? call_by_id(latest->call)->symbol : stack_gpu_call(crash->fault.stack);
}

static void add_recent_events(struct finding *finding, const struct image *image, uint64_t time)
{
    bool has_title = false;

    for (size_t age = MIN(image->recent_count, RECENT_EVENTS); age > 0; age--) {
        const struct recent_event *recent = &image->recent[(image->recent_count - age) % RECENT_EVENTS];
        if (recent->deed.time > time)
            continue;
        if (!has_title)
            finding_add_detail(finding, "the last events before it:");
        has_title = true;
        g_autofree char *where = place_describe(stack_blame(recent->deed.stack, ROLE_GPU_APIS));
        finding_add_detail(finding, "  -%-7s %s(%s)%s from %s, thread %d",
                           words_for_duration(time_between(recent->deed.time, time)).text, recent->what,
                           recent->value ? words_for_address(recent->value).text : "",
                           recent->failed ? " failed," : "", where, recent->deed.tid);
    }
}

static void describe_fault(const struct crash *crash, const char *thread_name)
{
    static const char *const accesses[] = {"at", "reading", "writing", "executing"};
    static const char *const access_names[] = {"unknown", "read", "write", "execute"};
    const struct signal_event *signal = &crash->signal;
    struct finding *finding = crash->finding;
    const char *call = call_in_progress(crash);

    finding_say(finding, "%s", words_for_signal(signal->number).text);
    if (signal->has_address) {
        finding_say(finding, "%s %s %s", finding->message, accesses[signal->access % 4],
                    words_for_address(signal->address).text);
        finding_set_text(finding, "address", words_for_address(signal->address).text);
        finding_set_text(finding, "access", access_names[signal->access % 4]);
    } else if (signal->code <= 0) {
        finding_say(finding, "%s, %s", finding->message,
                    signal->sent_by_self ? "raised by the program" : "sent by another process");
    } else if (signal->number == SIGSEGV) {
        finding_say(finding, "%s on an invalid pointer", finding->message);
    }
    if (call) {
        finding_say(finding, "%s during %s", finding->message, call);
        finding_set_text(finding, "call", call);
    }
    finding_add_stack(finding, "faulted", crash->fault, 0, "faulted in thread %d%s%s%s", crash->fault.tid,
                      *thread_name ? " \"" : "", thread_name, *thread_name ? "\"" : "");
}

static bool is_crash_signal(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
           number == SIGABRT || number == SIGTRAP || number == SIGSYS;
}

static void report_out_of_memory(struct dossier *dossier, const struct event *event)
{
    struct finding *finding = findings_add(&dossier->findings, FINDING_CRASH, event->time);
    const struct exit_event *end = &event->exit;

    finding_say(finding, "killed by the OOM killer at %s resident",
                words_for_bytes(end->peak_resident_bytes).text);
    if (end->memory_limit) {
        finding_say(finding, "%s: %s %s", finding->message,
                    end->limit_is_cgroups ? "its cgroup's limit is" : "the system has",
                    words_for_bytes(end->memory_limit).text);
        finding_set_number(finding, "limit_bytes", (int64_t)end->memory_limit);
    }
    finding_set_text(finding, "signal", "SIGKILL");
    finding_set_text(finding, "cause", "out-of-memory");
    finding_set_help(finding, "free or bound what the largest sites keep, or raise the limit.");
}

static void report_signal(struct dossier *dossier, const struct event *event, int died_of)
{
    const struct fatal_signal unseen = {.signal = {.number = died_of, .code = SI_KERNEL}};
    const struct fatal_signal *fatal = dossier->states[CHECK_CRASH] ?: &unseen;
    struct crash crash = {
        .dossier = dossier,
        .process = dossier->process,
        .thread = threads_find(&dossier->process->threads, fatal->deed.tid),
        .fault = fatal->deed,
        .signal = fatal->signal,
        .finding = findings_add(&dossier->findings, FINDING_CRASH, fatal->deed.time ?: event->time),
    };

    finding_set_text(crash.finding, "signal", words_for_signal(fatal->signal.number).text);
    describe_fault(&crash, fatal->thread_name);
    finding_set_text(crash.finding, "cause", fatal->deed.time ? crash_explain(&crash) : "unknown");
    if (fatal->came_through_handler)
        finding_add_detail(crash.finding, "The program's handler ran, and the process then died of %s.",
                           words_for_signal(died_of).text);
    add_recent_events(crash.finding, dossier->process->image, crash.finding->first);
}

static void observe(struct dossier *dossier, const struct event *event)
{
    if (event->type == EVENT_SIGNAL) {
        if (!event->signal.handled)
            note_fatal_signal(dossier, event);
        return;
    }
    int died_of = WIFSIGNALED(event->exit.status) ? WTERMSIG(event->exit.status) : 0;
    if (died_of == SIGKILL && event->exit.out_of_memory)
        report_out_of_memory(dossier, event);
    else if (is_crash_signal(died_of))
        report_signal(dossier, event, died_of);
}

const struct check check_crash = {
    .events = EVENT_BIT(EVENT_SIGNAL) | EVENT_BIT(EVENT_EXIT),
    .observe = observe,
    .free_state = g_free,
};
