#include "model/teardown.h"

#include <string.h>

#include "api/spec.h"
#include "model/containers.h"
#include "stack/query.h"

/* Keeps the first step, the runtimes' and the latest, and those whose start tells when they ended. */
static void make_room(struct teardown *teardown)
{
    size_t dropped = 2;

    while (dropped < MAX_EXIT_STEPS / 2 && (module_is_runtime(teardown->steps[dropped].module) ||
                                            module_is_runtime(teardown->steps[dropped - 1].module)))
        dropped++;
    memmove(&teardown->steps[dropped], &teardown->steps[dropped + 1],
            (--teardown->step_count - dropped) * sizeof(*teardown->steps));
}

static void add_step(struct teardown *teardown, const struct module *module, uint64_t time, bool is_finalizer)
{
    struct exit_step *last = teardown->step_count ? &teardown->steps[teardown->step_count - 1] : NULL;

    if (last && last->module == module && last->is_finalizer == is_finalizer) {
        last->handlers++;
        return;
    }
    if (teardown->step_count == MAX_EXIT_STEPS)
        make_room(teardown);
    teardown->steps[teardown->step_count++] = (struct exit_step){module, time, 1, is_finalizer};
}

/* A static's destructor may lie in any library, so its object says best who registered it. */
static const struct module *owner_of(const struct layout *layout, const struct call_event *call)
{
    return layout_module_at(layout, call->handle) ?: layout_module_at(layout, call->target);
}

bool teardown_apply(struct process *process, const struct event *event)
{
    struct teardown *teardown = &process->image->teardown;
    enum call_action action = call_by_id(event->call.call)->action;

    if (action == CALL_EXITS && !teardown->exit_call.time)
        teardown->exit_call = deed_of(event);
    if (action != CALL_RUNS_EXIT_HANDLER && action != CALL_FINALIZES)
        return action == CALL_EXITS;

    if (action == CALL_RUNS_EXIT_HANDLER)
        teardown->last_handler = event->call.target;
    teardown->last_handler_time = event->time;
    const struct module *owner = owner_of(&process->image->layout, &event->call);
    if (module_is_runtime(owner) && !g_ptr_array_find(teardown->torn_down, owner, NULL))
        g_ptr_array_add(teardown->torn_down, (void *)owner);
    if (!teardown->exit_call.time)
        return true;
    teardown->running = owner;
    /* ld.so's one handler runs the libraries' finalizers, which speak for themselves. */
    if (owner && !(owner->roles & ROLE_LOADER))
        add_step(teardown, owner, event->time, action == CALL_FINALIZES);
    return true;
}

const struct module *teardown_of(const struct process *process, enum api_id api, const struct module *driver)
{
    unsigned role = api == API_OPENCL ? ROLE_OPENCL_DRIVER : 1u << api;
    const struct module *module;

    FOR_EACH_ITEM(module, process->image->teardown.torn_down)
        if (module->roles & role && (!driver || module == driver))
            return module;
    return NULL;
}
