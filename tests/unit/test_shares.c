#include <math.h>

#include "base/util.h"
#include "model/blocks.h"
#include "model/shares.h"
#include "support/actor.h"

#define BYTES 400
#define CHUNK 416
#define OTHER_CHUNK 208
#define SIZE_NOT_SHOWN 0
#define UNKNOWN_ADDRESS 8

enum line { CACHE = 1, LEAK, OTHER };

struct bursts {
    struct actor *actor;
    struct host_sites sites;
    struct blocks blocks;
    uint64_t time, blocks_made;
};

static int set_up(void **state)
{
    struct bursts *bursts = g_new0(struct bursts, 1);

    actor_set_up((void **)&bursts->actor);
    host_sites_init(&bursts->sites);
    blocks_init(&bursts->blocks, 0);
    *state = bursts;
    return 0;
}

static int tear_down(void **state)
{
    struct bursts *bursts = *state;

    blocks_clear(&bursts->blocks);
    host_sites_clear(&bursts->sites);
    actor_free(bursts->actor);
    g_free(bursts);
    return 0;
}

static const struct stack *stack_of(struct bursts *bursts, enum line line)
{
    return actor_stack(bursts->actor, (struct act){.function = "malloc", .line = line});
}

static void tell(struct bursts *bursts, enum line line, struct heap_event news)
{
    struct event event = {EVENT_HEAP, .time = bursts->time, .stack = stack_of(bursts, line), .heap = news};

    assert_true(blocks_apply(&bursts->blocks, &bursts->sites, &event));
}

static void begin_burst(struct bursts *bursts)
{
    bursts->time += NS_PER_SECOND;
    tell(bursts, OTHER, (struct heap_event){.news = HEAP_BURST_BEGINS});
}

static void make(struct bursts *bursts, enum line line, unsigned count, uint64_t chunk)
{
    for (unsigned i = 0; i < count; i++)
        tell(bursts, line, (struct heap_event){HEAP_ALLOCATED, ++bursts->blocks_made * CHUNK, BYTES, chunk});
}

static void free_older(struct bursts *bursts, unsigned count, uint64_t chunk)
{
    for (unsigned i = 0; i < count; i++)
        tell(bursts, CACHE, (struct heap_event){HEAP_FREED, UNKNOWN_ADDRESS, chunk, 0});
}

static void examine_latest(struct bursts *bursts, unsigned count, enum heap_news verdict)
{
    for (unsigned i = 0; i < count; i++)
        tell(bursts, OTHER, (struct heap_event){verdict, .address = (bursts->blocks_made - i) * CHUNK});
}

/* The line's share of each period, in per cent. */
static char *shares_of(struct bursts *bursts, enum line line)
{
    g_autoptr(GHashTable) shares = shares_by_site(&bursts->blocks.flows);
    const struct share *share = g_hash_table_lookup(
        shares, host_sites_get(&bursts->sites, stack_of(bursts, line), EVIDENCE_SAMPLED, 0));
    GString *text = g_string_new("");

    for (size_t i = 0; i < bursts->blocks.flows.period_count; i++)
        g_string_append_printf(text, "%s%.0f", i ? " " : "", share ? round(100 * share->fractions[i]) : 0);
    return g_string_free(text, false);
}

#define EXPECT_SHARES(bursts, line, expected)                                                                \
    do {                                                                                                     \
        g_autofree char *shares = shares_of(bursts, line);                                                   \
        assert_string_equal(shares, expected);                                                               \
    } while (0)

/* A burst for each letter, which meets the leak (L), the other site (O), both (B) or only frees. */
static void meet(struct bursts *bursts, const char *letters)
{
    for (; *letters; letters++) {
        begin_burst(bursts);
        make(bursts, LEAK, *letters == 'L' || *letters == 'B' ? 100 : 0, CHUNK);
        make(bursts, OTHER, *letters == 'O' || *letters == 'B' ? 100 : 0, CHUNK);
        free_older(bursts, 1, OTHER_CHUNK);
    }
}

static void cache_beside_leak(struct bursts *bursts, unsigned evicted, uint64_t chunk)
{
    begin_burst(bursts);
    make(bursts, CACHE, 1000, chunk);
    make(bursts, LEAK, 1000, chunk);
    free_older(bursts, evicted, chunk);
}

static void cache_gains_only_while_it_fills(void **state)
{
    cache_beside_leak(*state, 0, SIZE_NOT_SHOWN);
    for (int i = 0; i < 3; i++)
        cache_beside_leak(*state, 1000, SIZE_NOT_SHOWN);
    EXPECT_SHARES(*state, CACHE, "50 0 0 0");
    EXPECT_SHARES(*state, LEAK, "50 100 100 100");
}

static void full_cache_does_not_gain_by_chance(void **state)
{
    cache_beside_leak(*state, 0, CHUNK);
    cache_beside_leak(*state, 960, CHUNK);
    cache_beside_leak(*state, 1030, CHUNK);
    cache_beside_leak(*state, 970, CHUNK);
    EXPECT_SHARES(*state, CACHE, "50 0 0 0");
}

static void cache_that_keeps_a_little_of_each_round_gains(void **state)
{
    cache_beside_leak(*state, 0, CHUNK);
    for (int i = 0; i < 4; i++)
        cache_beside_leak(*state, 920, CHUNK);
    EXPECT_SHARES(*state, CACHE, "50 7 7 7 7");
}

static void site_that_has_stopped_gains_no_more(void **state)
{
    meet(*state, "OOBLL");
    EXPECT_SHARES(*state, OTHER, "100 100 50 0 0");
    EXPECT_SHARES(*state, LEAK, "0 0 50 100 100");
}

static void sites_that_take_turns_both_gain_throughout(void **state)
{
    meet(*state, "LOOLLOLO");
    EXPECT_SHARES(*state, LEAK, "50 50 50 50 50 50 50 50");
}

static void growth_is_unexplained_from_the_second_burst_that_meets_nobody(void **state)
{
    meet(*state, "LL---");
    EXPECT_SHARES(*state, LEAK, "100 100 100 0 0");
}

static void old_periods_are_dropped(void **state)
{
    meet(*state, "OOOOLLLLLLLLLLLLLLL");
    EXPECT_SHARES(*state, OTHER, "100 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0");
}

static void batches_that_come_and_go_do_not_gain(void **state)
{
    for (int i = 0; i < 3; i++) {
        begin_burst(*state);
        make(*state, LEAK, 100, CHUNK);
        make(*state, CACHE, i == 1 ? 0 : 2000, OTHER_CHUNK);
        free_older(*state, i == 1 ? 2000 : 0, OTHER_CHUNK);
    }
    EXPECT_SHARES(*state, LEAK, "100 100 100");
}

static void leak_beside_blocks_that_turn_out(struct bursts *bursts, enum heap_news verdict, uint64_t chunk)
{
    for (int i = 0; i < 2; i++) {
        begin_burst(bursts);
        make(bursts, LEAK, 100, chunk);
        make(bursts, OTHER, 100, chunk);
        examine_latest(bursts, 50, verdict);
    }
}

static void blocks_that_die_unseen_do_not_gain(void **state)
{
    leak_beside_blocks_that_turn_out(*state, HEAP_BLOCK_GONE, CHUNK);
    EXPECT_SHARES(*state, OTHER, "0 0");
}

static void glibc_blocks_that_only_change_gain(void **state)
{
    leak_beside_blocks_that_turn_out(*state, HEAP_BLOCK_CHANGED, CHUNK);
    EXPECT_SHARES(*state, OTHER, "50 50");
}

static void other_allocators_blocks_that_all_change_do_not_gain(void **state)
{
    leak_beside_blocks_that_turn_out(*state, HEAP_BLOCK_CHANGED, SIZE_NOT_SHOWN);
    EXPECT_SHARES(*state, OTHER, "0 0");
}

#define BURSTS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        BURSTS_TEST(cache_gains_only_while_it_fills),
        BURSTS_TEST(full_cache_does_not_gain_by_chance),
        BURSTS_TEST(cache_that_keeps_a_little_of_each_round_gains),
        BURSTS_TEST(site_that_has_stopped_gains_no_more),
        BURSTS_TEST(sites_that_take_turns_both_gain_throughout),
        BURSTS_TEST(growth_is_unexplained_from_the_second_burst_that_meets_nobody),
        BURSTS_TEST(old_periods_are_dropped),
        BURSTS_TEST(batches_that_come_and_go_do_not_gain),
        BURSTS_TEST(blocks_that_die_unseen_do_not_gain),
        BURSTS_TEST(glibc_blocks_that_only_change_gain),
        BURSTS_TEST(other_allocators_blocks_that_all_change_do_not_gain),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
