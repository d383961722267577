#include "export/roster.h"

#include "bpf/records.h"
#include "export/documents.h"
#include "export/owner.h"
#include "export/report_dir.h"
#include "model/containers.h"

/* A judgement walks every live handle, so a process with many is judged less often. */
#define JUDGE_CHANGED_NS (2 * NS_PER_SECOND)
#define JUDGE_UNCHANGED_NS (30 * NS_PER_SECOND)
#define REST_PER_HANDLE_NS 10000
#define GROWTH_SETTLES_NS (60 * NS_PER_SECOND)
#define TEND_NS (10 * NS_PER_MS)

static struct member *find_member(const struct roster *roster, pid_t pid)
{
    return g_hash_table_lookup(roster->members, GINT_TO_POINTER(pid));
}

static void free_member(void *data)
{
    g_autofree struct member *member = data;

    findings_clear(&member->standing);
    ledger_clear(&member->ledger);
}

enum interest member_interest(const struct member *member)
{
    const struct process *process = member->dossier->process;

    if (member->is_faulty)
        return INTEREST_FAULTY;
    return process->handles.counts ? INTEREST_USES_GPU : INTEREST_NONE;
}

static void enter(struct roster *roster, struct member *member, const struct finding *finding)
{
    if (!ledger_enter(&member->ledger, finding))
        return;
    roster->findings_total[finding->kind][finding->severity]++;
    spool_add(roster->log, (struct parcel){.text = document_of_finding(member->dossier, finding)});
    if (finding->severity != SEVERITY_NOTE)
        member->is_faulty = member->is_unsaved = true;
}

/* Judged so often, every warm-up would be caught growing. Growth that the checks do not announce must
 * therefore last, since a count cannot be taken back. */
static bool is_settled(struct member *member, const struct finding *finding)
{
    return !finding->is_growth || ledger_stood_for(&member->ledger, finding, member->judged_before,
                                                   member->judged_at) >= GROWTH_SETTLES_NS;
}

/* A note waits for the end: until then it may vanish, or become a warning. */
static void enter_all(struct roster *roster, struct member *member, bool is_final)
{
    const GPtrArray *const lists[] = {member->dossier->findings.all, member->standing.all};
    const struct finding *finding;

    ledger_begin_round(&member->ledger);
    for (enum severity severity = 0; severity < (is_final ? SEVERITY_COUNT : SEVERITY_NOTE); severity++)
        for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
            FOR_EACH_ITEM(finding, lists[i])
                if (finding->severity == severity && (is_final || is_settled(member, finding)))
                    enter(roster, member, finding);
    member->incidents_entered = lists[0]->len;
}

void roster_enter_incidents(struct roster *roster, struct member *member)
{
    if (member->incidents_entered != member->dossier->findings.all->len)
        enter_all(roster, member, false);
}

static void save(struct roster *roster, struct member *member, GBytes *process_json)
{
    const struct dossier *dossier = member->dossier;
    g_autoptr(GPtrArray) processes = g_ptr_array_new();

    g_ptr_array_add(processes, process_json);
    struct parcel parcel = {g_string_free_to_bytes(document_of_host(dossier->host->name, processes, 0)),
                            .owner = member->owner};
    report_dir_name(&parcel, dossier->process->start_time + (uint64_t)dossier->host->wall_clock_offset,
                    dossier->process->pid);
    spool_add(roster->files, parcel);
    member->is_unsaved = false;
}

static void forget_standing(struct member *member)
{
    findings_clear(&member->standing);
    findings_init(&member->standing);
}

/* Differs when a new judgement is likely to. */
static uint64_t state_of(const struct dossier *dossier)
{
    const struct process *process = dossier->process;
    uint64_t state = hash_word(process->handles.live_count, dossier->findings.all->len);

    state = hash_word(state, process->threads.totals.created);
    return hash_word(hash_word(state, process->threads.totals.unjoined), process->resident_bytes);
}

static bool is_due(const struct member *member, uint64_t now)
{
    bool has_changed =
        member->has_news || member->is_unsaved || member->judged_state != state_of(member->dossier);

    return now >= member->judged_at + (has_changed ? JUDGE_CHANGED_NS : JUDGE_UNCHANGED_NS) +
                      member->dossier->process->handles.live_count * REST_PER_HANDLE_NS;
}

static void judge(struct roster *roster, struct member *member, uint64_t now, bool is_final)
{
    forget_standing(member);
    dossier_judge(member->dossier, &member->standing);
    member->judged_before = member->judged_at;
    member->judged_at = now;
    member->judged_state = state_of(member->dossier);
    member->has_news = false;
    enter_all(roster, member, is_final);
    if (roster->files)
        owner_read(member->dossier->process, &member->owner);
    /* A process that hangs may never end, and its user needs the report now. */
    if (roster->files && (member->is_unsaved || (is_final && member->is_faulty))) {
        g_autoptr(GBytes) json = document_of_process(member->dossier);
        save(roster, member, json);
    }
    member->is_unsaved = false;
}

static void admit(struct roster *roster, const struct process *process)
{
    const struct member *parent =
        process->origin >= PROCESS_FORKED ? find_member(roster, process->ppid) : NULL;
    struct member *member = g_new(struct member, 1);

    *member = (struct member){
        .dossier = analysis_running(roster->analysis, process->pid),
        .serial = ++roster->serials,
        .owner = parent ? parent->owner : geteuid(),
        .judged_at = process->start_time,
    };
    findings_init(&member->standing);
    archive_drop_series(&roster->archive, process->pid);
    g_hash_table_insert(roster->members, GINT_TO_POINTER(process->pid), member);
}

static void on_applied(void *context, const struct dossier *dossier, const struct event *event)
{
    struct roster *roster = context;

    if (event->type != EVENT_START && event->type != EVENT_EXEC)
        return;
    if (event->type == EVENT_START)
        admit(roster, dossier->process);
    struct member *member = find_member(roster, event->pid);
    if (event->type == EVENT_EXEC) {
        /* What stood has become final, and the new program may run as someone else. */
        forget_standing(member);
        member->owner = event->exec_user == NO_SINGLE_USER ? geteuid() : event->exec_user;
    } else if (roster->files) {
        owner_read(dossier->process, &member->owner);
    }
}

static void on_finding(void *context, const struct dossier *dossier, const struct finding *finding)
{
    struct member *member = find_member(context, dossier->process->pid);

    member->has_news = true;
    ledger_begin_round(&member->ledger);
    if (finding->severity != SEVERITY_NOTE)
        enter(context, member, finding);
}

static void on_ended(void *context, const struct dossier *dossier)
{
    struct roster *roster = context;
    pid_t pid = dossier->process->pid;
    struct member *member = find_member(roster, pid);
    GBytes *json = document_of_process(member->dossier);

    forget_standing(member);
    enter_all(roster, member, true);
    roster->lost_by_ended += dossier->process->coverage.lost_events;
    if (roster->files && member->is_faulty)
        save(roster, member, json);
    archive_keep_report(&roster->archive, member_interest(member),
                        (struct kept_report){member->serial, json});
    archive_keep_series(&roster->archive,
                        (struct lingering){.pid = pid,
                                           .interest = member_interest(member),
                                           .until = roster->analysis->now + roster->settings.linger_ns,
                                           .series = series_of_process(dossier, &member->standing)});
    g_hash_table_remove(roster->members, GINT_TO_POINTER(pid));
}

struct roster *roster_new(struct analysis *analysis, struct roster_settings settings, struct spool *log,
                          struct spool *files)
{
    struct roster *roster = g_new(struct roster, 1);

    *roster = (struct roster){analysis, log, files, settings,
                              .members = g_hash_table_new_full(NULL, NULL, NULL, free_member)};
    archive_init(&roster->archive, settings.max_series);
    analysis_listen(
        analysis, (struct listener){roster, .applied = on_applied, .finding = on_finding, .ended = on_ended});
    return roster;
}

void roster_free(struct roster *roster)
{
    if (!roster)
        return;
    g_hash_table_destroy(roster->members);
    archive_clear(&roster->archive);
    g_free(roster);
}

static void drop_ended_dossiers(struct analysis *analysis)
{
    for (guint i = analysis->dossiers->len; i-- > 0;) {
        struct dossier *dossier = analysis->dossiers->pdata[i];
        if (dossier->process->state != PROCESS_RUNNING)
            analysis_drop(analysis, dossier);
    }
}

static int by_judgement(const void *a, const void *b)
{
    return COMPARE((*(struct member *const *)a)->judged_at, (*(struct member *const *)b)->judged_at);
}

void roster_tend(struct roster *roster, uint64_t now)
{
    g_autoptr(GPtrArray) due = g_ptr_array_new();
    struct member *member;

    if (roster->analysis->dossiers->len > g_hash_table_size(roster->members))
        drop_ended_dossiers(roster->analysis);
    archive_expire(&roster->archive, now);
    FOR_EACH_VALUE(member, roster->members) {
        roster_enter_incidents(roster, member);
        if (is_due(member, now))
            g_ptr_array_add(due, member);
    }
    g_ptr_array_sort(due, by_judgement);
    uint64_t deadline = monotonic_ns() + TEND_NS;
    FOR_EACH_ITEM(member, due) {
        judge(roster, member, now, false);
        if (monotonic_ns() >= deadline)
            break;
    }
}

void roster_finish(struct roster *roster)
{
    struct member *member;

    FOR_EACH_VALUE(member, roster->members)
        judge(roster, member, roster->analysis->now, true);
}
