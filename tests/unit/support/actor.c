#include "support/actor.h"

#include <inttypes.h>
#include <string.h>

#include "api/spec.h"
#include "model/containers.h"

#define MODULE_BYTES 0x100000ULL
#define FRAME_BYTES 64

static const struct {
    const char *path;
    unsigned roles;
    enum api_id api;
} cast[ACTOR_MODULES] = {
    [THE_PROGRAM] = {"/opt/app", ROLE_PROGRAM, API_COUNT},
    [THE_LIBC] = {"/lib/libc.so.6", ROLE_LIBC | ROLE_PLUMBING, API_LIBC},
    [THE_LOADER] = {"/lib/libOpenCL.so.1", 1 << API_OPENCL, API_OPENCL},
    [THE_DRIVER] = {"/lib/libdriver.so", ROLE_OPENCL_DRIVER, API_COUNT},
    [THE_WRAPPER] = {"/opt/libwrapper.so", 1 << API_OPENCL, API_OPENCL},
    [THE_HSA] = {"/lib/libhsa-runtime64.so.1", 1 << API_HSA, API_HSA},
    [THE_HIP] = {"/lib/libamdhip64.so.5", 1 << API_HIP, API_HIP},
};

static void count_announcement(void *actor, UNUSED const struct dossier *dossier,
                               UNUSED const struct finding *finding)
{
    ((struct actor *)actor)->announced++;
}

struct actor *actor_new(struct model_limits limits)
{
    struct check_settings settings = {.lock_hang_ns = 10 * NS_PER_SECOND,
                                      .call_hang_ns = 300 * NS_PER_SECOND};
    struct actor *actor = g_new0(struct actor, 1);

    actor->catalog = catalog_new(SIZE_MAX);
    actor->analysis = analysis_new(actor->catalog, limits, settings);
    actor->findings = g_ptr_array_new();
    actor->pid = actor->tid = ACTOR_PID;
    actor->time = 1000 * NS_PER_SECOND;
    findings_init(&actor->standing);
    analysis_listen(actor->analysis, (struct listener){.context = actor, .finding = count_announcement});
    for (size_t i = 0; i < ACTOR_MODULES; i++) {
        struct module module = {
            .roles = cast[i].roles, .key = i + 1, .end = MODULE_BYTES, .path = cast[i].path};
        actor->modules[i] = catalog_add_module(actor->catalog, &module);
    }
    return actor;
}

void actor_free(struct actor *actor)
{
    g_ptr_array_unref(actor->findings);
    findings_clear(&actor->standing);
    analysis_free(actor->analysis);
    catalog_free(actor->catalog);
    g_free(actor);
}

void actor_feed(struct actor *actor, struct event event)
{
    event.pid = actor->pid;
    event.tid = event.tid ?: actor->tid;
    event.time = actor->time += 1000;
    analysis_feed(actor->analysis, &event);
}

void actor_load(struct actor *actor, enum actor_module module)
{
    FEED(actor, EVENT_LOAD, .load = {actor->modules[module], (module + 1) * MODULE_BYTES});
}

void actor_probe(struct actor *actor, enum actor_module module)
{
    if (cast[module].api != API_COUNT)
        FEED(actor, EVENT_PROBES,
             .probes = {
                 .module_key = actor->modules[module]->key, .library = module, .api = cast[module].api});
}

void actor_start(struct actor *actor, enum process_origin origin)
{
    FEED(actor, EVENT_START, .start = {origin, 1});
    for (enum actor_module module = 0; module < ACTOR_MODULES; module++) {
        if (module == THE_WRAPPER)
            continue;
        actor_probe(actor, module);
        actor_load(actor, module);
    }
}

int actor_set_up_unstarted(void **state)
{
    *state = actor_new((struct model_limits){.handles = 100000, .released = 1000});
    return 0;
}

int actor_set_up(void **state)
{
    actor_set_up_unstarted(state);
    actor_start(*state, PROCESS_LAUNCHED);
    return 0;
}

int actor_tear_down(void **state)
{
    actor_free(*state);
    return 0;
}

void actor_fork(struct actor *actor, pid_t child, enum process_origin origin)
{
    pid_t parent = actor->pid;

    actor->pid = child;
    FEED(actor, EVENT_START, .stack = actor_stack(actor, (struct act){.function = "exit"}),
         .start = {origin, parent});
    actor->tid = child;
}

void actor_wait(struct actor *actor, uint64_t ms)
{
    actor->time += ms * NS_PER_MS;
    FEED(actor, EVENT_TICK);
}

static uint16_t id_of(const char *function)
{
    for (enum api_id api = 0; api < API_COUNT; api++) {
        const struct call *row = api_find_call(api_get(api), function);
        if (row)
            return (uint16_t)call_id(api_get(api), row);
    }
    g_error("no table has a row for %s", function);
}

static enum actor_module library_of(struct act act)
{
    enum actor_module module = act.library;

    while (module + 1 < ACTOR_MODULES && cast[module].api != api_of_call(id_of(act.function)))
        module++;
    return module;
}

const struct stack *actor_stack(struct actor *actor, struct act act)
{
    const struct place *frames[4];
    struct catalog *catalog = actor->catalog;
    size_t depth = 0;

    frames[depth++] =
        catalog_place(catalog, actor->modules[library_of(act)], id_of(act.function), PLACE_EXACT);
    if (act.caller != THE_PROGRAM)
        frames[depth++] = catalog_place(catalog, actor->modules[act.caller], 1, PLACE_RETURN);
    frames[depth++] = catalog_place(catalog, actor->modules[THE_PROGRAM], act.line + 1, PLACE_RETURN);
    frames[depth++] = catalog_place(catalog, actor->modules[THE_LIBC], 1, PLACE_RETURN);
    return catalog_stack(catalog, frames, depth, false);
}

static uint64_t sp_of(struct act act)
{
    return ACTOR_SP - (act.caller == THE_PROGRAM ? 0 : FRAME_BYTES);
}

void actor_enter(struct actor *actor, struct act act)
{
    uint16_t id = id_of(act.function);
    const struct call *row = call_by_id(id);
    struct used_handle used[2];
    struct call_event call = {
        .call = id,
        .library = library_of(act),
        .awaits_return = call_needs_return(row),
        .detached = act.is_detached,
        .has_attributes = act.has_attributes || act.is_detached,
        .sp = sp_of(act),
        .handle = row->handle.kind == OPERAND_ARG ? act.handle : 0,
        .parent = act.parent,
        .bytes = act.bytes,
        .used = used,
    };

    if (act.parent)
        used[call.used_count++] = (struct used_handle){act.parent, row->parent.type};
    if (act.uses)
        used[call.used_count++] = (struct used_handle){act.uses, row->uses[0].type};
    FEED(actor, EVENT_CALL, .stack = act.has_no_stack ? NULL : actor_stack(actor, act), .call = call);
}

void actor_return(struct actor *actor, struct act act)
{
    uint16_t id = id_of(act.function);
    size_t count = !act.fails && act.handle && call_by_id(id)->handle.kind != OPERAND_ARG;

    FEED(actor, EVENT_RETURN,
         .returned = {.call = id,
                      .library = library_of(act),
                      .succeeded = !act.fails,
                      .sp = sp_of(act),
                      .handles = &act.handle,
                      .handle_count = count,
                      .certain_count = count});
}

void actor_call(struct actor *actor, struct act act)
{
    actor_enter(actor, act);
    if (call_needs_return(call_by_id(id_of(act.function))))
        actor_return(actor, act);
}

static struct dossier *dossier_of(const struct actor *actor)
{
    struct dossier *latest = NULL;
    struct dossier *dossier;

    FOR_EACH_ITEM(dossier, actor->analysis->dossiers)
        if (dossier->process->pid == actor->pid)
            latest = dossier;
    if (!latest)
        g_error("process %d has not started", actor->pid);
    return latest;
}

struct process *actor_process(const struct actor *actor)
{
    return dossier_of(actor)->process;
}

struct handle_totals actor_totals(const struct actor *actor, const char *creator, bool by_runtime)
{
    uint16_t id = id_of(creator);

    return handles_totals(&actor_process(actor)->handles,
                          (struct handle_kind){api_of_call(id), call_by_id(id)->type, by_runtime});
}

const GPtrArray *actor_findings(struct actor *actor)
{
    findings_clear(&actor->standing);
    findings_init(&actor->standing);
    dossier_judge(dossier_of(actor), &actor->standing);
    g_ptr_array_set_size(actor->findings, 0);
    g_ptr_array_extend(actor->findings, dossier_of(actor)->findings.all, NULL, NULL);
    g_ptr_array_extend(actor->findings, actor->standing.all, NULL, NULL);
    return actor->findings;
}

char *actor_summary(struct actor *actor)
{
    const GPtrArray *findings = actor_findings(actor);
    GString *summary = g_string_new(NULL);
    const struct finding *finding;

    FOR_EACH_ITEM(finding, findings)
        g_string_append_printf(summary, "%s%s %s %" PRIu64, summary->len ? ", " : "",
                               severity_name(finding->severity), finding_kind_name(finding->kind),
                               finding->count);
    return g_string_free(summary, false);
}

bool actor_has_gap(const struct actor *actor, const char *words)
{
    g_autoptr(GPtrArray) gaps = process_gaps(actor_process(actor));
    const char *gap;

    FOR_EACH_ITEM(gap, gaps)
        if (strstr(gap, words))
            return true;
    return false;
}
