/* protection-error: why an mprotect failed, and which code asks for writable and executable memory. */
#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "base/words.h"
#include "check/check.h"
#include "model/containers.h"
#include "stack/query.h"

#define PAGE_BYTES 4096
#define LARGEST_SITES 3

/* Splitting a mapping in the middle makes two more. */
#define MAPPINGS_PER_SPLIT 2

struct mapping_site {
    const struct stack *stack;
    uint64_t count;
};

static int by_count(const void *a, const void *b)
{
    const struct mapping_site *left = *(const struct mapping_site *const *)a;
    const struct mapping_site *right = *(const struct mapping_site *const *)b;

    return COMPARE(right->count, left->count) ?: COMPARE(left->stack->hash, right->stack->hash);
}

/* The kernel joins like neighbours, and what a split leaves of a mapping is the work of the splitter. */
static bool adds_no_mapping(const struct region *region, const struct region *previous)
{
    if (!previous || previous->end != region->start)
        return false;
    if (previous->protection == region->protection && !((previous->facts | region->facts) & MEMORY_OF_FILE))
        return true;
    return !region->protected.time && previous->mapped.time == region->mapped.time;
}

static void add_mapping_sites(struct finding *finding, const struct regions *regions)
{
    g_autoptr(GHashTable) by_stack = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) sites = g_ptr_array_new_with_free_func(g_free);
    const struct region *previous = NULL;

    for (const struct region *region = regions_from(regions, 0); region;
         previous = region, region = regions_from(regions, region->end)) {
        const struct stack *stack = region_protector(region).stack;
        struct mapping_site *site = g_hash_table_lookup(by_stack, stack);
        if (!stack || adds_no_mapping(region, previous))
            continue;
        if (!site) {
            g_ptr_array_add(sites, site = g_new0(struct mapping_site, 1));
            g_hash_table_insert(by_stack, (void *)(site->stack = stack), site);
        }
        site->count++;
    }
    g_ptr_array_sort(sites, by_count);
    for (guint i = 0; i < MIN(sites->len, LARGEST_SITES); i++) {
        const struct mapping_site *site = sites->pdata[i];
        if (site->count * 100 < ((const struct mapping_site *)sites->pdata[0])->count)
            break;
        g_autofree char *where = place_describe(stack_blame(site->stack, 0));
        finding_add_detail(finding, "%" PRIu64 " mappings were made or split off by %s", site->count, where);
        finding_add_stack(finding, "mapped", (struct deed){site->stack, finding->first, 0}, 0,
                          "%" PRIu64 " mappings", site->count);
    }
}

static unsigned facts_of_range(const struct regions *regions, const struct memory_event *call)
{
    unsigned facts = 0;

    for (const struct region *region = regions_from(regions, call->start);
         region && region->start < memory_event_end(call); region = regions_from(regions, region->end))
        facts |= region->facts;
    return facts;
}

static bool is_all_mapped(const struct regions *regions, const struct memory_event *call)
{
    uint64_t at = call->start;

    for (const struct region *region; (region = regions_at(regions, at)) && !region->is_failure_only;)
        if ((at = region->end) >= memory_event_end(call))
            return true;
    return false;
}

static void explain(struct finding *finding, const char *reason, const char *why, const char *help)
{
    finding_say(finding, "%s: %s", finding->message, why);
    finding_set_text(finding, "reason", reason);
    finding_set_help(finding, "check mprotect's result. %s", help);
}

static void explain_refusal(struct finding *finding, const struct memory_event *call, unsigned range_facts)
{
    const char *no_exec =
        call->protection & PROT_WRITE
            ? "This process may not add PROT_EXEC; if the memory holds no code, rw would do."
            : "This process may not make memory executable.";
    bool wants_exec = call->protection & PROT_EXEC;

    if (call->facts & MEMORY_REFUSED_BY_SECCOMP)
        explain(finding, "seccomp",
                wants_exec ? "a seccomp filter refused it, as a W^X policy does"
                           : "a seccomp filter refused it",
                wants_exec ? no_exec : "Allow the call in the filter, or do without it.");
    else if (call->protection & PROT_WRITE && range_facts & MEMORY_SHARED_READ_ONLY)
        explain(finding, "read-only-file",
                "the range is a shared mapping of a file that was opened read-only",
                "Open the file for writing, or map it with MAP_PRIVATE.");
    else if (wants_exec && call->facts & MEMORY_DENIES_WRITE_EXECUTE)
        explain(finding, "mdwe",
                "the process runs under a W^X policy, MDWE (PR_SET_MDWE or MemoryDenyWriteExecute=)",
                no_exec);
    else if (wants_exec && range_facts & MEMORY_ON_NOEXEC_MOUNT)
        explain(finding, "noexec-mount", "the range maps a file on a noexec mount",
                "Keep the file on another mount.");
    else if (wants_exec && call->error == EACCES)
        explain(finding, "lsm",
                "most likely the W^X policy of a security module (an LSM such as SELinux) refused it",
                no_exec);
    else
        explain(finding, "unknown",
                call->error == EPERM ? "the range may be sealed" : "the mapping does not allow that access",
                "The protection is still what it was.");
}

static void explain_failure(struct finding *finding, const struct dossier *dossier,
                            const struct memory_event *call)
{
    const struct regions *regions = &dossier->process->image->regions;
    uint64_t limit = dossier->host->max_map_count;

    if (call->facts & MEMORY_REFUSED_BY_SECCOMP || call->error == EACCES || call->error == EPERM) {
        explain_refusal(finding, call, facts_of_range(regions, call));
    } else if (call->error == EINVAL && call->start % PAGE_BYTES) {
        explain(finding, "unaligned", "the address is unaligned: it must be the start of a page",
                "Round the address down to a page.");
    } else if (call->error == ENOMEM && limit && call->map_count + MAPPINGS_PER_SPLIT >= limit) {
        g_autofree char *why = g_strdup_printf(
            "the process has %u mappings, and vm.max_map_count is %" PRIu64, call->map_count, limit);
        explain(finding, "max-map-count", why,
                "Make fewer mappings and guard pages, or raise the sysctl vm.max_map_count.");
        add_mapping_sites(finding, regions);
    } else if (call->error == ENOMEM) {
        if (is_all_mapped(regions, call) && call->protection & PROT_WRITE)
            explain(finding, "commit-limit", "the range is mapped, so a limit on writable memory refused it",
                    "Raise ulimit -d or the overcommit limit, or ask for less.");
        else
            explain(finding, "unmapped", "some of the range is unmapped",
                    "Check the range, and that nothing has unmapped it.");
    } else {
        explain(finding, "unknown",
                call->error == EINVAL ? "its flags or its key are not valid here" : g_strerror(call->error),
                "The protection is still what it was.");
    }
}

static void describe_call(struct finding *finding, const struct event *event)
{
    const struct memory_event *call = &event->memory;
    const char *name = call->call == MEMORY_MAP       ? "mmap"
                       : call->call == MEMORY_PROTECT ? "mprotect"
                                                      : "pkey_mprotect";

    finding_say(finding, "%s(%s, %s, %s)", name, words_for_address(call->start).text,
                words_for_bytes(call->length).text, words_for_protection(call->protection).text);
    finding_set_text(finding, "address", words_for_address(call->start).text);
    finding_set_number(finding, "length", (int64_t)call->length);
    finding_set_text(finding, "protection", words_for_protection(call->protection).text);
    finding_add_stack(finding, "called", deed_of(event), 0, "called in thread %d", event->tid);
}

static void report_failure(struct dossier *dossier, const struct event *event)
{
    const struct memory_event *call = &event->memory;
    struct finding *finding = findings_add_once(&dossier->findings, FINDING_PROTECTION_ERROR, event->time,
                                                (struct finding_key){{event->stack}, call->error});

    if (!finding)
        return;
    describe_call(finding, event);
    finding_say(finding, "%s failed with %s", finding->message, words_for_errno(call->error).text);
    finding_set_text(finding, "errno", words_for_errno(call->error).text);
    explain_failure(finding, dossier, call);
}

/* glibc makes every stack executable once one library has asked for that. */
static bool is_for_stack(const struct regions *regions, const struct memory_event *call)
{
    const struct region *region = regions_at(regions, call->start);

    return call->call == MEMORY_MAP ? call->flags & MAP_STACK
                                    : call->protection & PROT_GROWSDOWN || (region && region->is_stack);
}

/* One note for each call site: a JIT reaches its own by thousands of stacks. */
static void note_write_and_execute(struct dossier *dossier, const struct event *event)
{
    bool for_stack = is_for_stack(&dossier->process->image->regions, &event->memory);
    struct finding_key key = {{for_stack ? NULL : stack_blame(event->stack, 0)}, -1 - for_stack};
    struct finding *finding =
        findings_add_once(&dossier->findings, FINDING_PROTECTION_ERROR, event->time, key);

    if (!finding)
        return;
    finding->severity = SEVERITY_NOTE;
    describe_call(finding, event);
    if (for_stack) {
        finding_say(finding, "the stacks were made executable, which hardened systems refuse");
        finding_set_text(finding, "reason", "executable-stack");
        finding_set_help(finding, "find the file whose GNU_STACK is RWE or missing in readelf -lW, and link "
                                  "it with -z noexecstack.");
    } else {
        finding_say(finding, "%s was granted write and execute together, which hardened systems refuse",
                    finding->message);
        finding_set_text(finding, "reason", "write-and-execute");
        finding_set_help(finding, "ask for rw while writing and for rx to run, and check each result.");
    }
}

static void observe(struct dossier *dossier, const struct event *event)
{
    const struct memory_event *call = &event->memory;
    const uint32_t write_and_execute = PROT_WRITE | PROT_EXEC;
    bool protects = call->call == MEMORY_PROTECT || call->call == MEMORY_PKEY_PROTECT;

    if (protects && call->error)
        report_failure(dossier, event);
    else if ((protects || (call->call == MEMORY_MAP && event->stack)) &&
             (call->protection & write_and_execute) == write_and_execute)
        note_write_and_execute(dossier, event);
}

const struct check check_protection = {.events = EVENT_BIT(EVENT_MEMORY), .observe = observe};
