/* Hands each GPU call to the checks for calls that must not be made, and reports fork-after-init. */
#include "api/spec.h"
#include "check/misuse_call.h"
#include "model/calls.h"

/* The check's state: each thread's faulty call, by tid. */
static GHashTable *faulty_calls_of(struct dossier *dossier)
{
    if (!dossier->states[CHECK_MISUSE])
        dossier->states[CHECK_MISUSE] = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return dossier->states[CHECK_MISUSE];
}

static void free_state(void *faulty_calls)
{
    g_hash_table_destroy(faulty_calls);
}

const struct faulty_call *misuse_last_call(const struct dossier *dossier, pid_t tid)
{
    GHashTable *faulty_calls = dossier->states[CHECK_MISUSE];

    return faulty_calls ? g_hash_table_lookup(faulty_calls, GINT_TO_POINTER(tid)) : NULL;
}

struct faulty_call *misuse_remember(const struct misuse *misuse, enum finding_kind kind,
                                    const struct handle *handle)
{
    struct faulty_call *faulty = g_new(struct faulty_call, 1);

    *faulty =
        (struct faulty_call){.kind = kind, .call = deed_of(misuse->event), .function = misuse->row->symbol};
    faulty->handle_kind.api = misuse->api->id;
    if (handle) {
        faulty->handle_kind = handle->site->kind;
        faulty->created = handle_creation(handle);
        faulty->released = handle->released ? handle->released->deed : (struct deed){0};
    }
    g_hash_table_insert(faulty_calls_of(misuse->dossier), GINT_TO_POINTER(misuse->event->tid), faulty);
    return faulty;
}

void misuse_report_fork(struct dossier *dossier, enum api_id api, struct deed called, const char *function)
{
    const struct runtime *runtime = &dossier->process->image->runtimes[api];
    struct finding *finding = findings_add_once(&dossier->findings, FINDING_FORK_AFTER_INIT, called.time,
                                                (struct finding_key){.variant = api});

    if (!finding)
        return;
    finding_say(finding, "a forked child called %s, but %s had been started before the fork", function,
                api_get(api)->title);
    finding_add_detail(finding, "The runtime's threads and its link to the device did not come along.");
    finding_set_text(finding, "api", api_get(api)->name);
    finding_add_stack(finding, "called", called, 1u << api, "called in the child");
    finding_add_stack(finding, "initialized", runtime->first_call, 0,
                      "the runtime was first used in the parent");
    finding_add_stack(finding, "forked", runtime->inherited_by, 0, "forked");
    finding_set_help(
        finding, "fork before the first GPU call, or let the child exec (in Python, use multiprocessing's "
                 "\"spawn\" start method).");
}

static void forget_last_call(struct dossier *dossier, pid_t tid)
{
    GHashTable *faulty_calls = dossier->states[CHECK_MISUSE];

    if (faulty_calls)
        g_hash_table_remove(faulty_calls, GINT_TO_POINTER(tid));
}

static void check_gpu_call(struct dossier *dossier, const struct event *event, enum api_id api)
{
    struct misuse misuse = {dossier, event, call_by_id(event->call.call), api_get(api), 1u << api};

    if (!call_is_by_runtime(event->stack)) {
        forget_last_call(dossier, event->tid);
        if (dossier->process->image->runtimes[api].inherited_by.time)
            misuse_report_fork(dossier, api, deed_of(event), misuse.row->symbol);
        if (misuse_check_teardown(&misuse))
            return;
    }
    misuse_check_handles(&misuse);
}

static void observe(struct dossier *dossier, const struct event *event)
{
    if (event->type == EVENT_THREAD_EXIT)
        forget_last_call(dossier, event->tid);
    else if (api_of_call(event->call.call) != API_LIBC)
        check_gpu_call(dossier, event, api_of_call(event->call.call));
}

const struct check check_misuse = {
    .events = EVENT_BIT(EVENT_CALL) | EVENT_BIT(EVENT_THREAD_EXIT),
    .observe = observe,
    .free_state = free_state,
};
