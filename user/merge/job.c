#include "merge/job.h"

#include <string.h>

#include "merge/roster.h"
#include "model/containers.h"
#include "output/report.h"

enum list { LIST_FINDINGS, LIST_SUPPRESSED, LIST_COUNT };

static const char *const list_names[LIST_COUNT] = {"findings", "suppressed"};

/* One fault, wherever it happened. */
struct distinct {
    json_object *id;
    enum list list;
    json_object *finding; /* the gravest and then the earliest example */
    json_object *holder;  /* the process of that example */
    struct roster seen_in;
    uint64_t last_process;
};

struct job {
    GHashTable *names; /* of ranks and hosts: from the text to its JSON string */
    GPtrArray *findings;
    GHashTable *findings_by_id[LIST_COUNT];
    size_t of_severity[LIST_COUNT][SEVERITY_COUNT];
    json_object *processes, *unread;
    json_object *first_failed;
    struct roster all, failed, incomplete;
    uint64_t inputs, descendants, omitted_processes, omitted_findings;
};

/* The process that is being added. */
struct member {
    json_object *process, *rank, *host;
};

static void free_distinct(void *data)
{
    struct distinct *distinct = data;

    json_object_put(distinct->id);
    json_object_put(distinct->finding);
    roster_clear(&distinct->seen_in);
    g_free(distinct);
}

struct job *job_new(void)
{
    struct job *job = g_new(struct job, 1);

    *job = (struct job){
        .names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, json_release),
        .findings = g_ptr_array_new_with_free_func(free_distinct),
        .processes = json_object_new_array(),
        .unread = json_object_new_array(),
    };
    for (enum list list = 0; list < LIST_COUNT; list++)
        job->findings_by_id[list] = g_hash_table_new(g_str_hash, g_str_equal);
    roster_init(&job->all);
    roster_init(&job->failed);
    roster_init(&job->incomplete);
    return job;
}

void job_free(struct job *job)
{
    roster_clear(&job->all);
    roster_clear(&job->failed);
    roster_clear(&job->incomplete);
    json_object_put(job->processes);
    json_object_put(job->unread);
    for (enum list list = 0; list < LIST_COUNT; list++)
        g_hash_table_destroy(job->findings_by_id[list]);
    g_ptr_array_unref(job->findings);
    g_hash_table_destroy(job->names);
    g_free(job);
}

static json_object *intern(struct job *job, const char *name)
{
    json_object *known = g_hash_table_lookup(job->names, name);

    if (!known)
        g_hash_table_insert(job->names, g_strdup(name), known = json_text(name));
    return known;
}

static const char *rank_of(json_object *process)
{
    return json_get_text(json_get(process, "labels"), "rank");
}

static enum severity severity_of(json_object *finding)
{
    const char *name = json_get_text(finding, "severity");

    return !strcmp(name, "error") ? SEVERITY_ERROR : !strcmp(name, "note") ? SEVERITY_NOTE : SEVERITY_WARNING;
}

/* The times are UTC in one fixed form, so they sort as text. None comes last. */
static int compare_times(const char *a, const char *b)
{
    return COMPARE(!*a, !*b) ?: strcmp(a, b);
}

int compare_findings(json_object *a, json_object *b)
{
    return COMPARE(severity_of(a), severity_of(b))
               ?: compare_times(json_get_text(a, "first"), json_get_text(b, "first"));
}

static int compare_processes(json_object *a, json_object *b)
{
    return compare_times(json_get_text(a, "failed_at"), json_get_text(b, "failed_at"))
               ?: compare_naturally(rank_of(a), rank_of(b))
               ?: compare_naturally(json_get_text(a, "host"), json_get_text(b, "host"))
               ?: COMPARE(json_get_number(a, "pid"), json_get_number(b, "pid"));
}

/* A wrapper script's own tools fail all the time, and that is no failure of the job. */
static bool is_worker(json_object *process, json_object *leader)
{
    return process == leader || json_count(json_get(process, "handles")) ||
           strcmp(rank_of(process), rank_of(leader)) != 0;
}

/* Says when it first had an error or ended badly, and returns whether it did. A hang is no failure: the
 * ranks that wait for the one at fault often began to wait before it failed. */
static bool mark_failure(json_object *process, json_object *leader)
{
    json_object *end = json_get(process, "end");
    bool ended_badly = json_get(end, "signal") || json_get_number(end, "exit_code");
    const char *time = ended_badly && is_worker(process, leader) ? json_get_text(process, "ended_at") : NULL;
    json_object *error = NULL;
    json_object *finding;

    FOR_EACH_JSON(finding, json_get(process, "findings")) {
        const char *first = json_get_text(finding, "first");
        if (severity_of(finding) == SEVERITY_ERROR && (!time || compare_times(first, time) <= 0)) {
            time = first;
            error = finding;
        }
    }
    json_object_object_del(process, "failed_at");
    json_object_object_del(process, "failed_with");
    if (time)
        json_set_text(process, "failed_at", time);
    if (error)
        json_set_text(process, "failed_with", json_get_text(error, "kind"));
    return time != NULL;
}

/* NULL if there is no room for it. A graver example of a known finding always has room. */
static struct distinct *find_distinct(struct job *job, enum list list, json_object *finding)
{
    const char *id =
        *json_get_text(finding, "id") ? json_get_text(finding, "id") : json_get_text(finding, "message");
    struct distinct *distinct = g_hash_table_lookup(job->findings_by_id[list], id);

    if (distinct || job->of_severity[list][severity_of(finding)]++ >= JOB_MAX_FINDINGS)
        return distinct;
    distinct = g_new0(struct distinct, 1);
    distinct->id = json_object_new_string(id);
    distinct->list = list;
    roster_init(&distinct->seen_in);
    g_ptr_array_add(job->findings, distinct);
    g_hash_table_insert(job->findings_by_id[list], (void *)json_as_text(distinct->id), distinct);
    return distinct;
}

/* Empties the process's list, and adds to `ids`. Returns whether it is the example of any finding. */
static bool take_findings(struct job *job, const struct member *member, enum list list, json_object *ids)
{
    json_object *findings = json_get(member->process, list_names[list]);
    json_object *finding;
    bool is_example = false;

    FOR_EACH_JSON(finding, findings) {
        struct distinct *distinct = find_distinct(job, list, finding);
        if (!distinct) {
            job->omitted_findings += list == LIST_FINDINGS;
            continue;
        }
        if (distinct->last_process != (uint64_t)job->all.processes) {
            distinct->last_process = (uint64_t)job->all.processes;
            roster_add(&distinct->seen_in, member->rank, member->host);
            if (list == LIST_FINDINGS)
                json_append(ids, json_object_get(distinct->id));
        }
        if (!distinct->finding || compare_findings(finding, distinct->finding) < 0) {
            json_object_put(distinct->finding);
            distinct->finding = json_object_get(finding);
            distinct->holder = member->process;
            is_example = true;
        }
    }
    if (findings)
        json_set(member->process, list_names[list], json_object_new_array_ext(1));
    return is_example;
}

static void add_process(struct job *job, const struct member *member, json_object *leader)
{
    json_object *process = member->process;
    bool has_failed = mark_failure(process, leader);
    bool is_incomplete = !json_get_flag(json_get(process, "coverage"), "complete");
    bool has_findings = json_count(json_get(process, "findings")) > 0;
    bool is_needed = process == leader || (is_incomplete && !job->incomplete.processes);

    roster_add(&job->all, member->rank, member->host);
    if (is_incomplete)
        roster_add(&job->incomplete, member->rank, member->host);
    if (has_failed)
        roster_add(&job->failed, member->rank, member->host);
    if (has_failed && (!job->first_failed || compare_processes(process, job->first_failed) < 0)) {
        job->first_failed = process;
        is_needed = true;
    }
    json_object *ids = json_set(process, "finding_ids", json_object_new_array_ext(1));
    for (enum list list = 0; list < LIST_COUNT; list++)
        is_needed |= take_findings(job, member, list, ids);
    if (is_needed ||
        ((has_failed || is_incomplete || has_findings) && job->descendants++ < JOB_MAX_DESCENDANTS))
        json_append(job->processes, json_object_get(process));
    else
        job->omitted_processes++;
}

const char *job_add(struct job *job, const char *path, json_object *report)
{
    json_object *processes = json_get(report, "processes");
    json_object *host = intern(job, json_get_text(report, "host"));
    g_autoptr(json_object) input = json_text(path);
    json_object *process;

    if (json_get(report, "job"))
        return "is a merged report already. Give the files that it was made from";
    job->inputs++;
    job->omitted_processes += (uint64_t)json_get_number(report, "omitted_processes");
    FOR_EACH_JSON(process, processes) {
        struct member member = {process, *rank_of(process) ? intern(job, rank_of(process)) : NULL, host};
        json_set(process, "host", json_object_get(host));
        json_set(process, "input", json_object_get(input));
        /* These hold module lists and stacks, which are much the same in every rank. */
        json_set(process, "modules", json_object_new_array_ext(1));
        if (json_get(json_get(process, "memory"), "sites"))
            json_set(json_get(process, "memory"), "sites", json_object_new_array_ext(1));
        json_object_object_del(process, "snapshot");
        add_process(job, &member, json_object_array_get_idx(processes, 0));
    }
    return NULL;
}

void job_add_unread(struct job *job, const char *path, const char *error)
{
    json_object *unread = json_append(job->unread, json_object_new_object());

    json_set_text(unread, "input", path);
    json_set_text(unread, "error", error);
}

static int by_failure(const void *a, const void *b)
{
    return compare_processes(*(json_object *const *)a, *(json_object *const *)b);
}

static int by_gravity(const void *a, const void *b)
{
    return compare_findings((*(struct distinct *const *)a)->finding, (*(struct distinct *const *)b)->finding);
}

static json_object *build_summary(const struct job *job)
{
    json_object *summary = json_object_new_object();

    json_set_number(summary, "inputs", (int64_t)job->inputs);
    json_set(summary, "unread", json_object_get(job->unread));
    json_set(summary, "all", roster_to_json(&job->all));
    json_set(summary, "failed", roster_to_json(&job->failed));
    json_set(summary, "incomplete", roster_to_json(&job->incomplete));
    json_set_number(summary, "omitted_findings", (int64_t)job->omitted_findings);
    return summary;
}

json_object *job_finish(struct job *job)
{
    const struct distinct *distinct;

    if (!json_count(job->processes))
        return NULL;
    g_ptr_array_sort(job->findings, by_gravity);
    FOR_EACH_ITEM(distinct, job->findings) {
        json_set(distinct->finding, "seen_in", roster_to_json(&distinct->seen_in));
        json_append(json_get(distinct->holder, list_names[distinct->list]),
                    json_object_get(distinct->finding));
    }
    json_object_array_sort(job->processes, by_failure);
    json_object *report = report_empty(json_get_text(json_object_array_get_idx(job->processes, 0), "host"));
    json_set(report, "processes", json_object_get(job->processes));
    if (job->omitted_processes)
        json_set_number(report, "omitted_processes", (int64_t)job->omitted_processes);
    json_set(report, "job", build_summary(job));
    return report;
}
