/* One module taking what another relies on: unload-with-live-thread and signal-handler-replaced. */
#include "base/words.h"
#include "check/check.h"
#include "model/containers.h"
#include "stack/query.h"

/* std::thread starts every thread in libstdc++, so there the code that made it is asked. */
static bool runs_in(const struct thread *thread, const struct loaded *loaded, const struct layout *layout)
{
    const struct module *start = layout_module_at(layout, thread->routine);
    const struct place *creator = stack_blame(thread->created.stack, 0);

    if (start && start->roles & ROLE_PLUMBING && creator && creator->module == loaded->module)
        return !thread->seen_at || stack_passes_module(thread->seen_at, loaded->module);
    return start == loaded->module;
}

static int by_age(const void *a, const void *b)
{
    const struct thread *left = a;
    const struct thread *right = b;

    return COMPARE(left->created.time, right->created.time) ?: COMPARE(left->tid, right->tid);
}

static void check_unloading(struct dossier *dossier, const struct loaded *loaded, const struct event *event)
{
    g_autoptr(GList) threads =
        g_list_sort(g_hash_table_get_values(dossier->process->threads.running), by_age);

    for (const GList *item = threads; item; item = item->next) {
        const struct thread *thread = item->data;
        if (!runs_in(thread, loaded, &dossier->process->image->layout))
            continue;
        struct finding *finding =
            findings_add_once(&dossier->findings, FINDING_UNLOAD_WITH_LIVE_THREAD, event->time,
                              (struct finding_key){{event->stack, thread->created.stack}, 0});
        if (!finding)
            continue;
        finding->module = loaded->module;
        finding_say(finding, "%s was unloaded while thread %d still ran its code", loaded->module->name,
                    thread->tid);
        finding_add_stack(finding, "unloaded", deed_of(event), 0, "unloaded in thread %d", event->tid);
        finding_add_stack(finding, "created", thread->created, 0, "the thread was created");
        finding_set_help(
            finding, "stop and join the thread before dlclose, or keep the library loaded (RTLD_NODELETE, "
                     "or link it with -z nodelete).");
    }
}

static void check_signal_action(struct dossier *dossier, const struct event *event)
{
    const struct signal_action_event *action = &event->signal_action;
    const struct image *image = dossier->process->image;
    const struct module *loser = layout_module_at(&image->layout, action->old_handler);
    const struct module *taker = layout_module_at(&image->layout, action->new_handler);

    if (!loser || !taker || loser == taker || (unsigned)action->number >= FAULT_SIGNALS)
        return;
    struct deed installed = image->signal_handlers[action->number];
    const struct place *caller = stack_blame(event->stack, 0);
    /* Nothing is taken from a module that gives the signal back. */
    if (caller && caller->module == loser)
        return;
    struct finding *finding =
        findings_add_once(&dossier->findings, FINDING_SIGNAL_HANDLER_REPLACED, event->time,
                          (struct finding_key){{event->stack, installed.stack}, action->number});
    if (!finding)
        return;
    finding_say(finding, "%s took %s from the handler of %s", taker->name,
                words_for_signal(action->number).text, loser->name);
    finding_set_text(finding, "signal", words_for_signal(action->number).text);
    finding_add_stack(finding, "called", deed_of(event), 0, "replaced in thread %d", event->tid);
    finding_add_stack(finding, "installed", installed, 0, "the former handler was installed");
    finding_set_help(finding,
                     "if %s relies on the signal, install its handler again after this call, or have the new "
                     "one pass the signal on.",
                     loser->name);
}

static void observe(struct dossier *dossier, const struct event *event)
{
    if (event->type == EVENT_SIGNAL_ACTION) {
        check_signal_action(dossier, event);
    } else if (event->memory.call == MEMORY_UNMAP) {
        const struct layout *layout = &dossier->process->image->layout;
        uint64_t end = memory_event_end(&event->memory);
        for (const struct loaded *loaded = layout_within(layout, event->memory.start, end); loaded;
             loaded = layout_within(layout, loaded->end, end))
            check_unloading(dossier, loaded, event);
    }
}

const struct check check_unload = {.events = EVENT_BIT(EVENT_MEMORY) | EVENT_BIT(EVENT_SIGNAL_ACTION),
                                   .observe = observe};
