#include "trace/witnesses.h"

#include <errno.h>

#include "base/proc.h"
#include "trace/chunk.h"

#define MOST_SURVIVORS (2 * BURST_LONG_CALLS)
#define MOST_WITNESSES 512
#define WITNESS_WORDS 3 /* the least that glibc hands out */

struct look {
    bool is_gone;
    uint64_t hash;
};

struct witness {
    uint64_t address, chunk;
    struct look look;
};

void witnesses_init(struct witnesses *witnesses)
{
    witnesses->survivors = g_hash_table_new(NULL, NULL);
    witnesses->chosen = g_array_new(false, false, sizeof(struct witness));
}

void witnesses_clear(struct witnesses *witnesses)
{
    g_hash_table_destroy(witnesses->survivors);
    g_array_unref(witnesses->chosen);
}

void witnesses_note_made(struct witnesses *witnesses, uint64_t address, uint64_t chunk)
{
    if (g_hash_table_size(witnesses->survivors) < MOST_SURVIVORS)
        g_hash_table_insert(witnesses->survivors, GSIZE_TO_POINTER(address), GSIZE_TO_POINTER(chunk));
}

void witnesses_note_freed(struct witnesses *witnesses, uint64_t address)
{
    g_hash_table_remove(witnesses->survivors, GSIZE_TO_POINTER(address));
}

/* A new owner writes a block's first words, and most allocators keep a free block's links there.
 * Returns false if the process cannot be read. */
static bool look_at(pid_t pid, const struct witness *witness, struct look *look)
{
    uint64_t words[1 + WITNESS_WORDS] = {0};
    size_t skipped = witness->chunk ? 0 : CHUNK_OVERHEAD;
    ssize_t got = proc_read_memory(pid, witness->address - CHUNK_OVERHEAD + skipped, (char *)words + skipped,
                                   sizeof(words) - skipped);

    *look = (struct look){.is_gone = got < 0 || (witness->chunk && !chunk_may_be(words[0], witness->chunk))};
    for (size_t i = 1; i < ARRAY_SIZE(words); i++)
        look->hash = hash_word(look->hash + 1, words[i]);
    return got >= 0 || got == -EFAULT;
}

/* From all of the burst, so that each of its sites has some. */
void witnesses_choose(struct witnesses *witnesses, pid_t pid)
{
    size_t stride = g_hash_table_size(witnesses->survivors) / MOST_WITNESSES + 1;
    GHashTableIter cursor;
    void *address;
    void *chunk;

    g_array_set_size(witnesses->chosen, 0);
    g_hash_table_iter_init(&cursor, witnesses->survivors);
    for (size_t i = 0; g_hash_table_iter_next(&cursor, &address, &chunk); i++) {
        struct witness witness = {(uintptr_t)address, .chunk = (uintptr_t)chunk};
        if (i % stride == 0 && look_at(pid, &witness, &witness.look))
            g_array_append_val(witnesses->chosen, witness);
    }
    g_hash_table_remove_all(witnesses->survivors);
}

bool witnesses_examine_next(struct witnesses *witnesses, pid_t pid, struct heap_event *verdict)
{
    struct look look;

    while (witnesses->chosen->len) {
        struct witness witness = g_array_index(witnesses->chosen, struct witness, witnesses->chosen->len - 1);
        g_array_set_size(witnesses->chosen, witnesses->chosen->len - 1);
        if (!look_at(pid, &witness, &look))
            continue;
        enum heap_news news = look.hash == witness.look.hash ? HEAP_BLOCK_INTACT : HEAP_BLOCK_CHANGED;
        *verdict = (struct heap_event){look.is_gone || witness.look.is_gone ? HEAP_BLOCK_GONE : news,
                                       .address = witness.address};
        return true;
    }
    return false;
}
