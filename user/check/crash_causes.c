#include "check/crash_causes.h"

#include <signal.h>
#include <sys/mman.h>

#include "base/words.h"
#include "check/analysis.h"
#include "check/misuse.h"
#include "model/containers.h"
#include "model/teardown.h"
#include "stack/query.h"

#define PAGE_BYTES 4096

/* A call, a push or a leaf function's red zone writes this far below sp. */
#define BELOW_SP_BYTES 256

/* How far beyond its limit one large frame is believed to have moved sp. */
#define LARGEST_FRAME_BYTES (1ULL << 30)

static struct words since(const struct crash *crash, struct deed deed)
{
    return words_for_duration(time_between(deed.time, crash->fault.time));
}

static void add_creation_of_thread(const struct crash *crash)
{
    if (crash->thread)
        finding_add_stack(crash->finding, "created", crash->thread->created, 0, "the thread was created");
}

/* glibc keeps a thread's TLS at the top of its stack's mapping. */
static bool find_stack(const struct crash *crash, uint64_t *low, uint64_t *high)
{
    const struct signal_event *signal = &crash->signal;
    const struct region *region = regions_at(&crash->process->image->regions, signal->tls);

    if (crash->fault.tid == crash->process->pid) {
        *high = signal->main_stack;
        *low = *high - signal->main_stack_limit;
        return signal->main_stack_limit < *high;
    }
    *low = region ? region->start : 0;
    *high = signal->tls;
    return region && region->is_mapping;
}

static bool explain_stack_overflow(const struct crash *crash)
{
    const struct signal_event *signal = &crash->signal;
    uint64_t low;
    uint64_t high;

    if (signal->number != SIGSEGV || !signal->has_address || !find_stack(crash, &low, &high))
        return false;
    /* The first thread's limit counts its arguments and environment too, which lie above. */
    uint64_t slack = crash->fault.tid == crash->process->pid ? MIN((high - low) / 4, 2 << 20) : 0;
    if (signal->sp >= low + slack + BELOW_SP_BYTES || signal->sp + LARGEST_FRAME_BYTES < low ||
        signal->address + BELOW_SP_BYTES < signal->sp || signal->address >= low + slack)
        return false;
    /* A fibre's or a signal's stack lies elsewhere, and on it the caller's frames can be read. */
    const struct region *at_sp = regions_at(&crash->process->image->regions, signal->sp);
    if (signal->sp < low && at_sp && at_sp->protection & PROT_WRITE && crash->fault.stack &&
        crash->fault.stack->depth > 1)
        return false;
    finding_say(crash->finding, "%s: the thread's stack of %s overflowed", crash->finding->message,
                words_for_bytes(high - low).text);
    if (signal->sp + PAGE_BYTES < low)
        finding_add_detail(crash->finding,
                           "The stack pointer is %s beyond the limit: one frame is that large.",
                           words_for_bytes(low - signal->sp).text);
    add_creation_of_thread(crash);
    finding_set_help(
        crash->finding,
        "bound the recursion or move large arrays to the heap; or give the thread more stack (%s).",
        crash->fault.tid == crash->process->pid ? "ulimit -s" : "pthread_attr_setstacksize");
    return true;
}

static bool explain_unloaded_code(const struct crash *crash)
{
    const struct image *image = crash->process->image;
    uint64_t address = crash->signal.address;
    const struct region *region = regions_at(&image->regions, address);

    if (!crash->signal.has_address || layout_at(&image->layout, address) ||
        (region && crash->signal.access != ACCESS_EXECUTE))
        return false;
    for (size_t age = 1; age <= MIN(image->unloaded_count, MAX_UNLOADED); age++) {
        const struct unloaded *gone = &image->unloaded[(image->unloaded_count - age) % MAX_UNLOADED];
        if (address < gone->loaded.start || address >= gone->loaded.end)
            continue;
        const struct place *place = catalog_place(crash->dossier->analysis->catalog, gone->loaded.module,
                                                  address - gone->loaded.bias, PLACE_EXACT);
        g_autofree char *where = place_describe(place);
        crash->finding->module = gone->loaded.module;
        finding_say(crash->finding, "%s, in %s, which was unloaded %s earlier", crash->finding->message,
                    gone->loaded.module->name, since(crash, gone->deed).text);
        finding_add_detail(crash->finding, "The address was that of %s.", where);
        finding_add_stack(crash->finding, "unloaded", gone->deed, 0, "unloaded in thread %d", gone->deed.tid);
        add_creation_of_thread(crash);
        finding_set_help(crash->finding, "before dlclose, join the library's threads and take back its "
                                         "callbacks; or keep it loaded (RTLD_NODELETE).");
        return true;
    }
    return false;
}

static bool allows(uint32_t protection, enum access_kind access)
{
    return protection & (access == ACCESS_WRITE     ? PROT_WRITE
                         : access == ACCESS_EXECUTE ? PROT_EXEC
                                                    : PROT_READ | PROT_WRITE);
}

/* The page that refused the access, if its protection is what the model says. */
static const struct region *refusing_region(const struct crash *crash)
{
    const struct signal_event *signal = &crash->signal;
    const struct region *region = regions_at(&crash->process->image->regions, signal->address);

    return signal->number == SIGSEGV && signal->has_address && region &&
                   !allows(region->protection, signal->access)
               ? region
               : NULL;
}

static void add_protector(const struct crash *crash, const struct region *region)
{
    struct deed deed = region->protected.time ? region->protected : region->mapped;

    if (deed.stack)
        finding_add_stack(crash->finding, "protected", deed, 0, "made %s",
                          words_for_protection(region->protection).text);
}

static bool explain_failed_mprotect(const struct crash *crash)
{
    const struct region *region = refusing_region(crash);

    if (!region || !region->failed.time || !allows(region->failed_protection, crash->signal.access))
        return false;
    if (region->protection)
        finding_say(crash->finding, "%s, a page that stayed %s", crash->finding->message,
                    words_for_protection(region->protection).text);
    else
        finding_say(crash->finding, "%s, a guard page that was never lifted", crash->finding->message);
    finding_add_detail(crash->finding,
                       "mprotect(%s) failed on this page with %s %s earlier, and the program went on.",
                       words_for_protection(region->failed_protection).text,
                       words_for_errno(region->failed_error).text, since(crash, region->failed).text);
    finding_add_stack(crash->finding, "called", region->failed, 0, "the failed mprotect");
    add_protector(crash, region);
    const struct place *culprit = stack_blame(region->failed.stack, 0);
    crash->finding->module = culprit ? culprit->module : crash->finding->module;
    finding_set_help(crash->finding, "check mprotect's result.%s",
                     region->failed_protection & PROT_EXEC && crash->signal.access != ACCESS_EXECUTE
                         ? " This process may not add PROT_EXEC, and rw would do."
                         : " The protection-error says why it failed.");
    return true;
}

static bool explain_guard_page(const struct crash *crash)
{
    const struct region *region = refusing_region(crash);

    if (!region || region->protection || !(region->protected.stack || region->mapped.stack))
        return false;
    finding_say(crash->finding, "%s, %s into a guard of %s", crash->finding->message,
                words_for_bytes(crash->signal.address - region->start).text,
                words_for_bytes(region->end - region->start).text);
    add_protector(crash, region);
    finding_set_help(
        crash->finding,
        "look for an overrun of the block beside the guard. If that block was freed, lift the guard first.");
    return true;
}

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

static void blame_caller(const struct crash *crash)
{
    size_t caller = stack_gpu_entry(crash->fault.stack);

    if (caller)
        crash->finding->module = crash->fault.stack->frames[caller]->module;
}

static bool explain_call_after_teardown(const struct crash *crash)
{
    const struct teardown *teardown = &crash->process->image->teardown;
    const struct faulty_call *faulty = faulty_call_in_progress(crash);

    if (faulty && faulty->kind != FINDING_CALL_AFTER_TEARDOWN)
        return false;
    const struct module *gone = faulty ? faulty->torn_down : torn_down_in_stack(crash);
    if (!faulty && (!gone || crash->fault.tid != teardown->exit_call.tid ||
                    !stack_gpu_entry(crash->fault.stack) || module_is_runtime(teardown->running)))
        return false;
    blame_caller(crash);
    finding_say(crash->finding, "%s, in a call to %s after %s", crash->finding->message,
                gone ? gone->name : api_get(faulty->handle_kind.api)->title,
                gone ? "its exit handlers had run" : "its last shutdown");
    misuse_add_exit_timeline(crash->finding, teardown);
    if (faulty && faulty->handle_kind.type)
        finding_add_stack(crash->finding, "created", faulty->created, 0, "the %s was created",
                          handle_type_of(faulty->handle_kind)->noun);
    if (gone)
        misuse_set_teardown_help(crash->finding);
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

static bool explain_use_after_release(const struct crash *crash)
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
                    since(crash, faulty->released).text);
        add_life_of(crash, faulty->created, faulty->released);
    } else if (freed && freed->released &&
               !(region && region->mapped.time > freed->released->deed.time && region->protection)) {
        finding_say(crash->finding, "%s, in the %s %s that was released %s earlier", crash->finding->message,
                    api_get(freed->api)->title, handle_type_of(freed->site->kind)->noun,
                    since(crash, freed->released->deed).text);
        add_life_of(crash, handle_creation(freed), freed->released->deed);
    } else {
        return false;
    }
    finding_set_help(crash->finding, "release it once, and only after its last use.");
    return true;
}

static bool explain_busy_at_exit(const struct crash *crash)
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

/* The GPU reports only the page. */
static bool explain_gpu_fault(const struct crash *crash)
{
    const struct image *image = crash->process->image;
    uint64_t page = image->gpu_fault_address & ~(PAGE_BYTES - 1ULL);

    if (crash->signal.number != SIGABRT || !image->gpu_fault.time)
        return false;
    const struct handle *inside = allocation_at(crash, page, page + PAGE_BYTES);
    const struct handle *handle = inside ?: page ? allocation_at(crash, page - PAGE_BYTES, page) : NULL;
    if (handle && !inside && handle->released)
        handle = NULL;
    finding_say(crash->finding, "%s after the GPU faulted on %s", crash->finding->message,
                words_for_address(image->gpu_fault_address).text);
    finding_set_text(crash->finding, "address", words_for_address(image->gpu_fault_address).text);
    finding_set_help(crash->finding, "%s",
                     handle && handle->released
                         ? "wait for the kernels that use the memory before freeing it."
                         : "check the kernel's pointers and indexes.");
    if (!handle) {
        finding_say(crash->finding, "%s, which lies in no allocation that was seen", crash->finding->message);
        return true;
    }
    finding_say(crash->finding, "%s, %s the %s %s of %s", crash->finding->message,
                inside ? "in" : "just past the end of", api_get(handle->api)->title,
                handle_type_of(handle->site->kind)->noun, words_for_bytes(handle->bytes).text);
    if (handle->released)
        finding_say(crash->finding, "%s that was released %s earlier", crash->finding->message,
                    since(crash, handle->released->deed).text);
    add_life_of(crash, handle_creation(handle), handle->released ? handle->released->deed : (struct deed){0});
    const struct place *owner = stack_blame(handle->site->stack, 1u << handle->api);
    crash->finding->module = owner ? owner->module : crash->finding->module;
    return true;
}

const char *crash_explain(const struct crash *crash)
{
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
    const struct region *region = refusing_region(crash);

    for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
        if (causes[i].explain(crash))
            return causes[i].name;
    if (region)
        add_protector(crash, region);
    finding_set_help(crash->finding, "nothing that was traced explains it. Start from this stack, in a "
                                     "debugger or with AddressSanitizer.");
    return "unknown";
}
