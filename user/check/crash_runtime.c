/* The causes of a crash that lie in what was done with a GPU runtime. */
#include <signal.h>

#include "check/crash_causes.h"
#include "check/misuse.h"
#include "model/containers.h"
#include "stack/query.h"

/* The call is still in progress if the stack runs through it, or is too broken to say otherwise. */
static const struct faulty_call *faulty_call_in_progress(const struct crash *crash)
{
    const struct faulty_call *faulty = misuse_last_call(crash->dossier, crash->fault.tid);
    const struct stack *stack = crash->fault.stack;

    if (faulty &&
        (stack_is_inside(stack, faulty->call.stack) ||
         ((!stack || stack->cut) && time_between(faulty->call.time, crash->fault.time) < NS_PER_MS)))
        return faulty;
    return NULL;
}

static const struct module *torn_down_in_stack(const struct crash *crash)
{
    const struct module *module;

    FOR_EACH_ITEM(module, crash->process->image->teardown.torn_down)
        if (stack_passes_module(crash->fault.stack, module))
            return module;
    return NULL;
}

/* A library beneath the GPU call, such as the driver's compiler, whose exit handlers have run. That alone is
 * no fault, so only a crash in it counts. */
static const struct module *finished_dependency(const struct crash *crash)
{
    const struct teardown *teardown = &crash->process->image->teardown;
    const struct stack *stack = crash->fault.stack;
    const struct module *module = NULL;

    for (size_t i = 0, caller = stack_gpu_entry(stack); i < caller && !module; i++)
        if (stack->frames[i]->module && !(stack->frames[i]->module->roles & ROLE_PLUMBING))
            module = stack->frames[i]->module;
    if (!module || module == teardown->running || module->roles & ROLE_PROGRAM)
        return NULL;
    for (size_t i = 0; i < teardown->step_count; i++)
        if (teardown->steps[i].module == module)
            return module;
    return NULL;
}

static void blame_caller(const struct crash *crash)
{
    size_t caller = stack_gpu_entry(crash->fault.stack);

    if (caller)
        crash->finding->module = crash->fault.stack->frames[caller]->module;
}

bool explain_call_after_teardown(const struct crash *crash)
{
    const struct teardown *teardown = &crash->process->image->teardown;
    const struct faulty_call *faulty = faulty_call_in_progress(crash);

    if (faulty && faulty->kind != FINDING_CALL_AFTER_TEARDOWN)
        return false;
    const struct module *gone = faulty ? faulty->torn_down : torn_down_in_stack(crash) ?: finished_dependency(crash);
    if (!faulty && (!gone || crash->fault.tid != teardown->exit_call.tid ||
                    !stack_gpu_entry(crash->fault.stack) || module_is_runtime(teardown->running)))
        return false;
    blame_caller(crash);
    if (gone)
        misuse_name_exit_handler(crash->finding, crash->dossier, crash->fault);
    finding_say(crash->finding, "%s, in a call to %s after %s", crash->finding->message,
                gone ? gone->name : api_get(faulty->handle_kind.api)->title,
                gone ? "its exit handlers had run" : "its last shutdown");
    if (gone)
        misuse_add_exit_timeline(crash->finding, teardown);
    if (faulty && faulty->handle_kind.type)
        finding_add_stack(crash->finding, "created", faulty->created, 0, "the %s was created",
                          handle_type_of(faulty->handle_kind)->noun);
    if (gone && !module_is_runtime(gone))
        finding_set_help(crash->finding, "make the call before main returns, or leave it out.");
    else if (gone)
        misuse_advise_on_teardown(crash->finding, teardown, crash->fault.tid);
    else
        finding_set_help(crash->finding, "make this call before the last shutdown.");
    return true;
}

static bool is_better_holder(const struct handle *handle, const struct handle *best)
{
    if (!best || best->site->kind.by_runtime != handle->site->kind.by_runtime)
        return !best || best->site->kind.by_runtime;
    return handle->time > best->time;
}

/* The newest allocation, live or released, that overlaps the range. */
static const struct handle *allocation_at(const struct crash *crash, uint64_t start, uint64_t end)
{
    const struct handle *best = NULL;
    const struct handle *handle;

    FOR_EACH_VALUE(handle, crash->process->handles.table)
        if (handle_type_of(handle->site->kind)->flags & TYPE_IS_ADDRESS && handle->value < end &&
            handle->value + handle->bytes > start && is_better_holder(handle, best))
            best = handle;
    return best;
}

static void add_life_of(const struct crash *crash, struct deed created, struct deed released)
{
    finding_add_stack(crash->finding, "released", released, 0, "released in thread %d", released.tid);
    finding_add_stack(crash->finding, "created", created, 0, "created in thread %d", created.tid);
}

bool explain_use_after_release(const struct crash *crash)
{
    const struct faulty_call *faulty = faulty_call_in_progress(crash);
    uint64_t address = crash->signal.address;
    const struct handle *freed =
        crash->signal.has_address ? allocation_at(crash, address, address + 1) : NULL;
    const struct region *region = regions_at(&crash->process->image->regions, address);

    if (faulty && faulty->released.time) {
        blame_caller(crash);
        finding_say(crash->finding, "%s, on the %s %s that was released %s earlier", crash->finding->message,
                    api_get(faulty->handle_kind.api)->title, handle_type_of(faulty->handle_kind)->noun,
                    crash_time_since(crash, faulty->released).text);
        add_life_of(crash, faulty->created, faulty->released);
    } else if (freed && freed->released &&
               !(region && region->mapped.time > freed->released->deed.time && region->protection)) {
        finding_say(crash->finding, "%s, in the %s %s that was released %s earlier", crash->finding->message,
                    api_get(freed->api)->title, handle_type_of(freed->site->kind)->noun,
                    crash_time_since(crash, freed->released->deed).text);
        add_life_of(crash, handle_creation(freed), freed->released->deed);
    } else {
        return false;
    }
    finding_set_help(crash->finding, "release it once, and only after its last use.");
    return true;
}

bool explain_busy_at_exit(const struct crash *crash)
{
    const struct teardown *teardown = &crash->process->image->teardown;
    const struct place *creator = crash->thread ? stack_blame(crash->thread->created.stack, 0) : NULL;

    if (!teardown->exit_call.time || teardown->exit_call.tid == crash->fault.tid || !teardown->step_count ||
        !(stack_passes_runtime(crash->fault.stack, 0) || (creator && module_is_runtime(creator->module))))
        return false;
    finding_say(crash->finding,
                "%s, in a GPU runtime that was still at work while thread %d ran the exit handlers",
                crash->finding->message, teardown->exit_call.tid);
    misuse_add_exit_timeline(crash->finding, teardown);
    finding_add_stack(crash->finding, "exiting", teardown->exit_call, 0, "exit was called in thread %d",
                      teardown->exit_call.tid);
    finding_set_help(
        crash->finding,
        "wait for the GPU's work (clFinish or a synchronize) and join the threads that use it, before exit.");
    return true;
}

static char *describe_allocation(const struct handle *handle)
{
    return g_strdup_printf("the %s %s of %s", api_get(handle->api)->title,
                           handle_type_of(handle->site->kind)->noun, words_for_bytes(handle->bytes).text);
}

/* The live allocation that ends just before the page. */
static const struct handle *overrun_allocation(const struct crash *crash, uint64_t page)
{
    const struct handle *before = page ? allocation_at(crash, page - CRASH_PAGE_BYTES, page) : NULL;

    return before && !before->released && before->value + before->bytes <= page ? before : NULL;
}

static void mention_overrun(const struct crash *crash, const struct handle *handle)
{
    g_autofree char *what = describe_allocation(handle);
    g_autofree char *where = place_describe(stack_blame(handle->site->stack, 1u << handle->api));

    finding_add_detail(crash->finding, "It may be an overrun instead: %s from %s ends there.", what, where);
}

/* The GPU reports only the page. */
bool explain_gpu_fault(const struct crash *crash)
{
    const struct image *image = crash->process->image;
    struct finding *finding = crash->finding;
    uint64_t page = image->gpu_fault_address & ~(CRASH_PAGE_BYTES - 1);

    if (crash->signal.number != SIGABRT || !image->gpu_fault.time)
        return false;
    const struct handle *inside = allocation_at(crash, page, page + CRASH_PAGE_BYTES);
    const struct handle *overrun = overrun_allocation(crash, page);
    /* The program's kernels have no pointer into the runtime's own memory. */
    if (inside && inside->site->kind.by_runtime && overrun && !overrun->site->kind.by_runtime)
        inside = NULL;
    const struct handle *handle = inside ?: overrun;

    finding_say(finding, "SIGABRT after the GPU faulted on %s",
                words_for_address(image->gpu_fault_address).text);
    finding_set_text(finding, "address", words_for_address(image->gpu_fault_address).text);
    finding_set_help(finding, "%s",
                     handle && handle->released
                         ? "wait for the kernels that use the memory before freeing it."
                         : "check the kernel's pointers and indexes.");
    if (!handle) {
        finding_say(finding, "%s, which lies in no allocation that was seen", finding->message);
        return true;
    }
    g_autofree char *what = describe_allocation(handle);
    finding_say(finding, "%s, %s %s", finding->message, inside ? "in" : "just past the end of", what);
    if (handle->released)
        finding_say(finding, "%s that was released %s earlier", finding->message,
                    crash_time_since(crash, handle->released->deed).text);
    if (inside && overrun)
        mention_overrun(crash, overrun);
    add_life_of(crash, handle_creation(handle), handle->released ? handle->released->deed : (struct deed){0});
    const struct place *owner = stack_blame(handle->site->stack, 1u << handle->api);
    finding->module = owner ? owner->module : finding->module;
    return true;
}

bool crash_check_inherited_runtime(const struct crash *crash)
{
    const struct stack *stack = crash->fault.stack;
    size_t caller = stack_gpu_entry(stack);

    for (enum api_id api = 0; caller && api < GPU_API_COUNT; api++) {
        unsigned roles = 1u << api | (api == API_OPENCL ? ROLE_OPENCL_DRIVER : 0);
        if (!(stack->frames[caller - 1]->module->roles & roles) ||
            !crash->process->image->runtimes[api].inherited_by.time)
            continue;
        if (!findings_find(&crash->dossier->findings, FINDING_FORK_AFTER_INIT,
                           (struct finding_key){.variant = api}))
            misuse_report_fork(crash->dossier, api, crash->fault, stack_gpu_call(stack) ?: "the runtime");
        return true;
    }
    return false;
}
