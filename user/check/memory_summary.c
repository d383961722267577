#include "check/memory_summary.h"

#include "check/analysis.h"
#include "check/leaks.h"
#include "model/containers.h"

#define LEAST_GROWTH_BYTES (8 << 20)

bool memory_site_grows(const struct footprint *footprint, const struct host_estimate *estimate, uint64_t now,
                       struct growth *growth)
{
    const struct host_site *site = estimate->site;
    struct growth of_process;

    if (!trend_grows(&estimate->trend, now, LEAST_GROWTH_BYTES, growth))
        return false;
    /* One block that is slowly being filled has its bound already. */
    if (site->evidence == EVIDENCE_MAPPED && time_between(site->last_mapped, now) > growth->duration * 3 / 4)
        return false;
    /* A fault need not bring a new page, as after a fork. */
    return site->evidence == EVIDENCE_EXACT ||
           trend_grows(&footprint->anonymous_trend, now, growth->amount / 4, &of_process) ||
           footprint->anonymous >=
               trend_at(&footprint->anonymous_trend, now - MIN(growth->duration, now)) + growth->amount / 2;
}

static void draw(struct memory_site *site, const struct trend *trend, uint64_t start, uint64_t now)
{
    uint64_t values[SPARK_POINTS];
    uint64_t highest = 1;

    for (size_t i = 0; i < SPARK_POINTS; i++) {
        uint64_t time = start + time_between(start, now) / SPARK_POINTS * (i + 1);
        values[i] = !trend                 ? time >= site->first_time
                    : i + 1 < SPARK_POINTS ? trend_at(trend, time)
                                           : trend->value;
        highest = MAX(highest, values[i]);
    }
    for (size_t i = 0; i < SPARK_POINTS; i++)
        site->spark[i] = (uint8_t)(100.0 * (double)values[i] / (double)highest);
    site->spark[SPARK_POINTS - 1] = trend ? site->spark[SPARK_POINTS - 1] : 100;
}

static void add_host_sites(struct memory_summary *summary, const struct footprint *footprint, uint64_t start,
                           uint64_t now)
{
    g_autoptr(GArray) estimates = footprint_estimate(footprint, now, 1);
    struct growth growth;

    for (guint i = 0; i < estimates->len; i++) {
        const struct host_estimate *estimate = &g_array_index(estimates, struct host_estimate, i);
        struct memory_site site = {
            .stack = estimate->site->stack,
            .is_host = true,
            .is_growing = memory_site_grows(footprint, estimate, now, &growth),
            .evidence = estimate->site->evidence,
            .bytes = estimate->bytes,
            .count = estimate->site->blocks,
            .first_time = estimate->site->first_time,
        };
        draw(&site, estimate->site->trend || estimate->trend.current ? &estimate->trend : NULL, start, now);
        g_array_append_val(summary->sites, site);
    }
}

static void add_handle_sites(struct memory_summary *summary, const struct process *process, uint64_t now)
{
    const struct handle_site *from;
    struct growth growth;

    FOR_EACH_VALUE(from, process->handles.sites) {
        /* A runtime's own handles stand behind the program's, and would count the memory twice. */
        if (!from->totals.live || from->kind.by_runtime)
            continue;
        struct memory_site site = {
            .stack = from->stack,
            .entry_roles = 1u << from->kind.api,
            .is_device_memory = (handle_type_of(from->kind)->flags & TYPE_DEVICE_MEMORY) != 0,
            .is_growing = from->trend && trend_grows(from->trend, now, LEAK_LEAST_COUNT, &growth),
            .evidence = EVIDENCE_EXACT,
            .count = from->totals.live,
            .first_time = from->time_of_peak,
        };
        site.bytes = site.is_device_memory ? from->totals.live_bytes : 0;
        draw(&site, from->trend, process->start_time, now);
        g_array_append_val(summary->sites, site);
    }
}

static int by_size(const void *a, const void *b)
{
    const struct memory_site *left = a;
    const struct memory_site *right = b;

    return COMPARE(right->bytes, left->bytes) ?: COMPARE(left->first_time, right->first_time);
}

struct memory_summary *memory_summarize_state(const struct dossier *dossier)
{
    const struct memory_state *state = dossier->states[CHECK_MEMORY];
    const struct process *process = dossier->process;
    struct memory_summary *summary = g_new(struct memory_summary, 1);

    *summary = (struct memory_summary){
        .is_exact = state && state->footprint.blocks.is_exact,
        .peak_resident = state ? state->footprint.peak_resident : 0,
        .resident = process->resident_bytes,
        .peak_device = process->handles.peak_device_bytes,
        .device = process->handles.device_bytes,
        .sites = g_array_new(false, false, sizeof(struct memory_site)),
    };
    if (state)
        add_host_sites(summary, &state->footprint, process->start_time, dossier->analysis->now);
    if (process->image)
        add_handle_sites(summary, process, dossier->analysis->now);
    g_array_sort(summary->sites, by_size);
    return summary;
}

struct memory_summary *memory_summarize(const struct dossier *dossier)
{
    if (!dossier->last_memory)
        return memory_summarize_state(dossier);
    struct memory_summary *copy = g_memdup2(dossier->last_memory, sizeof(*copy));
    g_array_ref(copy->sites);
    return copy;
}

void memory_summary_free(struct memory_summary *summary)
{
    if (summary)
        g_array_unref(summary->sites);
    g_free(summary);
}
