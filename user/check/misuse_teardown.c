/* call-after-teardown, and the timeline of an exit. */
#include <inttypes.h>
#include <string.h>

#include "base/words.h"
#include "check/analysis.h"
#include "check/misuse_call.h"
#include "model/teardown.h"
#include "stack/query.h"

#define TIMELINE_RUNTIME_STEPS 4

static bool is_glibc(const struct place *place)
{
    return place_roles(place) & (ROLE_LIBC | ROLE_LOADER) && !(place_roles(place) & ROLE_PROGRAM);
}

/* ld.so calls a library's destructor functions before __cxa_finalize tells that the library's turn has
 * come, so only the stack shows them. NULL if it is in none. */
static const struct module *finalizer_in(const struct stack *stack)
{
    for (size_t i = 2; stack && i < stack->depth; i++)
        if (is_glibc(stack->frames[i]) && !is_glibc(stack->frames[i - 1]))
            return stack->frames[i]->module->roles & ROLE_LOADER ? stack->frames[i - 1]->module : NULL;
    return NULL;
}

static void add_step(struct finding *finding, const struct teardown *teardown, const struct exit_step *step,
                     bool is_now)
{
    g_autofree char *what = step->is_finalizer
                                ? g_strdup("the static destructors")
                                : g_strdup_printf("%" PRIu64 " exit %s", step->handlers,
                                                  one_or_many(step->handlers, "handler", "handlers"));

    finding_add_detail(finding, "  +%-7s %s of %s%s",
                       words_for_duration(time_between(teardown->exit_call.time, step->time)).text, what,
                       step->module->name,
                       module_is_runtime(step->module) ? "  <- the runtime is torn down"
                       : is_now                        ? "  <- now"
                                                       : "");
}

void misuse_add_exit_timeline(struct finding *finding, const struct teardown *teardown)
{
    const struct finding_stack *now =
        finding->stacks->len ? &g_array_index(finding->stacks, struct finding_stack, 0) : NULL;
    const struct module *finalizer = now ? finalizer_in(now->stack) : NULL;
    size_t runtime_steps = 0;
    bool is_skipping = false;

    if (!teardown->exit_call.time)
        return;
    finding_add_detail(finding, "exit ran, in this order:");
    for (size_t i = 0; i < teardown->step_count; i++) {
        const struct exit_step *step = &teardown->steps[i];
        bool is_now = i + 1 == teardown->step_count && !finalizer;
        bool is_shown =
            (module_is_runtime(step->module) && runtime_steps++ < TIMELINE_RUNTIME_STEPS) || !i || is_now;
        if (is_shown)
            add_step(finding, teardown, step, is_now);
        else if (!is_skipping)
            finding_add_detail(finding, "  ...");
        is_skipping = !is_shown;
    }
    if (finalizer)
        finding_add_detail(finding, "  +%-7s a destructor function of %s  <- now",
                           words_for_duration(time_between(teardown->exit_call.time, finding->first)).text,
                           finalizer->name);
}

void misuse_advise_on_teardown(struct finding *finding, const struct teardown *teardown, pid_t caller)
{
    if (teardown->exit_call.time && teardown->exit_call.tid != caller)
        finding_set_help(finding,
                         "stop and join this thread before thread %d returns from main or calls exit.",
                         teardown->exit_call.tid);
    else
        finding_set_help(finding,
                         "make the call before main returns. Or set up its static object or exit handler "
                         "after the first GPU call, as a function-local static can be, so that it ends "
                         "before the driver. Or leave the release out.");
}

static bool is_called_by_glibc(const struct stack *stack)
{
    size_t outside = 0;

    for (size_t i = 0; stack && i < stack->depth; i++)
        if (module_is_runtime(stack->frames[i]->module))
            outside = i + 1;
    return outside && outside < stack->depth && is_glibc(stack->frames[outside]);
}

void misuse_name_exit_handler(struct finding *finding, const struct dossier *dossier, struct deed call)
{
    const struct image *image = dossier->process->image;
    uint64_t address = image->teardown.last_handler;
    const struct loaded *loaded = address ? layout_at(&image->layout, address) : NULL;

    if (!loaded || loaded->module->roles & ROLE_LOADER || call.tid != image->teardown.exit_call.tid ||
        !is_called_by_glibc(call.stack))
        return;
    g_autofree char *handler = place_describe(
        catalog_place(dossier->analysis->catalog, loaded->module, address - loaded->bias, PLACE_EXACT));
    finding_add_detail(finding, "The call ends the exit handler %s, which has left the stack.", handler);
    finding->module = loaded->module;
}

static const struct handle *first_known_handle(const struct misuse *misuse)
{
    const struct call_event *call = &misuse->event->call;
    bool takes_handle = misuse->row->action == CALL_RELEASES || misuse->row->action == CALL_RETAINS;
    const struct handle *handle = takes_handle ? misuse_find(misuse, misuse->row->type, call->handle) : NULL;

    for (size_t i = 0; !handle && i < call->used_count; i++)
        handle = misuse_find(misuse, call->used[i].type, call->used[i].value);
    return handle;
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
    const struct module *running = finalizer_in(misuse->event->stack) ?: teardown->running;

    return misuse->event->tid == teardown->exit_call.tid && running &&
           (module_is_runtime(running) ||
            (running->roles & ROLE_PLUMBING && !(running->roles & ROLE_LOADER)));
}

/* One destructor that empties a cache is one fault, wherever its handles came from. Handlers that jump into
 * the call all leave the same stack. */
static struct finding_key key_of(const struct misuse *misuse)
{
    uint64_t handler = misuse->dossier->process->image->teardown.last_handler;
    const struct stack *stack = misuse->event->stack;

    return (struct finding_key){{stack}, is_called_by_glibc(stack) ? (int64_t)handler : 0};
}

bool misuse_check_teardown(const struct misuse *misuse)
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

    struct faulty_call *faulty = misuse_remember(misuse, FINDING_CALL_AFTER_TEARDOWN, handle);
    faulty->torn_down = after_shutdown ? NULL : torn_down;
    struct finding *finding = findings_add_once(&misuse->dossier->findings, FINDING_CALL_AFTER_TEARDOWN,
                                                faulty->call.time, key_of(misuse));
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
        misuse_name_exit_handler(finding, misuse->dossier, faulty->call);
        misuse_add_exit_timeline(finding, &process->image->teardown);
        misuse_advise_on_teardown(finding, &process->image->teardown, faulty->call.tid);
    }
    return true;
}
