/* What was missed is always said, and never becomes a finding. */
#include <errno.h>

#include "support/actor.h"

enum { CHILD = 300, CONTEXT = 0x10, BUFFER = 0x1000 };

static void launch_bare(struct actor *actor)
{
    FEED(actor, EVENT_START, .start = {PROCESS_LAUNCHED, 1});
    actor_load(actor, THE_PROGRAM);
}

static void probe_all(struct actor *actor)
{
    for (enum actor_module module = 0; module < ACTOR_MODULES; module++)
        actor_probe(actor, module);
}

static void process_seen_from_its_start_has_no_gap(void **state)
{
    actor_start(*state, PROCESS_LAUNCHED);
    FEED(*state, EVENT_EXIT);
    assert_false(actor_has_gap(*state, ""));
    assert_int_equal(actor_process(*state)->coverage.libraries->len, 3);
}

static void attach_is_a_gap_and_older_handles_are_unknown(void **state)
{
    actor_start(*state, PROCESS_ATTACHED);
    CALL(*state, clReleaseMemObject, .handle = BUFFER);
    CALL(*state, clReleaseMemObject, .handle = BUFFER);
    CALL(*state, clRetainMemObject, .handle = BUFFER);
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "");
    assert_true(actor_has_gap(*state, "attached"));
}

static void shutdown_after_an_attach_may_not_be_the_last(void **state)
{
    actor_start(*state, PROCESS_ATTACHED);
    CALL(*state, hsa_init);
    CALL(*state, hsa_signal_create, .handle = BUFFER);
    CALL(*state, hsa_shut_down);
    CALL(*state, hsa_signal_destroy, .handle = BUFFER);
    EXPECT_FINDINGS(*state, "");
}

static void late_probes_are_a_gap_that_says_how_late(void **state)
{
    launch_bare(*state);
    actor_load(*state, THE_HSA);
    assert_true(actor_has_gap(*state, "libhsa-runtime64.so.1 was not probed in time"));
    actor_wait(*state, 3);
    actor_probe(*state, THE_HSA);
    assert_true(actor_has_gap(*state, "was probed 3.0 ms after it was loaded"));
    assert_false(actor_has_gap(*state, "not probed in time"));
}

static void loader_that_is_probed_before_its_driver_loads_missed_nothing(void **state)
{
    launch_bare(*state);
    actor_load(*state, THE_LOADER);
    actor_probe(*state, THE_LOADER);
    actor_load(*state, THE_DRIVER);
    assert_false(actor_has_gap(*state, ""));
}

static void loader_that_is_probed_after_its_driver_loads_is_a_gap(void **state)
{
    launch_bare(*state);
    actor_load(*state, THE_LOADER);
    actor_load(*state, THE_DRIVER);
    actor_probe(*state, THE_LOADER);
    assert_true(actor_has_gap(*state, "libOpenCL.so.1 was probed"));
}

static void calls_do_not_count_until_all_probes_are_in_place(void **state)
{
    launch_bare(*state);
    actor_load(*state, THE_HSA);
    CALL(*state, hsa_signal_create, .handle = BUFFER);
    actor_probe(*state, THE_HSA);
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "");
}

static void failed_probes_are_a_gap_with_the_cause(void **state)
{
    struct actor *actor = *state;

    launch_bare(actor);
    actor_load(actor, THE_HSA);
    FEED(actor, EVENT_PROBES, .probes = {actor->modules[THE_HSA]->key, THE_HSA, API_HSA, .error = EMFILE});
    assert_true(actor_has_gap(actor, g_strerror(EMFILE)));
    assert_int_equal(actor_process(actor)->coverage.libraries->len, 0);
}

static void child_that_execs_has_missed_nothing(void **state)
{
    actor_start(*state, PROCESS_LAUNCHED);
    actor_fork(*state, CHILD, PROCESS_FORKED);
    probe_all(*state);
    assert_true(actor_has_gap(*state, "after the fork"));
    FEED(*state, EVENT_EXEC);
    actor_load(*state, THE_HSA);
    assert_false(actor_has_gap(*state, ""));
}

static void vforked_child_cannot_have_called_a_runtime(void **state)
{
    actor_start(*state, PROCESS_LAUNCHED);
    actor_fork(*state, CHILD, PROCESS_VFORKED);
    FEED(*state, EVENT_EXIT);
    assert_false(actor_has_gap(*state, ""));
}

static void child_does_not_leak_its_parents_handles(void **state)
{
    struct actor *actor = *state;

    actor_start(actor, PROCESS_LAUNCHED);
    CALL(actor, clCreateBuffer, .handle = BUFFER);
    actor_fork(actor, CHILD, PROCESS_FORKED);
    FEED(actor, EVENT_EXIT);
    EXPECT_FINDINGS(actor, "");
    actor->pid = ACTOR_PID;
    EXPECT_FINDINGS(actor, "note handle-leak 1");
}

static void child_may_use_only_runtimes_that_its_parent_did_not_start(void **state)
{
    actor_start(*state, PROCESS_LAUNCHED);
    CALL(*state, clGetPlatformIDs);
    actor_fork(*state, CHILD, PROCESS_FORKED);
    probe_all(*state);
    CALL(*state, hsa_init);
    EXPECT_FINDINGS(*state, "");
    CALL(*state, clGetPlatformIDs);
    EXPECT_FINDINGS(*state, "error fork-after-init 1");
}

static void exec_ends_the_old_programs_handles(void **state)
{
    actor_start(*state, PROCESS_LAUNCHED);
    CALL(*state, clCreateContext, .handle = CONTEXT);
    CALL(*state, clCreateBuffer, .handle = BUFFER, .parent = CONTEXT);
    CALL(*state, clReleaseContext, .handle = CONTEXT);
    FEED(*state, EVENT_EXEC);
    CALL(*state, clReleaseContext, .handle = CONTEXT);
    FEED(*state, EVENT_EXIT);
    EXPECT_FINDINGS(*state, "warning handle-leak 1");
}

static void reused_pid_is_a_new_process(void **state)
{
    actor_start(*state, PROCESS_LAUNCHED);
    const struct process *first = actor_process(*state);
    CALL(*state, clCreateBuffer, .handle = BUFFER);
    actor_start(*state, PROCESS_LAUNCHED);
    assert_int_equal(first->state, PROCESS_VANISHED);
    EXPECT_FINDINGS(*state, "");
}

static void fault_after_a_loss_is_still_found(void **state)
{
    actor_start(*state, PROCESS_LAUNCHED);
    FEED(*state, EVENT_LOSS, .lost = 3);
    FEED(*state, EVENT_LOSS, .lost = 4);
    CALL(*state, clCreateBuffer, .handle = BUFFER);
    CALL(*state, clReleaseMemObject, .handle = BUFFER);
    CALL(*state, clReleaseMemObject, .handle = BUFFER);
    EXPECT_FINDINGS(*state, "error double-release 1");
    assert_true(actor_has_gap(*state, "7 events were lost"));
}

static void record_event(void *events, const struct event *event)
{
    g_array_append_vals(events, event, 1);
}

/* Uses the same few addresses over and over. */
static void act_correctly(struct actor *actor)
{
    for (pid_t tid = CHILD; tid < CHILD + 2; tid++) {
        CALL(actor, hsa_init);
        CALL(actor, hsa_signal_create, .handle = BUFFER);
        CALL(actor, hsa_init);
        CALL(actor, pthread_create);
        FEED(actor, EVENT_THREAD_START, .thread_start = {tid, 0x7000, 0x72d0});
        CALL(actor, clCreateBuffer, .handle = BUFFER);
        CALL(actor, clRetainMemObject, .handle = BUFFER);
        CALL(actor, hsa_shut_down);
        CALL(actor, clReleaseMemObject, .handle = BUFFER);
        CALL(actor, clReleaseMemObject, .handle = BUFFER);
        CALL(actor, pthread_join, .handle = 0x7000);
        FEED(actor, EVENT_THREAD_EXIT, .tid = tid);
        CALL(actor, hsa_signal_destroy, .handle = BUFFER);
        CALL(actor, hsa_shut_down);
    }
}

static void replay_without(struct actor *actor, const GArray *events, guint first, guint end)
{
    static const uint64_t handle = BUFFER;

    actor_start(actor, PROCESS_LAUNCHED);
    for (guint i = 0; i < events->len; i++) {
        struct event event = g_array_index(events, struct event, i);
        /* What they pointed to was only borrowed. */
        if (event.type == EVENT_RETURN)
            event.returned.handles = &handle;
        if (i == first)
            FEED(actor, EVENT_LOSS, .lost = end - first);
        if (i < first || i >= end)
            actor_feed(actor, event);
    }
    FEED(actor, EVENT_EXIT);
}

static void no_stretch_of_lost_events_makes_a_finding(void **state)
{
    g_autoptr(GArray) events = g_array_new(false, false, sizeof(struct event));
    struct actor *actor = *state;

    actor_start(actor, PROCESS_LAUNCHED);
    analysis_listen(actor->analysis, (struct listener){.context = events, .event = record_event});
    act_correctly(actor);
    g_array_set_size(actor->analysis->listeners, 1);
    assert_true(events->len > 30);
    for (guint first = 0; first < events->len; first++) {
        for (guint end = first + 1; end <= events->len; end++) {
            replay_without(actor, events, first, end);
            g_autofree char *summary = actor_summary(actor);
            if (*summary)
                fail_msg("losing events %u to %u gives %s", first, end - 1, summary);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNSTARTED_TEST(process_seen_from_its_start_has_no_gap),
        UNSTARTED_TEST(attach_is_a_gap_and_older_handles_are_unknown),
        UNSTARTED_TEST(shutdown_after_an_attach_may_not_be_the_last),
        UNSTARTED_TEST(late_probes_are_a_gap_that_says_how_late),
        UNSTARTED_TEST(loader_that_is_probed_before_its_driver_loads_missed_nothing),
        UNSTARTED_TEST(loader_that_is_probed_after_its_driver_loads_is_a_gap),
        UNSTARTED_TEST(calls_do_not_count_until_all_probes_are_in_place),
        UNSTARTED_TEST(failed_probes_are_a_gap_with_the_cause),
        UNSTARTED_TEST(child_that_execs_has_missed_nothing),
        UNSTARTED_TEST(vforked_child_cannot_have_called_a_runtime),
        UNSTARTED_TEST(child_does_not_leak_its_parents_handles),
        UNSTARTED_TEST(child_may_use_only_runtimes_that_its_parent_did_not_start),
        UNSTARTED_TEST(exec_ends_the_old_programs_handles),
        UNSTARTED_TEST(reused_pid_is_a_new_process),
        UNSTARTED_TEST(fault_after_a_loss_is_still_found),
        UNSTARTED_TEST(no_stretch_of_lost_events_makes_a_finding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
