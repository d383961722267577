#include "export/ledger.h"

#include "bpf/records.h"

struct entry {
    uint64_t key;
    unsigned round, in_round, most;
    uint64_t stands_since, last_judged;
};

/* The report's id will not do: a growing leak is announced by its site alone, and judged later with
 * the stack that retained it. */
static uint64_t key_of(const struct finding *finding)
{
    uint64_t key = hash_word(0, finding->kind);

    if (finding->is_incident)
        return finding->key;
    for (guint i = 0; i < finding->fields->len; i++) {
        const struct finding_field *field = &g_array_index(finding->fields, struct finding_field, i);
        if (field->identifies)
            key = hash_word(key, g_str_hash(field->text));
    }
    if (finding->stacks->len)
        key = hash_word(key, (uintptr_t)g_array_index(finding->stacks, struct finding_stack, 0).stack);
    return key;
}

void ledger_clear(struct ledger *ledger)
{
    g_clear_pointer(&ledger->entries, g_hash_table_destroy);
}

void ledger_begin_round(struct ledger *ledger)
{
    ledger->round++;
}

static struct entry *entry_of(struct ledger *ledger, const struct finding *finding)
{
    struct entry wanted = {.key = key_of(finding)};

    if (!ledger->entries)
        ledger->entries = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    struct entry *entry = g_hash_table_lookup(ledger->entries, &wanted);
    if (!entry)
        g_hash_table_add(ledger->entries, entry = g_memdup2(&wanted, sizeof(wanted)));
    return entry;
}

uint64_t ledger_stood_for(struct ledger *ledger, const struct finding *finding, uint64_t judged_before,
                          uint64_t judged_at)
{
    struct entry *entry = entry_of(ledger, finding);

    if (!entry->stands_since || entry->last_judged < judged_before)
        entry->stands_since = judged_at;
    entry->last_judged = judged_at;
    return judged_at - entry->stands_since;
}

bool ledger_enter(struct ledger *ledger, const struct finding *finding)
{
    struct entry *entry = entry_of(ledger, finding);

    entry->in_round = entry->round == ledger->round ? entry->in_round + 1 : 1;
    entry->round = ledger->round;
    if (entry->in_round <= entry->most)
        return false;
    entry->most = entry->in_round;
    return true;
}
