/* handle-leak: every handle of the program's that is live at the end, and whether that matters. */
#include <inttypes.h>
#include <string.h>

#include "base/words.h"
#include "check/check.h"
#include "check/leaks.h"
#include "model/containers.h"
#include "stack/query.h"

/* The survivors of one site that have the same unmatched retain. */
struct group {
    const struct handle_site *site;
    const struct stack *retain_stack;
    struct deed created, retained; /* of the oldest */
    uint64_t count, bytes, newest;
    uint32_t pinned_types; /* released ancestors, a bit for each type */
    bool outlived_runtime;
    struct stretches stretches;
};

static guint hash_group(const void *key)
{
    const struct group *group = key;

    return (guint)hash_word((uintptr_t)group->site, (uintptr_t)group->retain_stack);
}

static gboolean groups_equal(const void *a, const void *b)
{
    return ((const struct group *)a)->site == ((const struct group *)b)->site &&
           ((const struct group *)a)->retain_stack == ((const struct group *)b)->retain_stack;
}

static int by_age(const void *a, const void *b)
{
    return COMPARE(((const struct group *)a)->created.time, ((const struct group *)b)->created.time);
}

static void add_survivor(GHashTable *groups, const struct handle *handle)
{
    const struct retain *retain = handle_unmatched_retain(handle);
    struct group wanted = {.site = handle->site, .retain_stack = retain ? retain->deed.stack : NULL};
    struct group *group = g_hash_table_lookup(groups, &wanted);

    if (!group)
        g_hash_table_add(groups, group = g_memdup2(&wanted, sizeof(wanted)));
    if (!group->count++ || handle->time < group->created.time) {
        group->created = handle_creation(handle);
        group->retained = retain ? retain->deed : (struct deed){0};
    }
    group->bytes += handle->bytes;
    group->newest = MAX(group->newest, handle->time);
    group->outlived_runtime |= handle->outlived_runtime;
    stretches_add(&group->stretches, handle->releases_before);
    for (const struct handle *up = handle->parent; up && !up->references; up = up->parent)
        if (up->released)
            group->pinned_types |= 1u << up->site->kind.type;
}

static char *name_types(const struct api *api, uint32_t types)
{
    GString *names = g_string_new(NULL);

    for (size_t type = api->type_count; type-- > 1;) {
        if (!(types & 1u << type))
            continue;
        types &= ~(1u << type);
        g_string_append_printf(names, "%s%s",
                               !names->len ? ""
                               : types     ? ", "
                                           : " and ",
                               api->types[type].noun);
    }
    return g_string_free(names, false);
}

static void mention_caching_allocator(struct finding *finding, const struct stack *stack)
{
    static const struct {
        const char *module, *name, *switch_off;
    } allocators[] = {
        {"libc10_", "PyTorch's", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"},
        {"libtensorflow", "TensorFlow's", "TF_GPU_ALLOCATOR=cuda_malloc"},
        {"xla_", "JAX's", "XLA_PYTHON_CLIENT_ALLOCATOR=platform"},
    };

    for (size_t i = 1; stack && i < stack->depth; i++) {
        const struct module *module = stack->frames[i]->module;
        const char *function = i < 8 ? place_function(stack->frames[i]) : NULL;
        for (size_t known = 0; module && known < ARRAY_SIZE(allocators); known++) {
            if (!g_str_has_prefix(module->name, allocators[known].module) &&
                (known || !function || !strstr(function, "CachingAllocator")))
                continue;
            finding_add_detail(
                finding,
                "The memory belongs to %s caching allocator, so this is the stack that grew the "
                "pool, and maybe not the one that holds it. To see each allocation, run with %s.",
                allocators[known].name, allocators[known].switch_off);
            return;
        }
    }
}

static struct finding *describe(struct findings *standing, const struct group *group, enum occasion occasion)
{
    struct handle_kind kind = group->site->kind;
    const struct handle_type *type = handle_type_of(kind);
    struct finding *finding = findings_add(standing, FINDING_HANDLE_LEAK, group->created.time);
    g_autofree char *size =
        group->bytes ? g_strdup_printf(" (%s)", words_for_bytes(group->bytes).text) : g_strdup("");

    finding->count = group->count;
    finding->last = group->newest;
    finding_say(finding, "%" PRIu64 " %s %s%s %s", group->count, api_get(kind.api)->title,
                one_or_many(group->count, type->noun, type->plural), size,
                occasion == OCCASION_FINISHED
                    ? one_or_many(group->count, "was never released", "were never released")
                    : one_or_many(group->count, "has not been released", "have not been released"));
    finding_set_handle_kind(finding, kind);
    finding_set_number(finding, "bytes", (int64_t)group->bytes);
    finding_add_stack(finding, "created", group->created, 1u << kind.api, "created");
    finding_add_stack(finding, "retained", group->retained, 0, "retained, with no release to match");
    if (group->retained.time)
        finding_set_help(finding,
                         "each retain needs a %s of its own. Add one for this retain, or drop the retain.",
                         type->releaser);
    else
        finding_set_help(finding, "call %s on %s when it is no longer needed%s.", type->releaser,
                         one_or_many(group->count, "it", "each"),
                         kind.api == API_OPENCL && !strcmp(type->name, "event")
                             ? ", or pass NULL where no event is wanted"
                             : "");
    if (group->bytes)
        mention_caching_allocator(finding, group->created.stack);
    return finding;
}

static bool site_grows(const struct handle_site *site, uint64_t now, struct growth *growth)
{
    return site->stack && site->trend && !site->kind.by_runtime &&
           trend_grows(site->trend, now, LEAK_LEAST_COUNT, growth);
}

static void add_growth(struct finding *finding, const struct growth *growth)
{
    finding_say(finding, "%s, and their number keeps growing", finding->message);
    finding_add_detail(finding, "It grew by %" PRIu64 " in the last %s.", growth->amount,
                       words_for_duration(growth->duration).text);
}

/* Cut short, a ring of buffers in flight or a full cache also leaves survivors, but it has long been
 * as large as it is. So have weights, which stay while nothing else from their site comes or goes. */
static bool was_still_rising(const struct handle_site *site, uint64_t oldest, uint64_t now)
{
    bool some_were_released = site->totals.created > site->totals.live;

    return site->created_at_height * 4 >= site->totals.created * 3 &&
           site->totals.live * 4 >= site->peak * 3 &&
           (some_were_released ||
            time_between(site->time_of_peak, now) < MAX(NS_PER_SECOND / 2, time_between(oldest, now) / 4));
}

static void judge_group(struct findings *standing, const struct group *group, enum occasion occasion,
                        uint64_t now)
{
    const struct api *api = api_get(group->site->kind.api);
    struct finding *finding = describe(standing, group, occasion);
    bool finished = occasion == OCCASION_FINISHED;
    /* Handles without a stack may come from many sites, or be a runtime's own. */
    bool leaked_on = group->site->stack && kept_leaking(group->count, &group->stretches) &&
                     (finished || was_still_rising(group->site, group->created.time, now));
    struct growth growth;
    bool grows = group->count >= LEAK_LEAST_COUNT && site_grows(group->site, now, &growth);

    if (group->outlived_runtime) {
        finding_say(finding, "%s, and %s was shut down under %s", finding->message, api->title,
                    one_or_many(group->count, "it", "them"));
    } else if (group->pinned_types && (finished || leaked_on || grows)) {
        g_autofree char *pinned = name_types(api, group->pinned_types);
        finding_say(finding, "%s, and %s %s alive", finding->message,
                    one_or_many(group->count, "keeps its", "keep their"), pinned);
        finding_add_detail(finding, "The program released the %s, which the runtime cannot free while %s.",
                           pinned, one_or_many(group->count, "this lives", "these live"));
    } else if (grows) {
        add_growth(finding, &growth);
        finding->is_growth = !leaked_on || !finished;
    } else if (leaked_on) {
        finding_say(finding, "%s, and piled up as the program worked on", finding->message);
        finding->is_growth = !finished;
    } else {
        finding->severity = SEVERITY_NOTE;
    }
}

static void watch(struct dossier *dossier, struct findings *news, uint64_t now)
{
    const struct handle_site *site;
    struct growth growth;

    FOR_EACH_VALUE(site, dossier->process->handles.sites) {
        if (time_between(site->time_of_peak, now) > 2 * NS_PER_SECOND || !site_grows(site, now, &growth) ||
            !dossier_is_news(dossier, site))
            continue;
        struct group all = {site, .created = {site->stack, site->trend->start, dossier->process->pid},
                            .count = site->totals.live, .bytes = site->totals.live_bytes,
                            .newest = site->time_of_peak};
        struct finding *finding = describe(news, &all, OCCASION_WATCHING);
        add_growth(finding, &growth);
        finding->is_growth = true;
    }
}

static void judge(struct dossier *dossier, struct findings *standing, enum occasion occasion, uint64_t now)
{
    const struct handle *handle;

    if (occasion == OCCASION_WATCHING) {
        watch(dossier, standing, now);
        return;
    }
    g_autoptr(GHashTable) groups = g_hash_table_new_full(hash_group, groups_equal, g_free, NULL);
    FOR_EACH_VALUE(handle, dossier->process->handles.table)
        if (handle->references && !handle->site->kind.by_runtime)
            add_survivor(groups, handle);
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(groups), by_age);
    for (const GList *item = sorted; item; item = item->next)
        judge_group(standing, item->data, occasion, now);
}

const struct check check_handle_leaks = {.judge = judge};
