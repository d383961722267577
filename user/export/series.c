#include "export/series.h"

#include <inttypes.h>
#include <string.h>

#include "check/hangs.h"
#include "model/containers.h"
#include "output/escape.h"

#define MAX_VALUE_BYTES 128

const struct family series_families[FAMILY_COUNT] = {
    [FAMILY_PROCESS_INFO] = {"gputrace_process_info", "gauge", "Where a process belongs. Always 1."},
    [FAMILY_PROCESS_RUNNING] = {"gputrace_process_running", "gauge",
                                "0 once the process has ended, and its other series are final."},
    [FAMILY_RESIDENT_BYTES] = {"gputrace_process_resident_bytes", "gauge", "Resident host memory."},
    [FAMILY_COVERAGE_COMPLETE] = {"gputrace_coverage_complete", "gauge",
                                  "1 if the process was seen from its start with nothing lost."},
    [FAMILY_HANDLES_LIVE] = {"gputrace_handles_live", "gauge", "GPU handles that have not been released."},
    [FAMILY_HANDLES_LIVE_BYTES] = {"gputrace_handles_live_bytes", "gauge", "The size of the live handles."},
    [FAMILY_HANDLE_CREATIONS] = {"gputrace_handle_creations_total", "counter", "GPU handles created."},
    [FAMILY_THREADS] = {"gputrace_threads", "gauge", "Threads that run, are stuck, or finished unjoined."},
    [FAMILY_THREAD_CREATIONS] = {"gputrace_thread_creations_total", "counter", "Threads created."},
    [FAMILY_THREAD_JOINS] = {"gputrace_thread_joins_total", "counter", "Threads joined."},
    [FAMILY_FINDINGS_ACTIVE] = {"gputrace_findings_active", "gauge", "Findings in the process's report."},
    [FAMILY_PROTECTION_ERRORS] = {"gputrace_protection_errors_total", "counter", "Failed mprotect calls."},
};

struct builder {
    const char *identity; /* the pid and comm labels */
    size_t count;
    GString *lines[FAMILY_COUNT];
};

void series_append_label(GString *labels, const char *name, const char *value)
{
    g_autofree char *bounded = g_strndup(value, strnlen(value, MAX_VALUE_BYTES));

    g_string_append_printf(labels, "%s%s=", labels->len ? "," : "", name);
    escape_append_quoted(labels, bounded);
}

static void add(struct builder *builder, enum family_id id, const char *labels, uint64_t value)
{
    g_string_append_printf(builder->lines[id], "%s{%s%s%s} %" PRIu64 "\n", series_families[id].name,
                           builder->identity, *labels ? "," : "", labels, value);
    builder->count++;
}

static void add_process(struct builder *builder, const struct process *process)
{
    static const char *const names[] = {"container_id", "workload_pod_uid", "slurm_job_id", "rank"};
    g_autoptr(GString) labels = g_string_new(NULL);
    g_autoptr(GPtrArray) gaps = process_gaps(process);

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        series_append_label(labels, names[i], g_tree_lookup(process->labels, names[i]) ?: "");
    add(builder, FAMILY_PROCESS_INFO, labels->str, 1);
    add(builder, FAMILY_PROCESS_RUNNING, "", process->state == PROCESS_RUNNING);
    add(builder, FAMILY_COVERAGE_COMPLETE, "", !gaps->len);
    /* Until the first look it is unknown, which is not 0. */
    if (process->resident_bytes)
        add(builder, FAMILY_RESIDENT_BYTES, "", process->resident_bytes);
}

static void add_handle_kind(struct builder *builder, const struct process *process, struct handle_kind kind)
{
    struct handle_totals totals = handles_totals(&process->handles, kind);

    if (!totals.created)
        return;
    g_autofree char *labels =
        g_strdup_printf("api=\"%s\",handle_type=\"%s\",created_by=\"%s\"", api_get(kind.api)->name,
                        handle_type_of(kind)->name, kind.by_runtime ? "runtime" : "program");
    add(builder, FAMILY_HANDLES_LIVE, labels, totals.live);
    add(builder, FAMILY_HANDLES_LIVE_BYTES, labels, totals.live_bytes);
    add(builder, FAMILY_HANDLE_CREATIONS, labels, totals.created);
}

static void add_handles(struct builder *builder, const struct process *process)
{
    for (int by_runtime = false; by_runtime <= true; by_runtime++)
        for (enum api_id api = 0; api < GPU_API_COUNT; api++)
            for (size_t type = 1; type < api_get(api)->type_count; type++)
                add_handle_kind(builder, process, (struct handle_kind){api, (uint8_t)type, by_runtime});
}

static void add_threads(struct builder *builder, const struct dossier *dossier)
{
    const struct threads *threads = &dossier->process->threads;
    uint64_t alive = dossier->process->image ? g_hash_table_size(threads->running) : 0;
    uint64_t stuck = hangs_count_stuck(dossier);

    add(builder, FAMILY_THREADS, "state=\"running\"", alive - MIN(stuck, alive));
    add(builder, FAMILY_THREADS, "state=\"stuck\"", MIN(stuck, alive));
    add(builder, FAMILY_THREADS, "state=\"unjoined\"", threads->totals.unjoined);
    add(builder, FAMILY_THREAD_CREATIONS, "", threads->totals.created);
    add(builder, FAMILY_THREAD_JOINS, "", threads->totals.joined);
}

/* Sums go by the labels' text: two modules may share a name, and a page must not repeat a series. */
static void add_to_sum(GHashTable *sums, const GString *labels, uint64_t amount)
{
    size_t sum = GPOINTER_TO_SIZE(g_hash_table_lookup(sums, labels->str)) + amount;

    g_hash_table_insert(sums, g_strdup(labels->str), GSIZE_TO_POINTER(sum));
}

static void add_sums(struct builder *builder, enum family_id id, GHashTable *sums)
{
    GHashTableIter cursor;
    void *labels;
    void *sum;

    for (g_hash_table_iter_init(&cursor, sums); g_hash_table_iter_next(&cursor, &labels, &sum);)
        add(builder, id, labels, GPOINTER_TO_SIZE(sum));
}

static const char *protection_errno(const struct finding *finding)
{
    for (guint i = 0; finding->kind == FINDING_PROTECTION_ERROR && i < finding->fields->len; i++) {
        const struct finding_field *field = &g_array_index(finding->fields, struct finding_field, i);
        if (!strcmp(field->name, "errno"))
            return field->text;
    }
    return NULL;
}

static void add_findings(struct builder *builder, const struct dossier *dossier,
                         const struct findings *standing)
{
    g_autoptr(GHashTable) active = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) refusals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) labels = g_string_new(NULL);
    const GPtrArray *const lists[] = {dossier->findings.all, standing->all};
    const struct finding *finding;

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        FOR_EACH_ITEM(finding, lists[i]) {
            g_string_printf(labels, "kind=\"%s\",severity=\"%s\"", finding_kind_name(finding->kind),
                            severity_name(finding->severity));
            series_append_label(labels, "module", finding->module ? finding->module->name : "[unknown]");
            add_to_sum(active, labels, 1);
            if (!protection_errno(finding))
                continue;
            series_append_label(g_string_truncate(labels, 0), "errno", protection_errno(finding));
            add_to_sum(refusals, labels, finding->count);
        }
    }
    add_sums(builder, FAMILY_FINDINGS_ACTIVE, active);
    add_sums(builder, FAMILY_PROTECTION_ERRORS, refusals);
}

static struct series *pack(struct builder *builder)
{
    size_t size = 0;

    for (enum family_id id = 0; id < FAMILY_COUNT; id++)
        size += builder->lines[id]->len;
    struct series *series = g_malloc(sizeof(*series) + size);
    series->count = builder->count;
    series->starts[0] = 0;
    for (enum family_id id = 0; id < FAMILY_COUNT; id++) {
        g_autoptr(GString) lines = builder->lines[id];
        memcpy(series->text + series->starts[id], lines->str, lines->len);
        series->starts[id + 1] = series->starts[id] + lines->len;
    }
    return series;
}

struct series *series_of_process(const struct dossier *dossier, const struct findings *standing)
{
    g_autoptr(GString) identity = g_string_new(NULL);

    g_string_printf(identity, "pid=\"%d\"", dossier->process->pid);
    series_append_label(identity, "comm", process_name(dossier->process));
    struct builder builder = {.identity = identity->str};
    for (enum family_id id = 0; id < FAMILY_COUNT; id++)
        builder.lines[id] = g_string_new(NULL);
    add_process(&builder, dossier->process);
    add_handles(&builder, dossier->process);
    add_threads(&builder, dossier);
    add_findings(&builder, dossier, standing);
    return pack(&builder);
}
