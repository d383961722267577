/* A wrapper exports the API and passes each call on, so two probes see it. It must count once. */
#include "support/actor.h"

enum { BUFFER = 0x1000, QUEUE = 0x2000 };

static int set_up_with_wrapper(void **state)
{
    actor_set_up(state);
    actor_probe(*state, THE_WRAPPER);
    actor_load(*state, THE_WRAPPER);
    return 0;
}

#define WRAPPER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_with_wrapper, actor_tear_down)

/* After a tail jump, the inner call's `caller` is still the program. */
static void pass_on(struct actor *actor, const char *function, struct act inner)
{
    struct act outer = inner;

    outer.function = function;
    outer.caller = THE_PROGRAM;
    outer.library = THE_WRAPPER;
    inner.function = inner.function ?: function;
    actor_enter(actor, outer);
    actor_call(actor, inner);
    if (call_needs_return(api_find_call(&api_opencl, function)))
        actor_return(actor, outer);
}

static void expect_each_call_to_count_once(struct actor *actor, struct act inner)
{
    pass_on(actor, "clCreateBuffer", inner);
    pass_on(actor, "clRetainMemObject", inner);
    pass_on(actor, "clReleaseMemObject", inner);
    EXPECT_FINDINGS(actor, "note handle-leak 1");
    pass_on(actor, "clReleaseMemObject", inner);
    EXPECT_FINDINGS(actor, "");
    pass_on(actor, "clReleaseMemObject", inner);
    EXPECT_FINDINGS(actor, "error double-release 1");
    assert_int_equal(actor_totals(actor, "clCreateBuffer", false).created, 1);
    assert_int_equal(actor_totals(actor, "clCreateBuffer", true).created, 0);
}

static void call_that_is_passed_on_counts_once(void **state)
{
    expect_each_call_to_count_once(*state, (struct act){.handle = BUFFER, .caller = THE_WRAPPER});
}

static void tail_jump_counts_once(void **state)
{
    expect_each_call_to_count_once(*state, (struct act){.handle = BUFFER, .caller = THE_PROGRAM});
}

static void call_without_stacks_counts_once(void **state)
{
    expect_each_call_to_count_once(
        *state, (struct act){.handle = BUFFER, .caller = THE_WRAPPER, .has_no_stack = true});
}

static void creator_that_is_passed_on_to_another_counts_once(void **state)
{
    pass_on(*state, "clCreateCommandQueue",
            (struct act){"clCreateCommandQueueWithProperties", QUEUE, .caller = THE_WRAPPER});
    assert_int_equal(actor_totals(*state, "clCreateCommandQueue", false).live, 1);
    assert_int_equal(actor_totals(*state, "clCreateCommandQueue", true).created, 0);
}

static void wrapper_may_make_a_call_of_its_own_before_it_passes_one_on(void **state)
{
    for (int jumps = false; jumps <= true; jumps++) {
        pass_on(*state, "clCreateCommandQueue", (struct act){.handle = QUEUE, .caller = THE_WRAPPER});
        CALL(*state, clReleaseCommandQueue, .handle = QUEUE, .library = THE_WRAPPER);
        CALL(*state, clFinish, .uses = QUEUE, .caller = THE_WRAPPER);
        CALL(*state, clReleaseCommandQueue, .handle = QUEUE, .caller = jumps ? THE_PROGRAM : THE_WRAPPER);
        EXPECT_FINDINGS(*state, "");
    }
}

static void programs_own_call_to_each_library_counts(void **state)
{
    CALL(*state, clCreateBuffer, .handle = BUFFER);
    CALL(*state, clReleaseMemObject, .handle = BUFFER, .library = THE_WRAPPER, .line = 1);
    CALL(*state, clReleaseMemObject, .handle = BUFFER, .line = 2);
    EXPECT_FINDINGS(*state, "error double-release 1");
}

static void call_in_another_thread_is_not_passed_on(void **state)
{
    struct actor *actor = *state;

    CALL(actor, clCreateBuffer, .handle = BUFFER);
    CALL(actor, clRetainMemObject, .handle = BUFFER);
    CALL(actor, clReleaseMemObject, .handle = BUFFER, .library = THE_WRAPPER);
    actor->tid++;
    CALL(actor, clReleaseMemObject, .handle = BUFFER, .caller = THE_WRAPPER);
    EXPECT_FINDINGS(actor, "");
}

static void call_into_another_api_is_the_runtimes_own(void **state)
{
    struct act outer = {"hipMalloc", BUFFER, .bytes = 64};

    actor_enter(*state, outer);
    CALL(*state, hsa_memory_allocate, .handle = BUFFER, .bytes = 4096, .caller = THE_HIP);
    actor_return(*state, outer);
    assert_int_equal(actor_totals(*state, "hipMalloc", false).live_bytes, 64);
    assert_int_equal(actor_totals(*state, "hsa_memory_allocate", true).live_bytes, 4096);
    EXPECT_FINDINGS(*state, "note handle-leak 1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WRAPPER_TEST(call_that_is_passed_on_counts_once),
        WRAPPER_TEST(tail_jump_counts_once),
        WRAPPER_TEST(call_without_stacks_counts_once),
        WRAPPER_TEST(creator_that_is_passed_on_to_another_counts_once),
        WRAPPER_TEST(wrapper_may_make_a_call_of_its_own_before_it_passes_one_on),
        WRAPPER_TEST(programs_own_call_to_each_library_counts),
        WRAPPER_TEST(call_in_another_thread_is_not_passed_on),
        WRAPPER_TEST(call_into_another_api_is_the_runtimes_own),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
