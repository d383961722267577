/* When live handles are a warning, and when they are only a note. */
#include <signal.h>
#include <string.h>

#include "support/actor.h"

enum { CONTEXT = 0x10, QUEUE = 0x20, TEMPORARY = 0x30, FIRST = 0x1000 };
enum { KEPT_LINE = 1, TEMPORARY_LINE, OTHER_LINE };

static void keep(struct actor *actor, uint64_t number)
{
    CALL(actor, clCreateBuffer, .handle = FIRST + number, .bytes = 100, .line = KEPT_LINE);
}

static void let_go(struct actor *actor, uint64_t number)
{
    CALL(actor, clReleaseMemObject, .handle = FIRST + number);
}

static void use_temporary(struct actor *actor)
{
    CALL(actor, clCreateBuffer, .handle = TEMPORARY, .line = TEMPORARY_LINE);
    CALL(actor, clReleaseMemObject, .handle = TEMPORARY);
}

static void leak_while_working(struct actor *actor, unsigned count, uint64_t gap_ms)
{
    for (unsigned i = 0; i < count; i++) {
        keep(actor, i);
        use_temporary(actor);
        actor_wait(actor, gap_ms);
    }
}

/* Keeps the latest `size` buffers, and makes one every 10 ms. */
static void turn_ring(struct actor *actor, unsigned size, unsigned first, unsigned end)
{
    for (unsigned i = first; i < end; i++) {
        if (i >= size)
            let_go(actor, i - size);
        keep(actor, i);
        actor_wait(actor, 10);
    }
}

static void leave_event_on_released_queue(struct actor *actor)
{
    CALL(actor, clCreateContext, .handle = CONTEXT);
    CALL(actor, clCreateCommandQueue, .handle = QUEUE, .parent = CONTEXT);
    CALL(actor, clEnqueueMarkerWithWaitList, .handle = FIRST, .parent = QUEUE);
    CALL(actor, clReleaseCommandQueue, .handle = QUEUE);
    CALL(actor, clReleaseContext, .handle = CONTEXT);
}

static const struct finding *first_finding(struct actor *actor)
{
    return actor_findings(actor)->pdata[0];
}

static void weights_kept_for_life_are_a_note(void **state)
{
    for (unsigned i = 0; i < 100; i++) {
        keep(*state, i);
        if (i == 50)
            use_temporary(*state);
    }
    for (unsigned i = 0; i < 100; i++) {
        use_temporary(*state);
        actor_wait(*state, 100);
    }
    EXPECT_FINDINGS(*state, "note handle-leak 100");
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "note handle-leak 100");
}

static void ten_survivors_amid_releases_are_a_warning(void **state)
{
    leak_while_working(*state, 10, 0);
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "warning handle-leak 10");
    assert_false(first_finding(*state)->is_growth);
}

static void nine_survivors_are_a_note(void **state)
{
    leak_while_working(*state, 9, 0);
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "note handle-leak 9");
}

static void releases_of_another_type_make_no_leak(void **state)
{
    for (unsigned i = 0; i < 20; i++) {
        keep(*state, i);
        CALL(*state, clCreateUserEvent, .handle = TEMPORARY);
        CALL(*state, clReleaseEvent, .handle = TEMPORARY);
    }
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "note handle-leak 20");
}

static void survivor_that_pins_released_parents_is_a_warning_at_exit(void **state)
{
    leave_event_on_released_queue(*state);
    EXPECT_FINDINGS(*state, "note handle-leak 1");
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "warning handle-leak 1");
    assert_non_null(strstr(first_finding(*state)->message, "keeps its command queue and context alive"));
}

static void killed_process_might_have_cleaned_up(void **state)
{
    leave_event_on_released_queue(*state);
    FEED(*state, EVENT_EXIT, .exit.status = SIGTERM);
    EXPECT_FINDINGS(*state, "note handle-leak 1");
}

static void handle_under_the_last_shutdown_is_a_warning(void **state)
{
    CALL(*state, hsa_init);
    CALL(*state, hsa_init);
    CALL(*state, hsa_signal_create, .handle = FIRST);
    CALL(*state, hsa_shut_down);
    EXPECT_FINDINGS(*state, "note handle-leak 1");
    CALL(*state, hsa_shut_down);
    EXPECT_FINDINGS(*state, "warning handle-leak 1");
}

static void restarted_runtime_may_hand_out_a_leaked_value_again(void **state)
{
    for (int life = 0; life < 2; life++) {
        CALL(*state, hsa_init);
        CALL(*state, hsa_signal_create, .handle = FIRST);
        if (life)
            CALL(*state, hsa_signal_destroy, .handle = FIRST);
        CALL(*state, hsa_shut_down);
    }
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "warning handle-leak 1");
}

static void runtimes_own_handles_are_not_the_programs_leak(void **state)
{
    for (unsigned i = 0; i < 50; i++) {
        CALL(*state, hsa_signal_create, .handle = FIRST + i, .caller = THE_HIP);
        actor_wait(*state, 100);
    }
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "");
    assert_int_equal(actor_totals(*state, "hsa_signal_create", true).live, 50);
}

/* They may come from many sites, or be a runtime's own. */
static void handles_whose_stacks_were_lost_do_not_pile_up(void **state)
{
    for (unsigned i = 0; i < 50; i++) {
        CALL(*state, hsa_signal_create, .handle = FIRST + i, .caller = THE_HIP, .has_no_stack = true);
        CALL(*state, hsa_signal_create, .handle = TEMPORARY, .caller = THE_HIP, .has_no_stack = true);
        CALL(*state, hsa_signal_destroy, .handle = TEMPORARY, .caller = THE_HIP, .has_no_stack = true);
        actor_wait(*state, 100);
    }
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "note handle-leak 50");
}

static void leak_names_the_retain_that_no_release_answers(void **state)
{
    struct act unmatched = {"clRetainMemObject", FIRST, .line = OTHER_LINE};

    keep(*state, 0);
    CALL(*state, clRetainMemObject, .handle = FIRST, .line = TEMPORARY_LINE);
    actor_call(*state, unmatched);
    CALL(*state, clReleaseMemObject, .handle = FIRST, .line = TEMPORARY_LINE);
    CALL(*state, clReleaseMemObject, .handle = FIRST, .line = KEPT_LINE);
    const GArray *stacks = first_finding(*state)->stacks;
    assert_int_equal(stacks->len, 2);
    assert_string_equal(g_array_index(stacks, struct finding_stack, 1).role, "retained");
    assert_ptr_equal(g_array_index(stacks, struct finding_stack, 1).stack, actor_stack(*state, unmatched));
}

static void steady_leak_in_a_running_process_is_told_once(void **state)
{
    struct actor *actor = *state;

    for (unsigned i = 0; i < 200; i++) {
        keep(actor, i);
        actor_wait(actor, 50);
    }
    EXPECT_FINDINGS(actor, "warning handle-leak 200");
    assert_true(first_finding(actor)->is_growth);
    assert_int_equal(actor->announced, 1);
}

static void quick_leak_in_a_running_process_is_a_warning(void **state)
{
    leak_while_working(*state, 50, 1);
    EXPECT_FINDINGS(*state, "warning handle-leak 50");
}

static void ring_of_buffers_in_flight_is_a_note(void **state)
{
    struct actor *actor = *state;

    turn_ring(actor, 32, 0, 64);
    for (unsigned turn = 64; turn < 1000; turn += 8) {
        turn_ring(actor, 32, turn, turn + 8);
        EXPECT_FINDINGS(actor, "note handle-leak 32");
    }
    assert_int_equal(actor->announced, 0);
}

static void ring_that_once_holds_one_more_is_a_note(void **state)
{
    turn_ring(*state, 32, 0, 900);
    keep(*state, 5000);
    let_go(*state, 5000);
    turn_ring(*state, 32, 900, 1000);
    EXPECT_FINDINGS(*state, "note handle-leak 32");
}

static void full_cache_is_a_note(void **state)
{
    leak_while_working(*state, 64, 10);
    for (unsigned i = 0; i < 100; i++) {
        use_temporary(*state);
        actor_wait(*state, 50);
    }
    EXPECT_FINDINGS(*state, "note handle-leak 64");
}

static void full_cache_that_evicts_is_a_note(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    leak_while_working(*state, 64, 10);
    for (unsigned i = 0; i < 500; i++) {
        unsigned slot = g_rand_int(random) % 64;
        let_go(*state, slot);
        keep(*state, slot);
        actor_wait(*state, 10);
    }
    EXPECT_FINDINGS(*state, "note handle-leak 64");
}

static void batch_that_is_being_released_is_a_note(void **state)
{
    leak_while_working(*state, 100, 1);
    for (unsigned i = 0; i < 50; i++)
        let_go(*state, i);
    EXPECT_FINDINGS(*state, "note handle-leak 50");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ACTOR_TEST(weights_kept_for_life_are_a_note),
        ACTOR_TEST(ten_survivors_amid_releases_are_a_warning),
        ACTOR_TEST(nine_survivors_are_a_note),
        ACTOR_TEST(releases_of_another_type_make_no_leak),
        ACTOR_TEST(survivor_that_pins_released_parents_is_a_warning_at_exit),
        ACTOR_TEST(killed_process_might_have_cleaned_up),
        ACTOR_TEST(handle_under_the_last_shutdown_is_a_warning),
        ACTOR_TEST(restarted_runtime_may_hand_out_a_leaked_value_again),
        ACTOR_TEST(runtimes_own_handles_are_not_the_programs_leak),
        ACTOR_TEST(handles_whose_stacks_were_lost_do_not_pile_up),
        ACTOR_TEST(leak_names_the_retain_that_no_release_answers),
        ACTOR_TEST(steady_leak_in_a_running_process_is_told_once),
        ACTOR_TEST(quick_leak_in_a_running_process_is_a_warning),
        ACTOR_TEST(ring_of_buffers_in_flight_is_a_note),
        ACTOR_TEST(ring_that_once_holds_one_more_is_a_note),
        ACTOR_TEST(full_cache_is_a_note),
        ACTOR_TEST(full_cache_that_evicts_is_a_note),
        ACTOR_TEST(batch_that_is_being_released_is_a_note),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
