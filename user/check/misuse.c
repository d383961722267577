/* Calls that must not be made: double-release, use-after-release, call-after-teardown and
 * fork-after-init. */
#include "check/misuse.h"

#include <inttypes.h>
#include <string.h>

#include "api/spec.h"
#include "base/words.h"
#include "model/calls.h"
#include "model/teardown.h"
#include "stack/query.h"

#define TIMELINE_STEPS 6

struct misuse {
    struct dossier *dossier;
    const struct event *event;
    const struct call *row;
    const struct api *api;
    unsigned entry_role;
};

const struct faulty_call *misuse_last_call(const struct dossier *dossier, pid_t tid)
{
    GHashTable *by_thread = dossier->states[CHECK_MISUSE];

    return by_thread ? g_hash_table_lookup(by_thread, GINT_TO_POINTER(tid)) : NULL;
}

static struct faulty_call *remember(const struct misuse *misuse, enum finding_kind kind,
                                    const struct handle *handle)
{
    void **by_thread = &misuse->dossier->states[CHECK_MISUSE];
    struct faulty_call *faulty = g_new(struct faulty_call, 1);

    *faulty =
        (struct faulty_call){.kind = kind, .call = deed_of(misuse->event), .function = misuse->row->symbol};
    faulty->handle_kind.api = misuse->api->id;
    if (handle) {
        faulty->handle_kind = handle->site->kind;
        faulty->created = handle_creation(handle);
        faulty->released = handle->released ? handle->released->deed : (struct deed){0};
    }
    if (!*by_thread)
        *by_thread = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_hash_table_insert(*by_thread, GINT_TO_POINTER(misuse->event->tid), faulty);
    return faulty;
}

static void report_stale(const struct misuse *misuse, enum finding_kind kind, const struct handle *handle)
{
    const struct faulty_call *faulty = remember(misuse, kind, handle);
    const char *noun = handle_type_of(faulty->handle_kind)->noun;
    struct finding_key key = {{faulty->call.stack, faulty->released.stack, faulty->created.stack}, 0};
    struct finding *finding = findings_add_once(&misuse->dossier->findings, kind, faulty->call.time, key);

    if (!finding)
        return;
    struct words since = words_for_duration(time_between(faulty->released.time, faulty->call.time));
    if (kind == FINDING_DOUBLE_RELEASE) {
        finding_say(finding, "%s released the %s %s %s again, %s after its last release", faulty->function,
                    misuse->api->title, noun, words_for_address(handle->value).text, since.text);
        finding_set_help(finding,
                         "release it once. Give it one owner, and clear every other copy of the handle%s.",
                         misuse->api->id == API_OPENCL ? " or retain it for that copy" : "");
    } else {
        finding_say(finding, "%s was given the %s %s %s, %s after its last release", faulty->function,
                    misuse->api->title, noun, words_for_address(handle->value).text, since.text);
        finding_set_help(
            finding, "move the release after this call. The runtime may already have freed the %s.", noun);
    }
    finding_set_handle_kind(finding, faulty->handle_kind);
    finding_add_stack(finding, "called", faulty->call, misuse->entry_role, "%s in thread %d",
                      kind == FINDING_DOUBLE_RELEASE ? "released again" : "used", faulty->call.tid);
    finding_add_stack(finding, "released", faulty->released, 0, "last released in thread %d",
                      faulty->released.tid);
    finding_add_stack(finding, "created", faulty->created, 0, "created in thread %d", faulty->created.tid);
}

static const struct handle *find(const struct misuse *misuse, uint8_t type, uint64_t value)
{
    return handles_find(&misuse->dossier->process->handles, misuse->api->id, type, value);
}

/* A released handle whose value no unseen call can have handed out again. */
static const struct handle *find_released(const struct misuse *misuse, uint8_t type, uint64_t value)
{
    const struct handle *handle = find(misuse, type, value);
    uint32_t bypassed = misuse->dossier->process->image->runtimes[misuse->api->id].bypassed_types;

    return handle && handle->released && !(bypassed & 1u << type) ? handle : NULL;
}

/* The runtime keeps a parent for its children, and an event for its callback. */
static bool check_use(const struct misuse *misuse, uint8_t type, uint64_t value)
{
    const struct handle *handle = find_released(misuse, type, value);
    const struct stack *stack = misuse->event->stack;

    if (!handle || handle->children ||
        (handle->has_callback && (!stack || stack->cut || stack_passes_runtime(stack, 1))))
        return false;
    report_stale(misuse, FINDING_USE_AFTER_RELEASE, handle);
    return true;
}

static void check_handles(const struct misuse *misuse)
{
    const struct call_event *call = &misuse->event->call;
    const struct handle *handle;

    if (misuse->row->action == CALL_RELEASES &&
        (handle = find_released(misuse, misuse->row->type, call->handle))) {
        report_stale(misuse, FINDING_DOUBLE_RELEASE, handle);
        return;
    }
    /* What a runtime passes around inside itself, it may hold by references that we cannot see. */
    if (call_is_by_runtime(misuse->event->stack))
        return;
    if (misuse->row->action == CALL_RETAINS && check_use(misuse, misuse->row->type, call->handle))
        return;
    for (size_t i = 0; i < call->used_count; i++)
        if (check_use(misuse, call->used[i].type, call->used[i].value))
            return;
}

static const struct handle *first_known_handle(const struct misuse *misuse)
{
    const struct call_event *call = &misuse->event->call;
    bool takes_handle = misuse->row->action == CALL_RELEASES || misuse->row->action == CALL_RETAINS;
    const struct handle *handle = takes_handle ? find(misuse, misuse->row->type, call->handle) : NULL;

    for (size_t i = 0; !handle && i < call->used_count; i++)
        handle = find(misuse, call->used[i].type, call->used[i].value);
    return handle;
}

void misuse_add_exit_timeline(struct finding *finding, const struct teardown *teardown)
{
    size_t shown = 0;

    if (!teardown->exit_call.time)
        return;
    finding_add_detail(finding, "exit ran, in this order:");
    for (size_t i = 0; i < teardown->step_count; i++) {
        const struct exit_step *step = &teardown->steps[i];
        bool is_last = i + 1 == teardown->step_count;
        if (!is_last && (shown >= TIMELINE_STEPS || (i > 1 && !module_is_runtime(step->module))))
            continue;
        shown++;
        g_autofree char *what = step->is_finalizer
                                    ? g_strdup("the static destructors")
                                    : g_strdup_printf("%" PRIu64 " exit %s", step->handlers,
                                                      one_or_many(step->handlers, "handler", "handlers"));
        finding_add_detail(finding, "  +%-7s %s of %s%s",
                           words_for_duration(time_between(teardown->exit_call.time, step->time)).text, what,
                           step->module->name,
                           module_is_runtime(step->module) ? "  <- the runtime is torn down"
                           : is_last                       ? "  <- now"
                                                           : "");
    }
}

void misuse_set_teardown_help(struct finding *finding)
{
    finding_set_help(
        finding,
        "release it before main returns, or make the static object a function-local one that is built "
        "after the first GPU call, so that it is destroyed before the driver. Or never release it.");
}

/* The CUDA runtime, which is often linked into the program, lets go of these in its own exit handlers. */
static bool is_cudart_cleanup(const struct misuse *misuse)
{
    const char *type = misuse->row->type ? misuse->api->types[misuse->row->type].name : "";

    return misuse->api->id == API_CUDA && misuse->row->action == CALL_RELEASES &&
           (!strcmp(type, "module") || !strcmp(type, "library") || !strcmp(type, "primary-context"));
}

static bool is_runtimes_own_handler(const struct misuse *misuse)
{
    const struct teardown *teardown = &misuse->dossier->process->image->teardown;

    return misuse->event->tid == teardown->exit_call.tid && teardown->running &&
           (module_is_runtime(teardown->running) ||
            (teardown->running->roles & ROLE_PLUMBING && !(teardown->running->roles & ROLE_LOADER)));
}

static bool check_teardown(const struct misuse *misuse)
{
    const struct process *process = misuse->dossier->process;
    const struct deed *shut_down = &process->image->runtimes[misuse->api->id].shut_down;
    bool after_shutdown = shut_down->time && misuse->row->action != CALL_STARTS;

    if (!after_shutdown && !process->image->teardown.torn_down->len)
        return false;
    const struct handle *handle = first_known_handle(misuse);
    const struct module *torn_down = teardown_of(process, misuse->api->id, handle ? handle->driver : NULL);
    if (!after_shutdown && (!torn_down || is_runtimes_own_handler(misuse) || is_cudart_cleanup(misuse)))
        return false;

    struct faulty_call *faulty = remember(misuse, FINDING_CALL_AFTER_TEARDOWN, handle);
    faulty->torn_down = after_shutdown ? NULL : torn_down;
    struct finding *finding =
        findings_add_once(&misuse->dossier->findings, FINDING_CALL_AFTER_TEARDOWN, faulty->call.time,
                          (struct finding_key){{faulty->call.stack, faulty->created.stack}, 0});
    if (!finding)
        return true;
    finding_set_text(finding, "api", misuse->api->name);
    finding_add_stack(finding, "called", faulty->call, misuse->entry_role, "called in thread %d",
                      faulty->call.tid);
    if (handle)
        finding_add_stack(finding, "created", faulty->created, 0, "the %s was created",
                          handle_type_of(faulty->handle_kind)->noun);
    if (after_shutdown) {
        finding_say(finding, "%s was called %s after %s had been shut down", faulty->function,
                    words_for_duration(time_between(shut_down->time, faulty->call.time)).text,
                    misuse->api->title);
        finding_add_stack(finding, "shutdown", *shut_down, 0, "the last shutdown");
        finding_set_help(finding, "make this call before the last shutdown, which ends every handle.");
    } else {
        finding_say(finding, "%s was called after %s had begun to tear itself down", faulty->function,
                    torn_down->name);
        finding_add_detail(finding, "Some drivers survive this, and others crash.");
        misuse_add_exit_timeline(finding, &process->image->teardown);
        misuse_set_teardown_help(finding);
    }
    return true;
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

static void observe(struct dossier *dossier, const struct event *event)
{
    enum api_id api = event->type == EVENT_CALL ? api_of_call(event->call.call) : API_LIBC;
    bool by_runtime = api != API_LIBC && call_is_by_runtime(event->stack);

    if (dossier->states[CHECK_MISUSE] &&
        (event->type == EVENT_THREAD_EXIT || (api != API_LIBC && !by_runtime)))
        g_hash_table_remove(dossier->states[CHECK_MISUSE], GINT_TO_POINTER(event->tid));
    if (api == API_LIBC)
        return;

    struct misuse misuse = {dossier, event, call_by_id(event->call.call), api_get(api), 1u << api};
    if (!by_runtime && dossier->process->image->runtimes[api].inherited_by.time)
        misuse_report_fork(dossier, api, deed_of(event), misuse.row->symbol);
    if (by_runtime || !check_teardown(&misuse))
        check_handles(&misuse);
}

const struct check check_misuse = {
    .events = EVENT_BIT(EVENT_CALL) | EVENT_BIT(EVENT_THREAD_EXIT),
    .observe = observe,
    .free_state = (GDestroyNotify)g_hash_table_destroy,
};
