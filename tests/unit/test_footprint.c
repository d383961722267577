#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/util.h"
#include "bpf/records.h"
#include "model/footprint.h"
#include "model/process.h"

#define MIB (1ull << 20)
#define STEP_NS (250 * NS_PER_MS)
#define BLOCKS_PER_BURST 10
#define BLOCK_BYTES 400

struct growing_heap {
    struct footprint footprint;
    struct image image;
    uint64_t now, bytes, blocks;
};

static void tell(struct growing_heap *heap, struct heap_event news)
{
    assert_true(footprint_apply(&heap->footprint, &heap->image,
                                &(struct event){.type = EVENT_HEAP, .time = heap->now, .heap = news}));
}

/* Whatever a burst sees in this step is one site's, and survives. */
static void grow(struct growing_heap *heap, uint64_t bytes)
{
    heap->now += STEP_NS;
    if (heap->footprint.wants_bursts && bytes) {
        tell(heap, (struct heap_event){.news = HEAP_BURST_BEGINS});
        for (int i = 0; i < BLOCKS_PER_BURST; i++)
            tell(heap, (struct heap_event){HEAP_ALLOCATED, ++heap->blocks * BLOCK_BYTES, BLOCK_BYTES, 0});
    }
    for (uint64_t end = heap->bytes + bytes; heap->bytes < end; heap->bytes += TOUCH_SAMPLE_BYTES)
        tell(heap, (struct heap_event){.news = HEAP_TOUCHED, .address = heap->bytes});
    tell(heap, (struct heap_event){HEAP_RESIDENT, 0, heap->bytes, heap->bytes});
}

/* The MiB that the sampled site is charged with, after the heap has grown by so many MiB in each step. */
static uint64_t charged_after(const unsigned *steps, size_t count)
{
    struct growing_heap heap = {.now = 1000 * NS_PER_SECOND};
    uint64_t charged = 0;

    footprint_init(&heap.footprint, 0);
    regions_init(&heap.image.regions);
    for (size_t i = 0; i < count; i++)
        grow(&heap, steps[i] * MIB);
    g_autoptr(GArray) estimates = footprint_estimate(&heap.footprint, heap.now, 1);
    for (guint i = 0; i < estimates->len; i++) {
        const struct host_estimate *estimate = &g_array_index(estimates, struct host_estimate, i);
        charged += estimate->site->evidence == EVIDENCE_SAMPLED ? estimate->bytes : 0;
    }
    regions_clear(&heap.image.regions);
    footprint_clear(&heap.footprint);
    return charged / MIB;
}

#define CHARGED_AFTER(...) charged_after((unsigned[]){__VA_ARGS__}, ARRAY_SIZE(((unsigned[]){__VA_ARGS__})))

static void steady_leak_is_charged_from_its_start(UNUSED void **state)
{
    assert_int_equal(CHARGED_AFTER(4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4, 4), 48);
}

static void cache_that_filled_before_the_bursts_is_not_charged_to_the_leak(UNUSED void **state)
{
    assert_int_equal(CHARGED_AFTER(8, 8, 8, 4, 4, 4, 4, 4, 4, 4, 4, 4), 48);
}

static void one_odd_step_does_not_set_the_pace(UNUSED void **state)
{
    assert_int_equal(CHARGED_AFTER(8, 8, 8, 7, 4, 4, 4, 4, 4, 4, 4, 4), 51);
    assert_int_equal(CHARGED_AFTER(4, 4, 4, 4, 1, 4, 4, 4, 4, 4, 4, 4), 45);
}

static void load_that_ends_as_the_bursts_begin_keeps_its_size(UNUSED void **state)
{
    assert_int_equal(CHARGED_AFTER(20, 20, 20, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0), 62);
    assert_int_equal(CHARGED_AFTER(20, 20, 20, 20, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0), 82);
}

static void long_leak_is_charged_once(UNUSED void **state)
{
    unsigned steps[3 * FOOTPRINT_STEPS];

    for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
        steps[i] = 1;
    assert_int_equal(charged_after(steps, ARRAY_SIZE(steps)), ARRAY_SIZE(steps));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steady_leak_is_charged_from_its_start),
        cmocka_unit_test(cache_that_filled_before_the_bursts_is_not_charged_to_the_leak),
        cmocka_unit_test(long_leak_is_charged_once),
        cmocka_unit_test(one_odd_step_does_not_set_the_pace),
        cmocka_unit_test(load_that_ends_as_the_bursts_begin_keeps_its_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
