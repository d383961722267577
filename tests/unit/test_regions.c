#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/util.h"
#include "model/regions.h"

enum { PAGE = 4096, PAGES = 96, BASE = 0x10000000, SITES = 3 };

/* The model only compares stacks. */
static const struct stack sites[SITES];

/* The naive model: each page has a history of its own. */
struct page {
    bool is_known, is_failure_only, is_stack;
    uint32_t protection, failed_protection;
    uint64_t mapped_at, failed_at;
    const struct stack *protected_by;
};

static uint64_t address_of(size_t page)
{
    return BASE + (uint64_t)page * PAGE;
}

static struct event call(uint64_t time, enum memory_call kind, size_t first, size_t count,
                         uint32_t protection)
{
    return (struct event){
        .type = EVENT_MEMORY,
        .time = time,
        .stack = &sites[0],
        .memory = {.call = kind,
                   .start = address_of(first),
                   .length = count * PAGE,
                   .protection = protection},
    };
}

static struct event random_call(GRand *random, uint64_t time)
{
    static const enum memory_call kinds[] = {MEMORY_MAP,     MEMORY_UNMAP,   MEMORY_REMAP,
                                             MEMORY_PROTECT, MEMORY_PROTECT, MEMORY_PKEY_PROTECT};
    enum memory_call kind = kinds[g_rand_int_range(random, 0, ARRAY_SIZE(kinds))];
    size_t first = g_rand_int_range(random, 0, PAGES - 16);
    size_t count = g_rand_int_range(random, 1, 17);
    struct event event = call(time, kind, first, count, g_rand_int_range(random, 0, 4));

    event.stack = &sites[g_rand_int_range(random, 0, SITES)];
    event.memory.length -= g_rand_int_range(random, 0, PAGE); /* the kernel rounds it up */
    if (kind == MEMORY_MAP && g_rand_boolean(random))
        event.memory.flags = MAP_STACK;
    if (kind == MEMORY_PROTECT && g_rand_boolean(random))
        event.memory.error = EACCES;
    if (kind == MEMORY_REMAP) {
        event.memory.old_start = address_of(g_rand_int_range(random, 0, PAGES - 4));
        event.memory.old_length = (uint64_t)g_rand_int_range(random, 1, 5) * PAGE;
    }
    return event;
}

/* Empties the old range, and returns what the new one is filled with. */
static struct page lift_pages(struct page *pages, const struct event *event)
{
    size_t first = (event->memory.old_start - BASE) / PAGE;
    struct page moved = pages[first];

    if (!moved.is_known || moved.is_failure_only)
        moved = (struct page){.is_known = true, .protection = PROT_READ | PROT_WRITE};
    moved.mapped_at = event->time;
    for (size_t i = 0; i < event->memory.old_length / PAGE; i++)
        pages[first + i] = (struct page){0};
    return moved;
}

static void apply_naively(struct page *pages, const struct event *event)
{
    const struct memory_event *memory = &event->memory;
    struct page moved = memory->call == MEMORY_REMAP ? lift_pages(pages, event) : (struct page){0};

    for (uint64_t at = memory->start; at < memory->start + memory->length; at += PAGE) {
        struct page *page = &pages[(at - BASE) / PAGE];
        if (memory->call == MEMORY_UNMAP || memory->call == MEMORY_REMAP) {
            *page = moved;
        } else if (memory->call == MEMORY_MAP) {
            *page = (struct page){.is_known = true,
                                  .is_stack = memory->flags != 0,
                                  .protection = memory->protection,
                                  .mapped_at = event->time};
        } else if (memory->error) {
            page->is_failure_only |= !page->is_known;
            page->is_known = true;
            page->failed_at = event->time;
            page->failed_protection = memory->protection;
        } else {
            page->is_known = true;
            page->is_failure_only = false;
            page->protection = memory->protection;
            page->protected_by = event->stack;
            page->failed_at = 0;
        }
    }
}

static void expect_same(const struct regions *regions, const struct page *pages)
{
    for (size_t i = 0; i < PAGES; i++) {
        const struct region *region = regions_at(regions, address_of(i) + i);
        assert_int_equal(region != NULL, pages[i].is_known);
        if (!region)
            continue;
        assert_int_equal(region->is_failure_only, pages[i].is_failure_only);
        assert_int_equal(region->is_stack, pages[i].is_stack);
        assert_int_equal(region->protection, pages[i].protection);
        assert_int_equal(region->mapped.time, pages[i].mapped_at);
        assert_ptr_equal(region->protected.stack, pages[i].protected_by);
        assert_int_equal(region->failed.time, pages[i].failed_at);
        if (region->failed.time)
            assert_int_equal(region->failed_protection, pages[i].failed_protection);
    }
}

static size_t count_regions(const struct regions *regions)
{
    size_t count = 0;
    uint64_t end = 0;

    for (const struct region *region; (region = regions_from(regions, end)); end = region->end, count++)
        assert_true(region->start >= end && region->end > region->start);
    assert_int_equal(count, g_tree_nnodes(regions->by_start));
    return count;
}

static void random_calls_agree_with_a_model_of_single_pages(void **state UNUSED)
{
    for (uint32_t seed = 1; seed <= 20; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct page pages[PAGES] = {0};
        struct regions regions;
        struct regions copy;

        regions_init(&regions);
        for (uint64_t time = 1; time <= 500; time++) {
            struct event event = random_call(random, time);
            assert_true(regions_apply(&regions, &event));
            apply_naively(pages, &event);
            expect_same(&regions, pages);
            assert_in_range(count_regions(&regions), 0, PAGES);
        }
        regions_init(&copy);
        regions_copy(&copy, &regions);
        regions_clear(&regions);
        expect_same(&copy, pages);
        regions_clear(&copy);
    }
}

static void apply(struct regions *regions, struct event event)
{
    assert_true(regions_apply(regions, &event));
}

static void flipping_pages_leaves_one_region(void **state UNUSED)
{
    enum { CACHE_PAGES = 5000 };
    struct regions regions;
    uint64_t time = 1;

    regions_init(&regions);
    apply(&regions, call(time++, MEMORY_MAP, 0, CACHE_PAGES, PROT_READ | PROT_EXEC));
    for (size_t i = 0; i < (size_t)2 * CACHE_PAGES; i++) {
        size_t page = i * 37 % CACHE_PAGES;
        apply(&regions, call(time++, MEMORY_PROTECT, page, 1, PROT_READ | PROT_WRITE));
        apply(&regions, call(time++, MEMORY_PROTECT, page, 1, PROT_READ | PROT_EXEC));
    }
    assert_int_equal(count_regions(&regions), 1);
    regions_clear(&regions);
}

static void shrinking_the_heap_drops_its_guards(void **state UNUSED)
{
    struct regions regions;

    regions_init(&regions);
    apply(&regions, call(1, MEMORY_BREAK, 10, 0, 0));
    apply(&regions, call(2, MEMORY_PROTECT, 2, 1, PROT_NONE));
    apply(&regions, call(3, MEMORY_PROTECT, 8, 1, PROT_NONE));
    apply(&regions, call(4, MEMORY_BREAK, 5, 0, 0));
    assert_non_null(regions_at(&regions, address_of(2)));
    assert_null(regions_at(&regions, address_of(8)));
    regions_clear(&regions);
}

static void calls_that_the_kernel_refuses_unmap_nothing(void **state UNUSED)
{
    struct event unaligned = call(2, MEMORY_UNMAP, 1, 1, 0);
    struct event wrapping = call(3, MEMORY_UNMAP, 1, 1, 0);
    struct regions regions;

    unaligned.memory.start++;
    wrapping.memory.length = UINT64_MAX - PAGE;
    regions_init(&regions);
    apply(&regions, call(1, MEMORY_MAP, 0, 4, PROT_READ));
    apply(&regions, unaligned);
    apply(&regions, wrapping);
    for (size_t page = 0; page < 4; page++)
        assert_non_null(regions_at(&regions, address_of(page)));
    regions_clear(&regions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_calls_agree_with_a_model_of_single_pages),
        cmocka_unit_test(flipping_pages_leaves_one_region),
        cmocka_unit_test(shrinking_the_heap_drops_its_guards),
        cmocka_unit_test(calls_that_the_kernel_refuses_unmap_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
