// Host memory that grows, and footprints that only look as if they did.
#include <sys/mman.h>
#include <sys/resource.h>

#include <deque>
#include <map>
#include <new>
#include <string>
#include <vector>

#include "scenario.h"

enum { ROUNDS = 100, ROUND_MS = 40 };

static void *volatile sink;

static void *filled(void *block, size_t bytes)
{
    MUST(block);
    return sink = memset(block, 1, bytes);
}

SITE static void load_model(void)
{
    filled(malloc(96 * MIB), 96 * MIB); // @load-model
}

SITE static void keep_record(size_t bytes)
{
    void *record = malloc(bytes); // @keep-record
    filled(record, bytes);
}

// Its blocks live long enough to outlast a burst, and the leak then gets them.
SITE static void cache_result(size_t bytes, unsigned capacity)
{
    static void **const cache = static_cast<void **>(calloc(capacity, sizeof(void *)));
    static unsigned next;
    void **slot = &cache[next++ % capacity];
    void *former = *slot;
    *slot = filled(malloc(bytes), bytes); // @cache-result
    free(former);
}

// 80 MB in all.
SCENARIO(leak)
{
    load_model();
    REPEAT(ROUNDS) {
        for (volatile int i = 0; i < 2000; i = i + 1)
            keep_record(400);
        nap_ms(ROUND_MS);
    }
}

static void leak_and_cache(unsigned capacity)
{
    REPEAT(ROUNDS * 2) {
        for (volatile int i = 0; i < 1000; i = i + 1) {
            cache_result(400, capacity);
            keep_record(400);
        }
        nap_ms(ROUND_MS);
    }
}

SCENARIO(leak_beside_cache)
{
    leak_and_cache(20000);
}

// It fills for the first quarter of the run.
SCENARIO(leak_beside_large_cache)
{
    leak_and_cache(50000);
}

SITE static void keep_word(void)
{
    filled(malloc(400), 400); // @keep-word
}

SCENARIO(leak_after_loading)
{
    REPEAT(ROUNDS * 5 / 2) {
        for (volatile int i = 0; i < 1000; i = i + 1) {
            if (lap < ROUNDS / 2)
                keep_word();
            else
                keep_record(400);
        }
        nap_ms(ROUND_MS);
    }
}

// More calls than a burst's usual length come before the first record.
SCENARIO(leak_behind_scratch)
{
    static void *scratch[2000];
    REPEAT(ROUNDS * 2) {
        for (void *&block : scratch)
            block = filled(malloc(200), 200);
        for (void *block : scratch)
            free(block);
        for (volatile int i = 0; i < 1000; i = i + 1)
            keep_record(400);
        nap_ms(ROUND_MS);
    }
}

// No burst reaches the first free.
SCENARIO(leak_before_huge_scratch)
{
    static void *scratch[15000];
    REPEAT(ROUNDS * 2) {
        for (volatile int i = 0; i < 1000; i = i + 1)
            keep_record(400);
        for (void *&block : scratch)
            block = filled(malloc(100), 100);
        for (void *block : scratch)
            free(block);
        nap_ms(ROUND_MS);
    }
}

SITE static void count_record(void)
{
    static auto *const records = new std::vector<long *>;
    void *added = malloc(400); // @count-record
    records->push_back(static_cast<long *>(filled(added, 400)));
    if (records->size() % 1000 == 0)
        for (long *record : *records)
            ++*record;
}

// The second site's blocks are live, though they never look the same twice.
SCENARIO(two_leaks_of_which_one_is_rewritten)
{
    REPEAT(ROUNDS * 2) {
        for (volatile int i = 0; i < 1000; i = i + 1) {
            keep_record(400);
            count_record();
        }
        nap_ms(ROUND_MS);
    }
}

SITE static void keep_image(void)
{
    filled(malloc(400000), 400000); // @keep-image
}

SCENARIO(two_leaks_of_which_one_is_mapped)
{
    REPEAT(ROUNDS * 2) {
        for (volatile int i = 0; i < 1000; i = i + 1)
            keep_record(400);
        keep_image();
        nap_ms(ROUND_MS);
    }
}

SITE static void keep_name(void)
{
    filled(malloc(1500), 1500); // @keep-name
}

SCENARIO(two_leaks)
{
    REPEAT(ROUNDS) {
        for (volatile int i = 0; i < 2000; i = i + 1) {
            keep_record(400);
            if (i % 5 == 0)
                keep_name();
        }
        nap_ms(ROUND_MS);
    }
}

static void *leak_in_rounds(void *)
{
    REPEAT(ROUNDS) {
        for (volatile int i = 0; i < 2000; i = i + 1)
            keep_record(400);
        nap_ms(ROUND_MS);
    }
    return nullptr;
}

SCENARIO(leak_in_thread)
{
    pthread_t thread;
    OK(pthread_create(&thread, nullptr, leak_in_rounds, nullptr));
    OK(pthread_join(thread, nullptr));
}

SCENARIO(leak_for_ever)
{
    say("ready");
    for (;;) {
        for (volatile int i = 0; i < 1000; i = i + 1)
            keep_record(400);
        nap_ms(ROUND_MS);
    }
}

SCENARIO(leak_until_killed)
{
    for (;;)
        keep_record(4000);
}

SCENARIO(large_blocks)
{
    REPEAT(ROUNDS) {
        keep_record(MIB);
        nap_ms(ROUND_MS);
    }
}

SCENARIO(growing_vector)
{
    auto *history = new std::vector<char>;
    REPEAT(ROUNDS) {
        history->resize(history->size() + MIB, 1); // @grow-vector
        nap_ms(ROUND_MS);
    }
}

SCENARIO(scratch_buffers)
{
    load_model();
    REPEAT(ROUNDS / 2) {
        size_t bytes = (size_t)(lap % 7 + 1) * 8 * MIB;
        void *scratch = filled(malloc(bytes), bytes);
        nap_ms(ROUND_MS);
        free(scratch);
        nap_ms(ROUND_MS);
    }
}

SCENARIO(cache_levels_off)
{
    std::deque<std::string> cache;
    REPEAT(ROUNDS * 3 / 2) {
        for (int i = 0; i < 2000; i++)
            cache.emplace_back(400, 'x');
        while (cache.size() > 120000)
            cache.pop_front();
        nap_ms(ROUND_MS);
    }
    _exit(0);
}

SCENARIO(one_block_filled_slowly)
{
    char *table = static_cast<char *>(malloc(ROUNDS * MIB));
    REPEAT(ROUNDS) {
        filled(table + (size_t)lap * MIB, MIB);
        nap_ms(ROUND_MS);
    }
}

struct Node {
    char payload[120];
};

// What each site holds at the end is in its name.
SCENARIO(every_allocator)
{
    void *aligned;
    REPEAT(1000) {
        sink = malloc(100); // @1000-of-100
        sink = calloc(3, 70); // @1000-of-210
        sink = realloc(filled(malloc(8), 8), 300); // @1000-of-300
        OK(posix_memalign(&aligned, 64, 500)); // @1000-of-500
        sink = new Node; // @1000-of-120
        sink = new char[600]; // @1000-of-600
        Node *passing = new Node; // @none-of-new
        sink = passing;
        delete passing;
        free(filled(malloc(50), 50)); // @none-of-malloc
    }
}

SCENARIO(new_throws)
{
    try {
        volatile size_t too_much = (size_t)1 << 60;
        sink = new char[too_much];
    } catch (const std::bad_alloc &) {
        say("caught");
    }
}
