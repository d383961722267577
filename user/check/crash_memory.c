/* The causes of a crash that lie in the history of the address space. */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#include "check/analysis.h"
#include "check/crash_causes.h"
#include "stack/query.h"

/* A call, a push or a leaf function's red zone writes this far below sp. */
#define BELOW_SP_BYTES 256

/* How far beyond its limit one large frame is believed to have moved sp. */
#define LARGEST_FRAME_BYTES (1ULL << 30)

/* Deeper inside a range that was merely reserved, a pointer is wild and has overrun nothing. */
#define LONGEST_OVERRUN_BYTES (64ULL << 10)

struct stack_bounds {
    uint64_t low, high;
    uint64_t slack; /* how far above `low` the true limit may lie */
    bool is_first;
};

static const struct region *region_at(const struct crash *crash, uint64_t address)
{
    return regions_at(&crash->process->image->regions, address);
}

static void add_creation_of_thread(const struct crash *crash)
{
    if (crash->thread)
        finding_add_stack(crash->finding, "created", crash->thread->created, 0, "the thread was created");
}

/* glibc keeps a thread's TLS at the top of its stack's mapping. A child's first thread has such a stack
 * too, if another thread than the first forked it. */
static bool find_stack(const struct crash *crash, struct stack_bounds *stack)
{
    const struct signal_event *signal = &crash->signal;
    const struct region *region = region_at(crash, signal->tls);

    if (crash->fault.tid == crash->process->pid && !(region && region->is_stack)) {
        /* Its limit counts the arguments and the environment too, which lie above. */
        *stack = (struct stack_bounds){signal->main_stack - signal->main_stack_limit, signal->main_stack,
                                       MIN(signal->main_stack_limit / 4, 2 << 20), true};
        return signal->main_stack_limit < signal->main_stack;
    }
    if (!region || !region->is_mapping)
        return false;
    *stack = (struct stack_bounds){region->start, region->is_stack ? region->end : signal->tls, 0, false};
    return true;
}

static bool is_writable(const struct region *region)
{
    return region && region->protection & PROT_WRITE;
}

/* A fibre's or a signal's stack may lie just beneath the thread's. On it, or in the guard under it, the
 * caller's frames can be read, which they cannot after one large frame has jumped there. */
static bool is_on_other_stack(const struct crash *crash, const struct stack_bounds *own)
{
    const struct region *at_sp = region_at(crash, crash->signal.sp);

    if (!at_sp || crash->signal.sp >= own->low || !crash->fault.stack || crash->fault.stack->depth < 2)
        return false;
    return is_writable(at_sp) || (at_sp->end < own->low && is_writable(region_at(crash, at_sp->end)));
}

bool explain_stack_overflow(const struct crash *crash)
{
    const struct signal_event *signal = &crash->signal;
    struct stack_bounds stack;

    if (signal->number != SIGSEGV || !signal->has_address || !find_stack(crash, &stack))
        return false;
    uint64_t limit = stack.low + stack.slack;
    if (signal->sp >= limit + BELOW_SP_BYTES || signal->sp + LARGEST_FRAME_BYTES < stack.low ||
        signal->address + BELOW_SP_BYTES < signal->sp || signal->address >= limit ||
        is_on_other_stack(crash, &stack))
        return false;
    finding_say(crash->finding, "%s: the thread's stack of %s overflowed", crash->finding->message,
                words_for_bytes(stack.high - stack.low).text);
    if (signal->sp + CRASH_PAGE_BYTES < stack.low)
        finding_add_detail(crash->finding,
                           "The stack pointer is %s beyond the limit: one frame is that large.",
                           words_for_bytes(stack.low - signal->sp).text);
    add_creation_of_thread(crash);
    finding_set_help(
        crash->finding,
        "bound the recursion or move large arrays to the heap; or give the thread more stack (%s).",
        stack.is_first ? "ulimit -s" : "pthread_attr_setstacksize");
    return true;
}

/* The unwinder found no module there. */
static void name_vanished_frame(const struct crash *crash, const struct place *place)
{
    const struct stack *stack = crash->fault.stack;

    if (!stack || !stack->depth)
        return;
    g_autofree const struct place **frames = g_memdup2(stack->frames, stack->depth * sizeof(void *));
    frames[0] = place;
    g_array_index(crash->finding->stacks, struct finding_stack, 0).stack =
        catalog_stack(crash->dossier->analysis->catalog, frames, stack->depth, stack->cut) ?: stack;
}

bool explain_unloaded_code(const struct crash *crash)
{
    const struct image *image = crash->process->image;
    uint64_t address = crash->signal.address;
    const struct region *region = regions_at(&image->regions, address);

    if (!crash->signal.has_address || layout_at(&image->layout, address) ||
        (region && !region->is_failure_only && crash->signal.access != ACCESS_EXECUTE))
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
                    gone->loaded.module->name, crash_time_since(crash, gone->deed).text);
        finding_add_detail(crash->finding, "The address was that of %s.", where);
        if (crash->signal.access == ACCESS_EXECUTE)
            name_vanished_frame(crash, place);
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

/* The page whose protection refused the access, unless the model says that it would not have. */
static const struct region *refusing_region(const struct crash *crash)
{
    const struct signal_event *signal = &crash->signal;
    const struct region *region = region_at(crash, signal->address);

    if (signal->number != SIGSEGV || signal->code != SEGV_ACCERR || !signal->has_address || !region)
        return NULL;
    return allows(region->protection, signal->access) ? NULL : region;
}

void crash_add_protector(const struct crash *crash)
{
    const struct region *region = refusing_region(crash);

    if (region && region_protector(region).stack)
        finding_add_stack(crash->finding, "protected", region_protector(region), 0, "made %s",
                          words_for_protection(region->protection).text);
}

static const char *remedy_for_failure(const struct crash *crash, const struct region *region)
{
    bool was_refused = region->failed_error == EACCES || region->failed_error == EPERM;

    return was_refused && region->failed_protection & PROT_EXEC && crash->signal.access != ACCESS_EXECUTE &&
                   !(region->facts & MEMORY_SHARED_READ_ONLY)
               ? "This process may not add PROT_EXEC, and rw would do."
               : "The protection-error says why it failed.";
}

bool explain_failed_mprotect(const struct crash *crash)
{
    const struct region *region = refusing_region(crash);

    if (!region || !region->failed.time || !allows(region->failed_protection, crash->signal.access))
        return false;
    if (region->is_failure_only)
        finding_say(crash->finding, "%s, a page that never became %s", crash->finding->message,
                    words_for_protection(region->failed_protection).text);
    else if (region->protection)
        finding_say(crash->finding, "%s, a page that stayed %s", crash->finding->message,
                    words_for_protection(region->protection).text);
    else
        finding_say(crash->finding, "%s, a guard page that was never lifted", crash->finding->message);
    finding_add_detail(
        crash->finding, "mprotect(%s) failed on this page with %s %s earlier, and the program went on.",
        words_for_protection(region->failed_protection).text, words_for_errno(region->failed_error).text,
        crash_time_since(crash, region->failed).text);
    finding_add_stack(crash->finding, "called", region->failed, 0, "the failed mprotect");
    crash_add_protector(crash);
    const struct place *culprit = stack_blame(region->failed.stack, 0);
    crash->finding->module = culprit ? culprit->module : crash->finding->module;
    finding_set_help(crash->finding, "check mprotect's result. %s", remedy_for_failure(crash, region));
    return true;
}

bool explain_guard_page(const struct crash *crash)
{
    const struct region *region = refusing_region(crash);
    uint64_t address = crash->signal.address;

    if (!region || region->protection || !region_protector(region).stack)
        return false;
    if (!region->protected.time &&
        MIN(address - region->start, region->end - address) > LONGEST_OVERRUN_BYTES)
        return false;
    finding_say(crash->finding, "%s, at offset %" G_GUINT64_FORMAT " in a guard of %s",
                crash->finding->message, address - region->start,
                words_for_bytes(region->end - region->start).text);
    crash_add_protector(crash);
    if (crash->signal.sp >= region->start && crash->signal.sp < region->end + BELOW_SP_BYTES &&
        address + BELOW_SP_BYTES >= crash->signal.sp) {
        finding_add_detail(crash->finding, "The stack pointer is there: a stack that the program made, such "
                                           "as a fibre's, overflowed.");
        finding_set_help(crash->finding, "bound the recursion, or make that stack larger.");
    } else {
        finding_set_help(crash->finding, "look for an overrun of the block beside the guard. If that block "
                                         "was freed, lift the guard first.");
    }
    return true;
}
