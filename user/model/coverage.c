#include "model/coverage.h"

#include <inttypes.h>
#include <string.h>

#include "model/containers.h"

#define MAX_GAPS 32

void coverage_init(struct coverage *coverage)
{
    *coverage = (struct coverage){
        .gaps = g_ptr_array_new_with_free_func(g_free),
        .fork_gaps = g_ptr_array_new_with_free_func(g_free),
        .libraries = g_array_new(false, false, sizeof(struct covered_library)),
        .probes = g_array_new(false, false, sizeof(struct probes_event)),
        .unprobed = g_array_new(false, false, sizeof(struct unprobed_library)),
    };
}

void coverage_clear(struct coverage *coverage)
{
    g_ptr_array_unref(coverage->gaps);
    g_ptr_array_unref(coverage->fork_gaps);
    g_array_unref(coverage->libraries);
    g_array_unref(coverage->probes);
    g_array_unref(coverage->unprobed);
}

void coverage_add_gap(struct coverage *coverage, const char *format, ...)
{
    va_list args;

    if (coverage->gaps->len > MAX_GAPS)
        return;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    if (!g_ptr_array_find_with_equal_func(coverage->gaps, text, g_str_equal, NULL))
        g_ptr_array_add(coverage->gaps,
                        coverage->gaps->len < MAX_GAPS ? g_steal_pointer(&text) : g_strdup("and more"));
}

const struct probes_event *coverage_probes(const struct coverage *coverage, uint16_t library)
{
    for (guint i = 0; i < coverage->probes->len; i++) {
        const struct probes_event *probes = &g_array_index(coverage->probes, struct probes_event, i);
        if (probes->library == library && !probes->error)
            return probes;
    }
    return NULL;
}

/* Returns whether the probes see all of the library's calls. */
static bool cover(struct coverage *coverage, struct covered_library library,
                  const struct probes_event *probes)
{
    const char *title = api_get(library.api)->title;

    if (probes->error) {
        coverage_add_gap(coverage, "%s could not be probed (%s), so its %s calls were not seen",
                         library.module->path, g_strerror(probes->error), title);
        return false;
    }
    if (probes->shortfall & PROBED_WITHOUT_RETURNS)
        coverage_add_gap(
            coverage,
            "without return probes, new %s handles are not seen, so neither are their leaks and misuse",
            title);
    if (probes->shortfall & PROBED_WITHOUT_EXIT_HANDLERS)
        coverage_add_gap(
            coverage, "the exit handlers of %s could not be followed, so calls after teardown may be missed",
            library.module->name);
    bool listed = library.api == API_LIBC;
    for (guint i = 0; i < coverage->libraries->len; i++) {
        const struct covered_library *other = &g_array_index(coverage->libraries, struct covered_library, i);
        listed |= other->api == library.api && other->module == library.module;
    }
    if (!listed)
        g_array_append_val(coverage->libraries, library);
    return !(probes->shortfall & PROBED_WITHOUT_RETURNS);
}

static const struct probes_event *probes_on(const struct coverage *coverage, struct covered_library library)
{
    for (guint i = 0; i < coverage->probes->len; i++) {
        const struct probes_event *probes = &g_array_index(coverage->probes, struct probes_event, i);
        if (probes->api == library.api && probes->module_key == library.module->key)
            return probes;
    }
    return NULL;
}

unsigned coverage_load(struct coverage *coverage, const struct module *module, uint64_t time, bool inherited)
{
    unsigned missed = 0;

    for (enum api_id api = 0; api <= API_LIBC; api++) {
        if (!(module->roles & 1u << api))
            continue;
        struct unprobed_library waiting = {{api, module}, time, inherited};
        const struct probes_event *probes = probes_on(coverage, waiting.library);
        if (!probes)
            g_array_append_val(coverage->unprobed, waiting);
        else if (!cover(coverage, waiting.library, probes))
            missed |= 1u << api;
    }
    return missed;
}

/* The kernel tells of every thread, so it is known exactly what late probes on libc have missed. */
static bool may_have_missed_calls(const struct unprobed_library *waiting, unsigned idle_apis)
{
    return waiting->library.api != API_LIBC && !(idle_apis & 1u << waiting->library.api);
}

unsigned coverage_add_probes(struct coverage *coverage, const struct event *event, unsigned idle_apis)
{
    const struct probes_event *probes = &event->probes;
    unsigned missed = 0;

    g_array_append_vals(coverage->probes, probes, 1);
    for (guint i = coverage->unprobed->len; i-- > 0;) {
        struct unprobed_library waiting = g_array_index(coverage->unprobed, struct unprobed_library, i);
        if (waiting.library.api != probes->api || waiting.library.module->key != probes->module_key)
            continue;
        g_array_remove_index(coverage->unprobed, i);
        if (!cover(coverage, waiting.library, probes))
            missed |= 1u << probes->api;
        if (probes->error || !may_have_missed_calls(&waiting, idle_apis))
            continue;
        missed |= 1u << probes->api;
        double delay = (double)(event->time - MIN(waiting.since, event->time)) / NS_PER_MS;
        if (waiting.inherited)
            g_ptr_array_add(coverage->fork_gaps,
                            g_strdup_printf("%s calls in the first %.1f ms after the fork were not seen",
                                            api_get(probes->api)->title, delay));
        else if (waiting.since)
            coverage_add_gap(coverage,
                             "%s was probed %.1f ms after it was loaded, and calls before that were not seen",
                             waiting.library.module->name, delay);
    }
    return missed;
}

void coverage_exec(struct coverage *coverage)
{
    g_ptr_array_set_size(coverage->fork_gaps, 0);
    g_array_set_size(coverage->unprobed, 0);
}

GPtrArray *coverage_gaps(const struct coverage *coverage, unsigned idle_apis)
{
    GPtrArray *gaps = g_ptr_array_new_with_free_func(g_free);
    const char *gap;

    FOR_EACH_ITEM(gap, coverage->gaps)
        g_ptr_array_add(gaps, g_strdup(gap));
    FOR_EACH_ITEM(gap, coverage->fork_gaps)
        g_ptr_array_add(gaps, g_strdup(gap));
    for (guint i = 0; i < coverage->unprobed->len; i++) {
        const struct unprobed_library *waiting =
            &g_array_index(coverage->unprobed, struct unprobed_library, i);
        if (may_have_missed_calls(waiting, idle_apis))
            g_ptr_array_add(gaps, g_strdup_printf("%s was not probed in time, so its calls were not seen",
                                                  waiting->library.module->name));
    }
    if (coverage->lost_events)
        g_ptr_array_add(gaps, g_strdup_printf("%" PRIu64
                                              " events were lost, and with them what was known of earlier "
                                              "handles and threads; raise --ring-size",
                                              coverage->lost_events));
    return gaps;
}
