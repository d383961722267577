/* What the recorder writes is what a replay feeds. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "api/spec.h"
#include "record/recorder.h"
#include "record/replay.h"

#define BIG UINT64_MAX

/* No field is named here, so that a new one stops the build until it has a place in user/record/format.c. */
// clang-format off
static const struct model_limits limits = {41, 42};
static const struct check_settings settings = {43, 44};
static const struct used_handle used[] = {{BIG, 1}, {2, 2}};
static const uint64_t handles[] = {BIG, 0, 3};
static struct thread_look looks[] = {{-1, 2, true, true, true, true, WAIT_JOIN, BIG, 3, "worker", "lock", 4, NULL}};
static struct event events[EVENT_TYPE_COUNT] = {
    [EVENT_HOST].host = {"node", INT64_MIN, BIG},
    [EVENT_START].start = {PROCESS_VFORKED, INT32_MAX},
    [EVENT_COMMAND].command = {"a\0\0\xff", 5},
    [EVENT_LABEL].label = {"rank", "\033[3"},
    [EVENT_EXIT].exit = {UINT32_MAX, true, true, BIG, 1},
    [EVENT_LOAD].load = {NULL, BIG},
    [EVENT_PROBES].probes = {BIG, UINT16_MAX, API_CUDA, UINT8_MAX, INT32_MIN},
    [EVENT_LOSS].lost = BIG,
    [EVENT_GAP].gap = {"gap", true, true},
    [EVENT_CALL].call = {0, 1, true, true, true, BIG, 2, 3, 4, 5, "name", used, ARRAY_SIZE(used)},
    [EVENT_RETURN].returned = {0, 1, true, true, -30, BIG, 2, 3, handles, ARRAY_SIZE(handles), 2},
    [EVENT_THREAD_START].thread_start = {1, BIG, 2},
    [EVENT_JOIN_FAILED].join_futex = BIG,
    [EVENT_MEMORY].memory = {1, 2, -3, 4, 5, 6, BIG, 7, 8, 9},
    [EVENT_SIGNAL].signal = {11, -6, ACCESS_WRITE, true, true, true, BIG, 1, 2, 3, 4, 5, "main"},
    [EVENT_SIGNAL_ACTION].signal_action = {11, BIG, 1},
    [EVENT_GPU_FAULT].gpu_fault = {BIG},
    [EVENT_THREADS].threads = {looks, ARRAY_SIZE(looks), true},
    [EVENT_HEAP].heap = {HEAP_FREED, BIG, 1, 2},
};
// clang-format on

struct bench {
    struct catalog *catalog;
    struct analysis *analysis;
    struct recorder *recorder;
    const struct stack *stack;
    FILE *file;
    struct replay *replay;
    size_t replayed;
};

static int set_up(void **state)
{
    struct bench *bench = *state = g_new0(struct bench, 1);
    struct module module = {0, ROLE_PROGRAM, BIG, 1, 2, NULL, "/opt/app", "c289", NULL};
    struct source_frame names[] = {{"inner", "app.c", 31}, {NULL, NULL, 0}};

    bench->catalog = catalog_new(10);
    bench->analysis = analysis_new(bench->catalog, limits, settings);
    const struct place *frames[] = {
        catalog_place(bench->catalog, catalog_add_module(bench->catalog, &module), 4711, PLACE_ENTRY),
        catalog_place(bench->catalog, NULL, BIG, PLACE_EXACT),
    };
    place_set_names(frames[0], names, ARRAY_SIZE(names), "callee");
    bench->stack = catalog_stack(bench->catalog, frames, ARRAY_SIZE(frames), true);
    bench->file = tmpfile();
    bench->recorder = recorder_new(bench->analysis, bench->file, RECORDING_DEFAULT_LIMIT);
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;

    replay_free(bench->replay);
    recorder_free(bench->recorder);
    analysis_free(bench->analysis);
    catalog_free(bench->catalog);
    fclose(bench->file);
    g_free(bench);
    return 0;
}

static struct analysis *replay(struct bench *bench, void (*listen)(void *, const struct event *))
{
    char *error = NULL;

    rewind(bench->file);
    assert_non_null(bench->replay = replay_open(bench->file, &error));
    analysis_listen(replay_analysis(bench->replay), (struct listener){bench, .event = listen});
    assert_null(replay_run(bench->replay));
    return replay_analysis(bench->replay);
}

static void expect_stack(const struct stack *stack)
{
    const struct module *module = stack->frames[0]->module;
    const struct names *names = place_names(stack->frames[0]);

    assert_true(stack->cut && stack->depth == 2);
    assert_true(stack->frames[0]->offset == 4711 && stack->frames[0]->kind == PLACE_ENTRY);
    assert_true(!stack->frames[1]->module && stack->frames[1]->offset == BIG);
    assert_true(module->roles == ROLE_PROGRAM && module->key == BIG && module->start == 1 &&
                module->end == 2);
    assert_string_equal(module->path, "/opt/app");
    assert_string_equal(module->build_id, "c289");
    assert_string_equal(names->callee, "callee");
    assert_string_equal(names->frames[0].function, "inner");
    assert_string_equal(names->frames[0].file, "app.c");
    assert_true(names->count == 2 && names->frames[0].line == 31 && !names->frames[1].function);
}

/* Each compares what a member points to, and then makes the pointers equal. */
#define SAME_TEXT(member) (assert_string_equal(got->member, fed->member), got->member = fed->member)
#define SAME_BYTES(member, size)                                                                             \
    (assert_memory_equal(got->member, fed->member, size), got->member = fed->member)
#define SAME_STACK(member) (expect_stack(got->member), got->member = fed->member)

static void expect_look(struct thread_look *got, const struct thread_look *fed)
{
    SAME_TEXT(name);
    SAME_TEXT(lock_name);
    SAME_STACK(stack);
}

static void expect_event(void *context, const struct event *event)
{
    const struct event *fed = &events[event->type];
    struct event *got = memcpy(&(struct event){0}, event, sizeof(*event));

    ((struct bench *)context)->replayed++;
    SAME_STACK(stack);
    if (event->type == EVENT_HOST) {
        SAME_TEXT(host.name);
    } else if (event->type == EVENT_COMMAND) {
        SAME_BYTES(command.words, fed->command.size);
    } else if (event->type == EVENT_LABEL) {
        SAME_TEXT(label.name);
        SAME_TEXT(label.value);
    } else if (event->type == EVENT_LOAD) {
        assert_ptr_equal(got->load.module, event->stack->frames[0]->module);
        got->load.module = fed->load.module;
    } else if (event->type == EVENT_GAP) {
        SAME_TEXT(gap.text);
    } else if (event->type == EVENT_CALL) {
        SAME_TEXT(call.name);
        SAME_BYTES(call.used, sizeof(used));
    } else if (event->type == EVENT_RETURN) {
        SAME_BYTES(returned.handles, sizeof(handles));
    } else if (event->type == EVENT_SIGNAL) {
        SAME_TEXT(signal.thread_name);
    } else if (event->type == EVENT_THREADS) {
        expect_look((struct thread_look *)got->threads.threads, looks);
        SAME_BYTES(threads.threads, sizeof(looks));
    }
    assert_memory_equal(got, fed, sizeof(*fed));
}

static void every_field_of_every_event_comes_back(void **state)
{
    struct bench *bench = *state;
    uint16_t call = (uint16_t)call_id(&api_cuda, api_find_call(&api_cuda, "cuMemAlloc"));

    events[EVENT_CALL].call.call = events[EVENT_RETURN].returned.call = call;
    events[EVENT_LOAD].load.module = bench->stack->frames[0]->module;
    looks[0].stack = bench->stack;
    for (enum event_type type = 0; type < EVENT_TYPE_COUNT; type++) {
        struct event *event = &events[type];
        event->type = type;
        event->pid = 100 + (pid_t)type;
        event->tid = -1;
        event->time = type % 2 ? BIG - type : type;
        event->stack = bench->stack;
        analysis_feed(bench->analysis, event);
    }
    assert_null(recorder_finish(bench->recorder));
    const struct analysis *again = replay(bench, expect_event);
    assert_int_equal(bench->replayed, EVENT_TYPE_COUNT);
    assert_memory_equal(&again->limits, &limits, sizeof(limits));
    assert_memory_equal(&again->settings, &settings, sizeof(settings));
}

static void start_process(struct bench *bench)
{
    analysis_feed(bench->analysis, &(struct event){.type = EVENT_START, .pid = 1, .stack = bench->stack});
}

static void expect_rows_in_order(void *context, const struct event *event)
{
    size_t *next = &((struct bench *)context)->replayed;

    if (event->type != EVENT_CALL)
        return;
    while (!call_by_id((unsigned)*next))
        ++*next;
    assert_int_equal(event->call.call, (*next)++);
}

static void every_row_is_found_again_by_its_name(void **state)
{
    struct bench *bench = *state;

    start_process(bench);
    for (unsigned id = 0; id < API_COUNT * CALLS_PER_API; id++)
        analysis_feed(bench->analysis, &(struct event){.type = EVENT_CALL, .call.call = (uint16_t)id});
    assert_null(recorder_finish(bench->recorder));
    replay(bench, expect_rows_in_order);
    assert_int_equal(bench->replayed, API_LIBC * CALLS_PER_API + api_libc.call_count);
}

static void names_that_arrive_at_the_end_replace_the_first(void **state)
{
    struct bench *bench = *state;

    start_process(bench);
    recorder_flush(bench->recorder);
    place_set_names(bench->stack->frames[0], &(struct source_frame){"downloaded", NULL, 0}, 1, NULL);
    assert_null(recorder_finish(bench->recorder));
    const struct stack *stack = catalog_stack_by_id(replay(bench, NULL)->catalog, 1);
    assert_string_equal(place_names(stack->frames[0])->frames[0].function, "downloaded");
}

static long size_after_tick(struct bench *bench, uint64_t time)
{
    analysis_feed(bench->analysis, &(struct event){.type = EVENT_TICK, .time = time});
    return ftell(bench->file);
}

static void a_tick_stores_what_has_happened_and_an_idle_one_waits(void **state)
{
    struct bench *bench = *state;
    long empty = ftell(bench->file);

    start_process(bench);
    long started = size_after_tick(bench, NS_PER_SECOND);
    assert_true(started > empty);
    assert_int_equal(size_after_tick(bench, 2 * NS_PER_SECOND), started);
    assert_true(size_after_tick(bench, 60 * NS_PER_SECOND) > started);
    assert_int_equal(replay(bench, NULL)->dossiers->len, 1);
}

static void count_losses(void *context, const struct event *event)
{
    ((struct bench *)context)->replayed += event->type == EVENT_LOSS;
}

static void the_cap_holds_and_every_dropped_event_is_counted(void **state)
{
    struct bench *bench = *state;
    const size_t count = 50000;

    analysis_free(bench->analysis);
    recorder_free(bench->recorder);
    bench->analysis = analysis_new(bench->catalog, limits, settings);
    rewind(bench->file);
    bench->recorder = recorder_new(bench->analysis, bench->file, RECORDING_LEAST_LIMIT);
    start_process(bench);
    for (size_t i = 0; i < count; i++)
        analysis_feed(bench->analysis, &(struct event){.type = EVENT_LOSS, .lost = hash_word(1, i)});
    const char *shortfall = recorder_finish(bench->recorder);
    assert_in_range(ftell(bench->file), RECORDING_LEAST_LIMIT * 3 / 4, RECORDING_LEAST_LIMIT);

    const struct dossier *first = replay(bench, count_losses)->dossiers->pdata[0];
    g_autofree char *dropped = g_strdup_printf("the last %zu events", count - bench->replayed);
    assert_non_null(strstr(shortfall, dropped));
    assert_non_null(strstr(first->process->coverage.gaps->pdata[0], dropped));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_field_of_every_event_comes_back),
        TEST(every_row_is_found_again_by_its_name),
        TEST(names_that_arrive_at_the_end_replace_the_first),
        TEST(a_tick_stores_what_has_happened_and_an_idle_one_waits),
        TEST(the_cap_holds_and_every_dropped_event_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
