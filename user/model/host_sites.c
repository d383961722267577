#include "model/host_sites.h"

#include "bpf/records.h"
#include "stack/query.h"

#define TREND_FROM_BYTES (256 << 10)

static void free_site(void *site)
{
    g_free(((struct host_site *)site)->trend);
    g_free(site);
}

void host_sites_init(struct host_sites *sites)
{
    sites->by_key = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_site, NULL);
}

void host_sites_clear(struct host_sites *sites)
{
    g_clear_pointer(&sites->by_key, g_hash_table_destroy);
}

/* A burst's return probe adds an entry frame to what is otherwise the same stack. */
static uint64_t hash_frames(uint64_t key, const struct stack *stack, size_t first)
{
    for (size_t i = first; stack && i < stack->depth; i++)
        if (stack->frames[i]->kind != PLACE_ENTRY)
            key = hash_word(key, (uintptr_t)stack->frames[i]);
    return key;
}

/* One function faults at many instructions, and inside memset or malloc too. Its callers name it. */
static uint64_t key_of(const struct stack *stack, enum evidence evidence)
{
    const struct place *blamed = evidence == EVIDENCE_TOUCHED ? stack_blame(stack, 0) : NULL;
    uint64_t key = hash_word(0, evidence);
    size_t first = 0;

    if (evidence == EVIDENCE_MAPPED)
        return hash_frames(key, stack, 0);
    if (!blamed)
        return hash_word(key, (uintptr_t)stack);
    while (stack->frames[first++] != blamed) {
    }
    return hash_frames(hash_word(key, (uintptr_t)blamed->module), stack, first);
}

struct host_site *host_sites_get(struct host_sites *sites, const struct stack *stack, enum evidence evidence,
                                 uint64_t time)
{
    struct host_site wanted = {key_of(stack, evidence), stack, evidence, .first_time = time};
    struct host_site *site = g_hash_table_lookup(sites->by_key, &wanted.key);

    if (!site)
        g_hash_table_add(sites->by_key, site = g_memdup2(&wanted, sizeof(wanted)));
    return site;
}

void host_site_note_trend(struct host_site *site, uint64_t time)
{
    if (!site->trend && site->bytes >= TREND_FROM_BYTES)
        site->trend = g_new0(struct trend, 1);
    if (site->trend)
        trend_set(site->trend, time, site->bytes);
}
