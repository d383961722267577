#include "stack/known.h"

#include <string.h>

#include "base/util.h"

#define MAX_ENTRIES 100000

/* Copies that were made before a lesson arrived are no reason to teach it again. */
#define LESSON_DELAY_NS (20 * NS_PER_MS)

struct way {
    uint64_t taught_at;
    uint16_t count, uses_bp;
    uint16_t *slots;
};

/* The shapes that were seen under one seed. */
struct spot {
    uint64_t seed;
    unsigned shapes_seen;
    struct way ways[SHAPE_WAYS];
};

struct match {
    uint64_t hash;
    uint64_t taught_at;
    const struct stack *stack;
};

struct known_stacks {
    GHashTable *spots, *matches;
};

static void free_spot(void *data)
{
    struct spot *spot = data;

    for (size_t i = 0; i < SHAPE_WAYS; i++)
        g_free(spot->ways[i].slots);
    g_free(spot);
}

struct known_stacks *known_stacks_new(void)
{
    struct known_stacks *known = g_new(struct known_stacks, 1);

    known->spots = g_hash_table_new_full(g_int64_hash, g_int64_equal, free_spot, NULL);
    known->matches = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    return known;
}

void known_stacks_free(struct known_stacks *known)
{
    if (!known)
        return;
    g_hash_table_destroy(known->spots);
    g_hash_table_destroy(known->matches);
    g_free(known);
}

/* The same hash as match_shape() in bpf/stack.h. */
static uint64_t hash_slots(uint64_t key, const struct way *way, const struct stack_record *record)
{
    uint64_t hash = hash_word(key, way->uses_bp ? record->registers.bp : 0);

    for (size_t i = 0; i < way->count; i++) {
        uint64_t word = 0;
        if ((way->slots[i] + 1ULL) * 8 <= record->size)
            memcpy(&word, record->bytes + way->slots[i] * 8UL, sizeof(word));
        hash = hash_word(hash + way->slots[i], word);
    }
    return hash;
}

static void write_lesson(struct stack_lesson *lesson, uint64_t key, struct way *way, struct match *match,
                         uint64_t copied_at)
{
    uint64_t now = monotonic_ns();

    lesson->key = key;
    lesson->hash = match->hash;
    lesson->id = match->stack->id;
    lesson->shape_is_new = copied_at > way->taught_at + LESSON_DELAY_NS;
    lesson->shape.count = way->count;
    lesson->shape.uses_bp = way->uses_bp;
    if (way->count)
        memcpy(lesson->shape.slots, way->slots, way->count * sizeof(*way->slots));
    match->taught_at = now;
    if (lesson->shape_is_new)
        way->taught_at = now;
}

/* A stack is taught when it comes for the second time: most come only once. */
const struct stack *known_stacks_find(struct known_stacks *known, const struct stack_record *record,
                                      struct stack_lesson *lesson)
{
    struct spot *spot = g_hash_table_lookup(known->spots, &record->seed);

    lesson->id = 0;
    for (unsigned i = 0; spot && i < MIN(spot->shapes_seen, SHAPE_WAYS); i++) {
        uint64_t hash = hash_slots(spot->seed + i, &spot->ways[i], record);
        struct match *match = g_hash_table_lookup(known->matches, &hash);
        if (!match)
            continue;
        if (record->head.time > match->taught_at + LESSON_DELAY_NS)
            write_lesson(lesson, spot->seed + i, &spot->ways[i], match, record->head.time);
        return match->stack;
    }
    return NULL;
}

static unsigned way_for(struct spot *spot, const struct stack_shape *shape)
{
    size_t size = shape->count * sizeof(*shape->slots);

    for (unsigned i = 0; i < MIN(spot->shapes_seen, SHAPE_WAYS); i++) {
        const struct way *way = &spot->ways[i];
        if (way->count == shape->count && way->uses_bp == shape->uses_bp &&
            (!size || !memcmp(way->slots, shape->slots, size)))
            return i;
    }
    unsigned oldest = spot->shapes_seen++ % SHAPE_WAYS;
    g_free(spot->ways[oldest].slots);
    spot->ways[oldest] = (struct way){0, shape->count, shape->uses_bp, g_memdup2(shape->slots, size)};
    return oldest;
}

void known_stacks_add(struct known_stacks *known, const struct stack_record *record,
                      const struct stack_shape *shape, const struct stack *stack)
{
    /* Those of processes that have ended are not told apart, so all go now and then. */
    if (g_hash_table_size(known->matches) >= MAX_ENTRIES ||
        g_hash_table_size(known->spots) >= MAX_ENTRIES / 4) {
        g_hash_table_remove_all(known->matches);
        g_hash_table_remove_all(known->spots);
    }
    struct spot *spot = g_hash_table_lookup(known->spots, &record->seed);
    if (!spot) {
        spot = g_new0(struct spot, 1);
        spot->seed = record->seed;
        g_hash_table_add(known->spots, spot);
    }
    unsigned way = way_for(spot, shape);
    struct match *match = g_new(struct match, 1);
    *match = (struct match){.hash = hash_slots(spot->seed + way, &spot->ways[way], record), .stack = stack};
    g_hash_table_add(known->matches, match);
}
