#include "model/handles.h"

#include "bpf/records.h"
#include "model/containers.h"
#include "stack/query.h"

#define MAX_RETAIN_SITES 8
#define TREND_FROM_LIVE 2

struct handle_counts {
    uint32_t releases[GPU_API_COUNT][MAX_HANDLE_TYPES];
    struct handle_totals totals[GPU_API_COUNT][MAX_HANDLE_TYPES][2]; /* by `by_runtime` last */
};

static guint hash_handle(const void *key)
{
    const struct handle *handle = key;

    return (guint)hash_word(handle->generation << 16 | handle->api << 8 | handle->space, handle->value);
}

static gboolean handles_equal(const void *left, const void *right)
{
    const struct handle *a = left;
    const struct handle *b = right;

    return a->value == b->value && a->api == b->api && a->space == b->space && a->generation == b->generation;
}

static guint hash_site(const void *key)
{
    const struct handle_site *site = key;

    return (site->stack ? site->stack->hash : 0) + site->kind.type;
}

static gboolean sites_equal(const void *left, const void *right)
{
    const struct handle_site *a = left;
    const struct handle_site *b = right;

    return a->stack == b->stack && a->kind.api == b->kind.api && a->kind.type == b->kind.type &&
           a->kind.by_runtime == b->kind.by_runtime;
}

static void free_site(void *site)
{
    g_free(((struct handle_site *)site)->trend);
    g_free(site);
}

void handles_init(struct handles *handles, size_t max_live, size_t max_history)
{
    handles->table = g_hash_table_new(hash_handle, handles_equal);
    handles->sites = g_hash_table_new_full(hash_site, sites_equal, free_site, NULL);
    TAILQ_INIT(&handles->history);
    handles->history_length = handles->live_count = handles->device_bytes = 0;
    handles->max_live = max_live;
    handles->max_history = max_history;
}

static void drop_retains(struct handle *handle)
{
    for (struct retain *next; handle->retains; handle->retains = next) {
        next = handle->retains->next;
        g_free(handle->retains);
    }
}

static void free_handle(struct handle *handle)
{
    drop_retains(handle);
    g_free(handle->released);
    g_free(handle);
}

void handles_clear(struct handles *handles)
{
    struct handle *handle;

    if (!handles->table)
        return;
    /* Forgotten parents are reached only through their children, and first, while all are there. */
    FOR_EACH_VALUE(handle, handles->table) {
        for (struct handle *up = handle->parent, *next; up && up->forgotten && !--up->children; up = next) {
            next = up->parent;
            free_handle(up);
        }
    }
    FOR_EACH_VALUE(handle, handles->table)
        free_handle(handle);
    g_clear_pointer(&handles->table, g_hash_table_destroy);
    g_clear_pointer(&handles->sites, g_hash_table_destroy);
}

static struct handle key_for(const struct handles *handles, enum api_id api, uint8_t type, uint64_t value)
{
    return (struct handle){
        .value = value,
        .api = api,
        .space = MIN(api_get(api)->types[type].freed_as ?: type, type),
        .generation = handles->generations[api],
    };
}

struct handle *handles_find(const struct handles *handles, enum api_id api, uint8_t type, uint64_t value)
{
    struct handle key = key_for(handles, api, type, value);

    return g_hash_table_lookup(handles->table, &key);
}

static struct handle_totals *totals_of(struct handles *handles, struct handle_kind kind)
{
    if (!handles->counts)
        handles->counts = g_new0(struct handle_counts, 1);
    return &handles->counts->totals[kind.api][kind.type][kind.by_runtime];
}

struct handle_totals handles_totals(const struct handles *handles, struct handle_kind kind)
{
    return handles->counts ? handles->counts->totals[kind.api][kind.type][kind.by_runtime]
                           : (struct handle_totals){0};
}

void handles_destroy(struct handles *handles)
{
    handles_clear(handles);
    g_clear_pointer(&handles->counts, g_free);
}

/* `change` is 1 or -1. A `time` of 0 leaves the trend's clock where it is. */
static void count_live(struct handles *handles, const struct handle *handle, int change, uint64_t time)
{
    struct handle_site *site = handle->site;
    struct handle_totals *both[] = {&site->totals, totals_of(handles, site->kind)};

    for (size_t i = 0; i < G_N_ELEMENTS(both); i++) {
        both[i]->live += (uint64_t)change;
        both[i]->live_bytes += (uint64_t)change * handle->bytes;
    }
    handles->live_count += (size_t)change;
    if (!site->kind.by_runtime && handle_type_of(site->kind)->flags & TYPE_DEVICE_MEMORY)
        handles->device_bytes += (uint64_t)change * handle->bytes;
    handles->peak_device_bytes = MAX(handles->peak_device_bytes, handles->device_bytes);
    if (site->totals.live > site->peak) {
        site->peak = site->totals.live;
        site->time_of_peak = time;
    }
    if (site->totals.live > site->height + site->height / 4) {
        site->height = site->totals.live;
        site->created_at_height = site->totals.created;
    }
    if (!site->trend && site->totals.live >= TREND_FROM_LIVE)
        site->trend = g_new0(struct trend, 1);
    if (site->trend)
        trend_set(site->trend, time, site->totals.live);
}

static bool is_in_history(const struct handle *handle)
{
    return handle->released && !handle->children && !handle->forgotten;
}

static void leave_history(struct handles *handles, struct handle *handle)
{
    if (!is_in_history(handle))
        return;
    TAILQ_REMOVE(&handles->history, handle->released, by_age);
    handles->history_length--;
}

/* A handle with neither references nor children is gone, and lets go of its parent. */
static void settle(struct handles *handles, struct handle *handle)
{
    while (handle && !handle->references && !handle->children) {
        struct handle *parent = g_steal_pointer(&handle->parent);
        if (handle->forgotten) {
            free_handle(handle);
        } else {
            TAILQ_INSERT_TAIL(&handles->history, handle->released, by_age);
            handles->history_length++;
        }
        if (parent)
            parent->children--;
        handle = parent;
    }
}

void handles_forget(struct handles *handles, struct handle *handle)
{
    if (!handle)
        return;
    leave_history(handles, handle);
    g_hash_table_remove(handles->table, handle);
    if (handle->references)
        count_live(handles, handle, -1, 0);
    handle->references = 0;
    handle->forgotten = true;
    settle(handles, handle);
}

static struct handle_site *site_for(struct handles *handles, struct handle_kind kind,
                                    const struct stack *stack)
{
    struct handle_site wanted = {.kind = kind, .stack = stack};
    struct handle_site *site = g_hash_table_lookup(handles->sites, &wanted);

    if (!site)
        g_hash_table_add(handles->sites, site = g_memdup2(&wanted, sizeof(wanted)));
    return site;
}

struct handle *handles_create(struct handles *handles, struct handle_kind kind, uint64_t value,
                              uint64_t bytes, struct handle *parent, struct deed deed)
{
    struct handle created = key_for(handles, kind.api, kind.type, value);
    struct handle *former = g_hash_table_lookup(handles->table, &created);

    /* Linked first, since forgetting the former handle could free it. */
    if (parent && parent != former && !is_in_history(parent) &&
        handle_type_of(kind)->flags & TYPE_PINS_PARENT)
        created.parent = parent;
    created.driver = parent ? parent->driver : NULL;
    /* A live handle that is handed out again either ended unseen, or has one reference more. */
    created.count_is_unsure = former && former->references && !former->site->kind.by_runtime;
    totals_of(handles, kind)->created++;
    if (handles->live_count >= handles->max_live) {
        handles_forget(handles, former);
        return NULL;
    }
    if (created.parent)
        created.parent->children++;
    handles_forget(handles, former);

    created.references = 1;
    created.releases_before = handles->counts->releases[kind.api][kind.type];
    created.tid = deed.tid;
    created.time = deed.time;
    created.bytes = bytes;
    created.site = site_for(handles, kind, deed.stack);
    created.site->totals.created++;
    struct handle *handle = g_memdup2(&created, sizeof(created));
    g_hash_table_add(handles->table, handle);
    count_live(handles, handle, 1, deed.time);
    return handle;
}

static void note_retain(struct handle *handle, struct deed deed)
{
    struct retain *retain = handle->retains;

    for (size_t seen = 1; retain && retain->deed.stack != deed.stack && seen < MAX_RETAIN_SITES; seen++)
        retain = retain->next;
    if (!retain) {
        retain = g_new(struct retain, 1);
        *retain = (struct retain){.next = handle->retains, .deed = deed};
        handle->retains = retain;
    }
    retain->unmatched++;
}

void handles_retain(struct handles *handles, struct handle *handle, struct deed deed)
{
    if (!handle->references) {
        leave_history(handles, handle);
        g_clear_pointer(&handle->released, g_free);
        count_live(handles, handle, 1, deed.time);
    }
    handle->references++;
    note_retain(handle, deed);
}

/* A release most likely answers the newest of the references that were taken nearest to it in the
 * call tree. A retain that is no nearer than the creation stays on as the suspect, with no count. */
static void pair_release(struct handle *handle, const struct stack *release)
{
    ssize_t of_creation =
        handle->creation_matched ? -1 : (ssize_t)stack_common_depth(handle->site->stack, release);
    struct retain **nearest = NULL;
    ssize_t best = -1;

    for (struct retain **link = &handle->retains; *link; link = &(*link)->next) {
        ssize_t common = (ssize_t)stack_common_depth((*link)->deed.stack, release);
        if ((*link)->unmatched && common > best) {
            best = common;
            nearest = link;
        }
    }
    if (!nearest || best < of_creation) {
        handle->creation_matched = true;
    } else if (!--(*nearest)->unmatched && best > of_creation) {
        struct retain *matched = *nearest;
        *nearest = matched->next;
        g_free(matched);
    }
}

void handles_release(struct handles *handles, struct handle *handle, struct deed deed)
{
    if (!handle->references)
        return;
    handles->counts->releases[handle->api][handle->site->kind.type] += !handle->site->kind.by_runtime;
    if (handle->references > 1) {
        handle->references--;
        pair_release(handle, deed.stack);
        return;
    }
    if (handle->count_is_unsure) {
        handles_forget(handles, handle);
        return;
    }
    handle->references = 0;
    handle->creation_matched = true;
    drop_retains(handle);
    count_live(handles, handle, -1, deed.time);
    handle->released = g_new(struct released, 1);
    *handle->released = (struct released){.handle = handle, .deed = deed};
    settle(handles, handle);
    while (handles->history_length > handles->max_history)
        handles_forget(handles, TAILQ_FIRST(&handles->history)->handle);
}

void handles_forget_if(struct handles *handles, handle_filter *wanted, const void *context)
{
    g_autoptr(GPtrArray) doomed = g_ptr_array_new();
    struct handle *handle;

    /* Forgetting one frees no other that is still in the table. */
    FOR_EACH_VALUE(handle, handles->table)
        if (wanted(handle, context))
            g_ptr_array_add(doomed, handle);
    FOR_EACH_ITEM(handle, doomed)
        handles_forget(handles, handle);
}

static bool ends_with_runtime(const struct handle *handle, const void *api)
{
    return handle->api == *(const enum api_id *)api && (!handle->references || handle->site->kind.by_runtime);
}

void handles_orphan(struct handles *handles, enum api_id api)
{
    struct handle *handle;

    handles_forget_if(handles, ends_with_runtime, &api);
    FOR_EACH_VALUE(handle, handles->table)
        handle->outlived_runtime |= handle->api == api;
}

void handles_next_generation(struct handles *handles, enum api_id api)
{
    handles_forget_if(handles, ends_with_runtime, &api);
    handles->generations[api]++;
}

const struct retain *handle_unmatched_retain(const struct handle *handle)
{
    const struct retain *most = handle->retains;

    for (const struct retain *retain = most; retain; retain = retain->next)
        if (retain->unmatched > most->unmatched)
            most = retain;
    return most;
}
