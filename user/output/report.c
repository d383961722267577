#include "output/report.h"

#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>

#include "base/words.h"
#include "model/containers.h"
#include "output/memory.h"
#include "stack/query.h"

#define ID_HEX_DIGITS 10

/* Thousands of findings share the same few frames, so those are built once. */
struct builder {
    const struct dossier *dossier;
    GHashTable *frames; /* from a place to an array of frames; may be NULL */
};

static json_object *frames_of_place(const struct place *place)
{
    const struct names *names = place_names(place);
    json_object *frames = json_object_new_array_ext(1);

    for (size_t i = 0; i < MAX(names->count, 1); i++) {
        json_object *frame = json_append(frames, json_object_new_object());
        const struct source_frame *source = names->count ? &names->frames[i] : NULL;
        if (source && source->function)
            json_set_text(frame, "function", source->function);
        json_set_text(frame, "module", place->module ? place->module->name : "[unknown]");
        json_set_number(frame, "offset", (int64_t)place->offset);
        if (source && source->file)
            json_set_text(frame, "file", source->file);
        if (source && source->file && source->line)
            json_set_number(frame, "line", source->line);
        if (i + 1 < names->count)
            json_set_flag(frame, "inlined", true);
    }
    return frames;
}

/* A return probe names its function whether or not that is still on the stack. */
static bool repeats_frame(const struct stack *stack, size_t i)
{
    return i && stack->frames[i]->kind == PLACE_ENTRY &&
           stack->frames[i]->module == stack->frames[i - 1]->module &&
           !g_strcmp0(place_function(stack->frames[i]), place_function(stack->frames[i - 1]));
}

static void add_frames(GHashTable *cache, json_object *object, const struct stack *stack)
{
    json_object *frames = json_set(object, "frames", json_object_new_array());
    json_object *frame;

    for (size_t i = 0; stack && i < stack->depth; i++) {
        if (repeats_frame(stack, i))
            continue;
        g_autoptr(json_object) known =
            cache ? json_object_get(g_hash_table_lookup(cache, stack->frames[i])) : NULL;
        if (!known) {
            known = frames_of_place(stack->frames[i]);
            if (cache)
                g_hash_table_insert(cache, (void *)stack->frames[i], json_object_get(known));
        }
        FOR_EACH_JSON(frame, known)
            json_append(frames, json_object_get(frame));
    }
    if (!stack || stack->cut)
        json_set_flag(object, "cut", true);
}

void report_add_frames(json_object *object, const struct stack *stack)
{
    add_frames(NULL, object, stack);
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (const unsigned char *c = (const unsigned char *)(text ?: ""); *c; c++)
        hash = (hash ^ *c) * 0x100000001b3ULL;
    return hash_word(hash, 0);
}

/* Only the blamed frames count: where a thread stands inside libc or a driver varies from run to run. */
static uint64_t hash_stack(const struct finding_stack *entry, bool is_sampled)
{
    const struct stack *stack = entry->stack;
    uint64_t hash = hash_text(0, entry->role);

    for (size_t i = is_sampled ? stack_gpu_entry(stack) : 0; stack && i < stack->depth; i++) {
        const struct place *place = stack->frames[i];
        if (!place->module || place->kind == PLACE_ENTRY || place->module->roles & ROLE_PLUMBING)
            continue;
        bool wanders = place->kind == PLACE_EXACT && place_function(place);
        hash = hash_word(hash_text(hash, place->module->name),
                         wanders ? hash_text(0, place_function(place)) : place->offset);
    }
    return hash;
}

/* The same for the same fault in another run or rank: of the kind, the fields that name the fault,
 * and the stacks in any order. */
static uint64_t identify(const struct finding *finding)
{
    bool is_sampled = finding->kind == FINDING_HANG || finding->kind == FINDING_DEADLOCK;
    uint64_t hash = hash_text(0, finding_kind_name(finding->kind));
    uint64_t stacks = 0;

    for (guint i = 0; i < finding->fields->len; i++) {
        const struct finding_field *field = &g_array_index(finding->fields, struct finding_field, i);
        if (field->identifies)
            hash = hash_text(hash, field->text);
    }
    for (guint i = 0; i < finding->stacks->len; i++) {
        const struct finding_stack *entry = &g_array_index(finding->stacks, struct finding_stack, i);
        if (!entry->is_context)
            stacks += hash_stack(entry, is_sampled);
    }
    return hash_word(hash, stacks) >> (64 - 4 * ID_HEX_DIGITS);
}

static void set_time(json_object *object, const char *name, const struct dossier *dossier, uint64_t time)
{
    uint64_t wall = time + (uint64_t)dossier->host->wall_clock_offset;
    time_t seconds = (time_t)(wall / NS_PER_SECOND);
    char text[48];
    struct tm utc;

    size_t length = gmtime_r(&seconds, &utc) ? strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &utc) : 0;
    snprintf(text + length, sizeof(text) - length, ".%03uZ", (unsigned)(wall / NS_PER_MS % 1000));
    json_set_text(object, name, text);
}

static json_object *text_array(const GPtrArray *texts)
{
    json_object *array = json_object_new_array_ext((int)texts->len + 1);
    const char *text;

    FOR_EACH_ITEM(text, texts)
        json_append(array, json_text(text));
    return array;
}

static json_object *build_finding(const struct builder *builder, const struct finding *finding)
{
    json_object *object = json_object_new_object();
    g_autofree char *id = g_strdup_printf("%0*" PRIx64, ID_HEX_DIGITS, identify(finding));

    json_set_text(object, "kind", finding_kind_name(finding->kind));
    json_set_text(object, "severity", severity_name(finding->severity));
    json_set_number(object, "count", (int64_t)finding->count);
    json_set_text(object, "module", finding->module ? finding->module->name : "[unknown]");
    json_set_text(object, "id", id);
    set_time(object, "first", builder->dossier, finding->first);
    set_time(object, "last", builder->dossier, finding->last);
    json_set_text(object, "message", finding->message ?: "");
    if (finding->details->len)
        json_set(object, "details", text_array(finding->details));
    if (finding->help)
        json_set_text(object, "help", finding->help);
    if (finding->is_incident && finding->count > 1)
        json_set_flag(object, "repeated", true);
    if (finding->is_growth)
        json_set_flag(object, "growth", true);
    for (guint i = 0; i < finding->fields->len; i++) {
        const struct finding_field *field = &g_array_index(finding->fields, struct finding_field, i);
        json_set(object, field->name,
                 field->text ? json_text(field->text) : json_object_new_int64(field->number));
    }
    json_object *stacks =
        json_set(object, "stacks", json_object_new_array_ext((int)finding->stacks->len + 1));
    for (guint i = 0; i < finding->stacks->len; i++) {
        const struct finding_stack *entry = &g_array_index(finding->stacks, struct finding_stack, i);
        json_object *stack = json_append(stacks, json_object_new_object());
        json_set_text(stack, "role", entry->role);
        json_set_text(stack, "title", entry->title);
        json_set_number(stack, "tid", entry->tid ?: builder->dossier->process->pid);
        add_frames(builder->frames, stack, entry->stack);
    }
    return object;
}

json_object *report_finding(const struct dossier *dossier, const struct finding *finding)
{
    return build_finding(&(struct builder){dossier, NULL}, finding);
}

static json_object *build_findings(struct dossier *dossier)
{
    g_autoptr(GHashTable) frames = g_hash_table_new_full(NULL, NULL, NULL, json_release);
    json_object *array = json_object_new_array();
    const struct finding *finding;
    struct findings standing;

    findings_init(&standing);
    dossier_judge(dossier, &standing);
    for (enum severity severity = 0; severity < SEVERITY_COUNT; severity++) {
        const GPtrArray *const lists[] = {dossier->findings.all, standing.all};
        for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
            FOR_EACH_ITEM(finding, lists[i])
                if (finding->severity == severity)
                    json_append(array, build_finding(&(struct builder){dossier, frames}, finding));
    }
    findings_clear(&standing);
    return array;
}

static json_object *build_modules(const struct process *process)
{
    json_object *array = json_object_new_array();
    const struct module *module;

    FOR_EACH_ITEM(module, process->modules) {
        json_object *object = json_append(array, json_object_new_object());
        json_set_text(object, "name", module->name);
        json_set_text(object, "path", module->path);
        json_set_text(object, "build_id", module->build_id);
    }
    return array;
}

static json_object *build_end(const struct process *process)
{
    if (process->state != PROCESS_EXITED)
        return NULL;
    json_object *end = json_object_new_object();
    if (WIFSIGNALED(process->end.status))
        json_set_text(end, "signal", words_for_signal(WTERMSIG(process->end.status)).text);
    else
        json_set_number(end, "exit_code", WEXITSTATUS(process->end.status));
    return end;
}

static json_object *build_coverage(const struct process *process)
{
    g_autoptr(GPtrArray) gaps = process_gaps(process);
    json_object *coverage = json_object_new_object();

    json_set_flag(coverage, "complete", !gaps->len);
    json_set_number(coverage, "lost_events", (int64_t)process->coverage.lost_events);
    json_set(coverage, "gaps", text_array(gaps));
    json_object *libraries = json_set(coverage, "libraries", json_object_new_array());
    for (guint i = 0; i < process->coverage.libraries->len; i++) {
        const struct covered_library *library =
            &g_array_index(process->coverage.libraries, struct covered_library, i);
        json_object *object = json_append(libraries, json_object_new_object());
        json_set_text(object, "api", api_get(library->api)->name);
        json_set_text(object, "path", library->module->path);
    }
    return coverage;
}

static json_object *build_threads(const struct process *process)
{
    json_object *threads = json_object_new_object();

    json_set_number(threads, "created", (int64_t)process->threads.totals.created);
    json_set_number(threads, "joined", (int64_t)process->threads.totals.joined);
    json_set_number(threads, "detached", (int64_t)process->threads.totals.detached);
    json_set_number(threads, "running", (int64_t)process_threads_running(process));
    return threads;
}

static void add_handle_totals(json_object *array, const struct process *process, struct handle_kind kind)
{
    struct handle_totals totals = handles_totals(&process->handles, kind);

    if (!totals.created)
        return;
    json_object *object = json_append(array, json_object_new_object());
    json_set_text(object, "api", api_get(kind.api)->name);
    json_set_text(object, "type", handle_type_of(kind)->name);
    json_set_text(object, "owner", kind.by_runtime ? "runtime" : "program");
    json_set_number(object, "created", (int64_t)totals.created);
    json_set_number(object, "live", (int64_t)totals.live);
    json_set_number(object, "live_bytes", (int64_t)totals.live_bytes);
}

static json_object *build_handles(const struct process *process)
{
    json_object *array = json_object_new_array();

    for (int by_runtime = false; by_runtime <= true; by_runtime++)
        for (enum api_id api = 0; api < GPU_API_COUNT; api++)
            for (size_t type = 1; type < api_get(api)->type_count; type++)
                add_handle_totals(array, process, (struct handle_kind){api, (uint8_t)type, by_runtime});
    return array;
}

static gboolean add_label(void *name, void *value, void *labels)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);

    json_object_object_add(labels, valid, json_text(value));
    return false;
}

json_object *report_process(struct dossier *dossier)
{
    const struct process *process = dossier->process;
    json_object *object = json_object_new_object();

    json_set_number(object, "pid", process->pid);
    json_set_number(object, "ppid", process->ppid);
    json_set_text(object, "name", process_name(process));
    json_set(object, "command", text_array(process->command));
    g_tree_foreach(process->labels, add_label, json_set(object, "labels", json_object_new_object()));
    json_set(object, "modules", build_modules(process));
    json_set(object, "end", build_end(process));
    if (process->state == PROCESS_EXITED)
        set_time(object, "ended_at", dossier, process->end_time);
    json_set(object, "coverage", build_coverage(process));
    json_set(object, "threads", build_threads(process));
    json_set(object, "handles", build_handles(process));
    memory_add_json(object, dossier);
    json_set(object, "findings", build_findings(dossier));
    return object;
}

json_object *report_empty(const char *host)
{
    json_object *report = json_object_new_object();

    json_set_number(report, "schema", REPORT_SCHEMA);
    json_set_text(report, "host", host);
    json_set(report, "processes", json_object_new_array());
    return report;
}

json_object *report_build(const struct analysis *analysis)
{
    json_object *report = report_empty(analysis->host.name);
    struct dossier *dossier;

    FOR_EACH_ITEM(dossier, analysis->dossiers)
        json_append(json_get(report, "processes"), report_process(dossier));
    if (analysis->omitted)
        json_set_number(report, "omitted_processes", (int64_t)analysis->omitted);
    return report;
}
