/* Which threads owe a join, and when that is a leak. */
#include <signal.h>

#include "support/actor.h"

enum { WORKER = 200, OTHER };

static const char *const joins[] = {"pthread_join", "pthread_timedjoin_np", "pthread_clockjoin_np",
                                    "pthread_tryjoin_np"};

static uint64_t pthread_of(pid_t tid)
{
    return 0x7f0000000000 + (uint64_t)tid * 0x1000;
}

static uint64_t futex_of(pid_t tid)
{
    return pthread_of(tid) + 0x2d0;
}

/* `owner` is the thread whose pthread_t it gets. */
static void clone_as(struct actor *actor, pid_t tid, pid_t owner)
{
    FEED(actor, EVENT_THREAD_START, .thread_start = {tid, pthread_of(owner), futex_of(owner)});
}

static void start(struct actor *actor, pid_t tid)
{
    CALL(actor, pthread_create);
    clone_as(actor, tid, tid);
}

static void finish(struct actor *actor, pid_t tid)
{
    FEED(actor, EVENT_THREAD_EXIT, .tid = tid);
}

static void call_on(struct actor *actor, const char *function, pid_t tid)
{
    actor_call(actor, (struct act){.function = function, .handle = pthread_of(tid)});
}

#define EXPECT_AT_EXIT(actor, expected)                                                                      \
    do {                                                                                                     \
        FEED(actor, EVENT_EXIT);                                                                             \
        EXPECT_FINDINGS(actor, expected);                                                                    \
    } while (0)

static struct thread_totals totals(const struct actor *actor)
{
    return actor_process(actor)->threads.totals;
}

static void finished_threads_that_nobody_joins_leak_by_site(void **state)
{
    for (pid_t tid = WORKER; tid < WORKER + 3; tid++) {
        CALL(*state, pthread_create, .line = tid == WORKER + 2);
        clone_as(*state, tid, tid);
        finish(*state, tid);
    }
    EXPECT_AT_EXIT(*state, "warning thread-leak 2, warning thread-leak 1");
}

static void thread_that_runs_at_exit_is_no_leak(void **state)
{
    start(*state, WORKER);
    EXPECT_AT_EXIT(*state, "");
    assert_int_equal(process_threads_running(actor_process(*state)), 1);
}

static void every_join_counts_before_or_after_the_thread_ends(void **state)
{
    pid_t tid = WORKER;

    for (size_t i = 0; i < ARRAY_SIZE(joins); i++, tid += 2) {
        start(*state, tid);
        finish(*state, tid);
        call_on(*state, joins[i], tid);
        start(*state, tid + 1);
        call_on(*state, joins[i], tid + 1);
        finish(*state, tid + 1);
    }
    EXPECT_AT_EXIT(*state, "");
    assert_int_equal(totals(*state).joined, 2 * ARRAY_SIZE(joins));
}

static void refused_join_leaves_the_debt(void **state)
{
    start(*state, WORKER);
    call_on(*state, "pthread_tryjoin_np", WORKER);
    finish(*state, WORKER);
    FEED(*state, EVENT_JOIN_FAILED);
    EXPECT_AT_EXIT(*state, "warning thread-leak 1");
    assert_int_equal(totals(*state).joined, 0);
}

static void join_that_succeeds_after_refusals_counts_once(void **state)
{
    start(*state, WORKER);
    for (int i = 0; i < 3; i++) {
        call_on(*state, "pthread_tryjoin_np", WORKER);
        FEED(*state, EVENT_JOIN_FAILED);
    }
    finish(*state, WORKER);
    call_on(*state, "pthread_tryjoin_np", WORKER);
    EXPECT_AT_EXIT(*state, "");
    assert_int_equal(totals(*state).joined, 1);
}

static void join_that_times_out_leaves_the_debt(void **state)
{
    start(*state, WORKER);
    call_on(*state, "pthread_timedjoin_np", WORKER);
    FEED(*state, EVENT_JOIN_FAILED, .join_futex = futex_of(WORKER));
    finish(*state, WORKER);
    EXPECT_AT_EXIT(*state, "warning thread-leak 1");
}

static void timeout_on_another_word_does_not_undo_a_join(void **state)
{
    start(*state, WORKER);
    call_on(*state, "pthread_timedjoin_np", WORKER);
    finish(*state, WORKER);
    FEED(*state, EVENT_JOIN_FAILED, .join_futex = futex_of(OTHER));
    EXPECT_AT_EXIT(*state, "");
}

static void cancelled_joiner_leaves_the_debt(void **state)
{
    struct actor *actor = *state;

    start(actor, WORKER);
    start(actor, OTHER);
    actor->tid = OTHER;
    call_on(actor, "pthread_join", WORKER);
    actor->tid = ACTOR_PID;
    finish(actor, OTHER);
    call_on(actor, "pthread_join", OTHER);
    finish(actor, WORKER);
    EXPECT_AT_EXIT(actor, "warning thread-leak 1");
}

static void thread_cannot_join_itself_but_can_detach_itself(void **state)
{
    struct actor *actor = *state;

    start(actor, WORKER);
    start(actor, OTHER);
    actor->tid = WORKER;
    call_on(actor, "pthread_join", WORKER);
    actor->tid = OTHER;
    call_on(actor, "pthread_detach", OTHER);
    finish(actor, WORKER);
    finish(actor, OTHER);
    actor->tid = ACTOR_PID;
    EXPECT_AT_EXIT(actor, "warning thread-leak 1");
    assert_int_equal(totals(actor).detached, 1);
}

static void every_way_to_detach_counts(void **state)
{
    start(*state, WORKER);
    finish(*state, WORKER);
    call_on(*state, "pthread_detach", WORKER);
    CALL(*state, pthread_create, .is_detached = true);
    clone_as(*state, OTHER, OTHER);
    CALL(*state, pthread_setattr_default_np, .is_detached = true);
    start(*state, OTHER + 1);
    finish(*state, OTHER);
    finish(*state, OTHER + 1);
    EXPECT_AT_EXIT(*state, "");
    assert_int_equal(totals(*state).detached, 3);
}

static void joinable_attributes_override_a_detached_default(void **state)
{
    CALL(*state, pthread_setattr_default_np, .is_detached = true);
    CALL(*state, pthread_create, .has_attributes = true);
    clone_as(*state, WORKER, WORKER);
    finish(*state, WORKER);
    EXPECT_AT_EXIT(*state, "warning thread-leak 1");
}

static void thread_that_pthread_create_takes_back_is_no_leak(void **state)
{
    CALL(*state, pthread_create, .has_attributes = true);
    clone_as(*state, WORKER, WORKER);
    FEED(*state, EVENT_THREAD_SETUP_FAILED);
    finish(*state, WORKER);
    EXPECT_AT_EXIT(*state, "");
}

static void join_does_not_cover_the_next_thread_with_its_pthread_t(void **state)
{
    start(*state, WORKER);
    call_on(*state, "pthread_join", WORKER);
    finish(*state, WORKER);
    CALL(*state, pthread_create);
    clone_as(*state, OTHER, WORKER);
    finish(*state, OTHER);
    EXPECT_AT_EXIT(*state, "warning thread-leak 1");
    assert_int_equal(totals(*state).joined, 1);
}

static void pthread_t_that_comes_back_proves_an_unseen_join(void **state)
{
    start(*state, WORKER);
    finish(*state, WORKER);
    CALL(*state, pthread_create);
    clone_as(*state, OTHER, WORKER);
    EXPECT_AT_EXIT(*state, "");
}

static void reused_tid_does_not_hide_a_leak(void **state)
{
    start(*state, WORKER);
    finish(*state, WORKER);
    CALL(*state, pthread_create);
    clone_as(*state, WORKER, OTHER);
    call_on(*state, "pthread_join", OTHER);
    finish(*state, WORKER);
    EXPECT_AT_EXIT(*state, "warning thread-leak 1");
}

static void thread_of_an_unseen_call_is_a_gap_and_no_leak(void **state)
{
    clone_as(*state, WORKER, WORKER);
    finish(*state, WORKER);
    EXPECT_AT_EXIT(*state, "");
    assert_true(actor_has_gap(*state, "1 thread was started by no pthread_create"));
}

static void loss_clears_older_debts_and_not_later_ones(void **state)
{
    start(*state, WORKER);
    start(*state, OTHER);
    finish(*state, WORKER);
    FEED(*state, EVENT_LOSS, .lost = 1);
    finish(*state, OTHER);
    start(*state, OTHER + 1);
    finish(*state, OTHER + 1);
    EXPECT_AT_EXIT(*state, "warning thread-leak 1");
}

static void killed_process_might_have_joined_its_pool(void **state)
{
    for (pid_t tid = WORKER; tid < WORKER + 50; tid++)
        start(*state, tid);
    for (pid_t tid = WORKER; tid < WORKER + 50; tid++)
        finish(*state, tid);
    FEED(*state, EVENT_EXIT, .exit.status = SIGTERM);
    EXPECT_FINDINGS(*state, "note thread-leak 50");
}

static void unjoined_thread_for_each_request_is_a_warning_at_once(void **state)
{
    struct actor *actor = *state;

    for (pid_t tid = WORKER; tid < WORKER + 50; tid++) {
        start(actor, tid);
        finish(actor, tid);
        actor_wait(actor, 100);
    }
    EXPECT_FINDINGS(actor, "warning thread-leak 50");
    assert_int_equal(actor->announced, 1);
}

static void running_threads_that_pile_up_are_growth(void **state)
{
    for (pid_t tid = WORKER; tid < WORKER + 50; tid++) {
        start(*state, tid);
        actor_wait(*state, 100);
    }
    EXPECT_FINDINGS(*state, "warning thread-growth 50");
}

static void threads_whose_ends_may_be_lost_do_not_pile_up(void **state)
{
    for (pid_t tid = WORKER; tid < WORKER + 50; tid++) {
        start(*state, tid);
        FEED(*state, EVENT_LOSS, .lost = 2);
        actor_wait(*state, 100);
    }
    EXPECT_FINDINGS(*state, "");
}

static void fixed_pool_is_no_growth(void **state)
{
    for (pid_t tid = WORKER; tid < WORKER + 50; tid++)
        start(*state, tid);
    actor_wait(*state, 5000);
    EXPECT_FINDINGS(*state, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ACTOR_TEST(finished_threads_that_nobody_joins_leak_by_site),
        ACTOR_TEST(thread_that_runs_at_exit_is_no_leak),
        ACTOR_TEST(every_join_counts_before_or_after_the_thread_ends),
        ACTOR_TEST(refused_join_leaves_the_debt),
        ACTOR_TEST(join_that_succeeds_after_refusals_counts_once),
        ACTOR_TEST(join_that_times_out_leaves_the_debt),
        ACTOR_TEST(timeout_on_another_word_does_not_undo_a_join),
        ACTOR_TEST(cancelled_joiner_leaves_the_debt),
        ACTOR_TEST(thread_cannot_join_itself_but_can_detach_itself),
        ACTOR_TEST(every_way_to_detach_counts),
        ACTOR_TEST(joinable_attributes_override_a_detached_default),
        ACTOR_TEST(thread_that_pthread_create_takes_back_is_no_leak),
        ACTOR_TEST(join_does_not_cover_the_next_thread_with_its_pthread_t),
        ACTOR_TEST(pthread_t_that_comes_back_proves_an_unseen_join),
        ACTOR_TEST(reused_tid_does_not_hide_a_leak),
        ACTOR_TEST(thread_of_an_unseen_call_is_a_gap_and_no_leak),
        ACTOR_TEST(loss_clears_older_debts_and_not_later_ones),
        ACTOR_TEST(killed_process_might_have_joined_its_pool),
        ACTOR_TEST(unjoined_thread_for_each_request_is_a_warning_at_once),
        ACTOR_TEST(running_threads_that_pile_up_are_growth),
        ACTOR_TEST(threads_whose_ends_may_be_lost_do_not_pile_up),
        ACTOR_TEST(fixed_pool_is_no_growth),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
