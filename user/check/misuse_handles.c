/* double-release and use-after-release. */
#include "base/words.h"
#include "check/misuse_call.h"
#include "model/calls.h"
#include "stack/query.h"

static void report_stale(const struct misuse *misuse, enum finding_kind kind, const struct handle *handle)
{
    const struct faulty_call *faulty = misuse_remember(misuse, kind, handle);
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

/* A released handle whose value no unseen call can have handed out again. */
static const struct handle *find_released(const struct misuse *misuse, uint8_t type, uint64_t value)
{
    const struct handle *handle = misuse_find(misuse, type, value);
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

void misuse_check_handles(const struct misuse *misuse)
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
