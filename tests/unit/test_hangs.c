/* The wait graph and the hang check, fed with looks at made-up threads. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "check/analysis.h"
#include "check/hangs.h"

enum { PID = 100, THREADS = 4, LOOKS_TO_HANG = 20 };
#define PERIOD_NS (NS_PER_SECOND / 2)

static struct catalog *catalog;
static struct analysis *analysis;
static struct thread_look threads[THREADS];
static bool keeps_running[THREADS];
static bool is_dying;
static uint64_t now;
static int announcements;

static void count_announcement(UNUSED void *context, UNUSED const struct dossier *dossier,
                               UNUSED const struct finding *finding)
{
    announcements++;
}

static void start_process(enum process_origin origin)
{
    analysis_feed(analysis, &(struct event){EVENT_START, PID, PID, now, .start.origin = origin});
}

/* Every thread starts as idle, with a stack of its own. */
static int set_up(UNUSED void **state)
{
    catalog = catalog_new(100);
    analysis = analysis_new(catalog, (struct model_limits){100, 100},
                            (struct check_settings){LOOKS_TO_HANG * PERIOD_NS, 300 * NS_PER_SECOND});
    analysis_listen(analysis, (struct listener){.finding = count_announcement});
    const struct module *module =
        catalog_add_module(catalog, &(struct module){.path = "/app", .roles = ROLE_PROGRAM});
    for (int i = 0; i < THREADS; i++) {
        const struct place *place = catalog_place(catalog, module, (uint64_t)i, PLACE_EXACT);
        threads[i] = (struct thread_look){.tid = PID + i,
                                          .wait = WAIT_CONDITION,
                                          .name = "app",
                                          .stack = catalog_stack(catalog, &place, 1, false)};
        keeps_running[i] = false;
    }
    now = NS_PER_SECOND;
    announcements = 0;
    is_dying = false;
    start_process(PROCESS_LAUNCHED);
    return 0;
}

static int tear_down(UNUSED void **state)
{
    analysis_free(analysis);
    catalog_free(catalog);
    return 0;
}

static void set_wait(int thread, enum wait_kind wait)
{
    threads[thread].wait = (uint8_t)wait;
    threads[thread].owner = 0;
    threads[thread].address = 0;
    threads[thread].run_time++;
}

static void wait_for(int thread, enum wait_kind wait, int owner)
{
    set_wait(thread, wait);
    threads[thread].owner = PID + owner;
    threads[thread].address = 0x1000 + 64 * (uint64_t)owner;
}

static void wait_for_gone_owner(int thread)
{
    set_wait(thread, WAIT_MUTEX);
    threads[thread].address = 0x2000;
    threads[thread].owner_gone = true;
}

static void look(int times)
{
    while (times--) {
        for (int i = 0; i < THREADS; i++)
            threads[i].run_time += keeps_running[i];
        now += PERIOD_NS;
        analysis_feed(analysis,
                      &(struct event){EVENT_THREADS, PID, PID, now, .threads = {threads, THREADS, is_dying}});
    }
}

static struct dossier *dossier(void)
{
    return analysis_running(analysis, PID);
}

static void expect_nothing(void)
{
    assert_int_equal(dossier()->findings.all->len, 0);
}

static const struct finding *expect_one(enum finding_kind kind, enum severity severity)
{
    assert_int_equal(dossier()->findings.all->len, 1);
    const struct finding *finding = dossier()->findings.all->pdata[0];
    assert_int_equal(finding->kind, kind);
    assert_int_equal(finding->severity, severity);
    return finding;
}

static size_t findings_if_it_ended_now(void)
{
    struct findings standing;

    findings_init(&standing);
    dossier_judge(dossier(), &standing);
    size_t count = standing.all->len;
    findings_clear(&standing);
    return count;
}

static void close_cycle(void)
{
    wait_for(1, WAIT_MUTEX, 2);
    wait_for(2, WAIT_MUTEX, 1);
}

static void cycle_is_announced_once_when_hang_after_has_passed(UNUSED void **state)
{
    close_cycle();
    look(LOOKS_TO_HANG);
    expect_nothing();
    look(1);
    assert_int_equal(announcements, 1);
    look(LOOKS_TO_HANG);
    assert_int_equal(expect_one(FINDING_DEADLOCK, SEVERITY_ERROR)->count, 2);
    assert_int_equal(announcements, 1);
}

static void cycle_needs_a_second_look(UNUSED void **state)
{
    close_cycle();
    look(1);
    assert_int_equal(findings_if_it_ended_now(), 0);
    look(1);
    assert_int_equal(findings_if_it_ended_now(), 1);
}

static void threads_behind_a_cycle_are_stuck_but_a_joiner_is_not(UNUSED void **state)
{
    close_cycle();
    wait_for(0, WAIT_JOIN, 1);
    wait_for(3, WAIT_MUTEX, 1);
    look(LOOKS_TO_HANG + 1);
    assert_int_equal(expect_one(FINDING_DEADLOCK, SEVERITY_ERROR)->count, 2);
    assert_int_equal(hangs_count_stuck(dossier()), 3);
}

static void cycle_outlasts_looks_that_catch_a_signal_handler(UNUSED void **state)
{
    close_cycle();
    for (int i = 0; i < LOOKS_TO_HANG; i++) {
        look(1);
        set_wait(1, WAIT_NONE);
        look(2);
        wait_for(1, WAIT_MUTEX, 2);
    }
    expect_one(FINDING_DEADLOCK, SEVERITY_ERROR);
    assert_int_equal(announcements, 1);
}

static void waits_that_are_never_seen_together_are_no_cycle(UNUSED void **state)
{
    for (int i = 0; i < 2 * LOOKS_TO_HANG; i++) {
        wait_for(1 + i % 2, WAIT_MUTEX, 2 - i % 2);
        set_wait(2 - i % 2, WAIT_NONE);
        look(1);
        assert_int_equal(findings_if_it_ended_now(), 0);
    }
    expect_nothing();
}

static void deadlock_that_another_thread_unlocks_becomes_a_note(UNUSED void **state)
{
    wait_for(1, WAIT_MUTEX, 1);
    look(LOOKS_TO_HANG + 1);
    set_wait(1, WAIT_SYSCALL);
    look(LOOKS_TO_HANG);
    expect_one(FINDING_DEADLOCK, SEVERITY_NOTE);
    assert_int_equal(hangs_count_stuck(dossier()), 0);
}

static void cycle_with_an_inferred_owner_is_a_hang(UNUSED void **state)
{
    close_cycle();
    threads[1].wait = WAIT_ONCE;
    look(LOOKS_TO_HANG + 1);
    expect_one(FINDING_HANG, SEVERITY_WARNING);
}

static void hang_that_clears_tells_its_length_and_can_come_back(UNUSED void **state)
{
    wait_for(1, WAIT_MUTEX, 2);
    look(30);
    set_wait(1, WAIT_SLEEP);
    look(2);
    assert_non_null(strstr(expect_one(FINDING_HANG, SEVERITY_NOTE)->message, "cleared after 15"));
    wait_for(1, WAIT_MUTEX, 2);
    look(30);
    assert_int_equal(expect_one(FINDING_HANG, SEVERITY_WARNING)->count, 2);
    assert_int_equal(announcements, 3);
}

static const struct finding *hang_and_wake_up(void)
{
    wait_for(1, WAIT_MUTEX, 2);
    look(30);
    set_wait(1, WAIT_NONE);
    look(1);
    return expect_one(FINDING_HANG, SEVERITY_WARNING);
}

static void end_process(uint32_t status)
{
    analysis_feed(analysis, &(struct event){EVENT_EXIT, PID, PID, now, .exit.status = status});
}

static void hang_stands_if_a_fatal_signal_woke_the_waiter(UNUSED void **state)
{
    const struct finding *hang = hang_and_wake_up();

    is_dying = true;
    look(LOOKS_TO_HANG);
    end_process(SIGABRT);
    assert_int_equal(hang->severity, SEVERITY_WARNING);
    assert_int_equal(announcements, 1);
}

static void hang_clears_if_the_process_exits_before_the_next_look(UNUSED void **state)
{
    const struct finding *hang = hang_and_wake_up();

    end_process(0);
    assert_int_equal(hang->severity, SEVERITY_NOTE);
}

static void lock_that_is_held_through_a_core_dump_is_no_hang(UNUSED void **state)
{
    wait_for(1, WAIT_MUTEX, 2);
    set_wait(2, WAIT_NONE);
    look(1);
    is_dying = true;
    look(3 * LOOKS_TO_HANG);
    expect_nothing();
}

static void waiter_that_keeps_running_is_not_stuck(UNUSED void **state)
{
    wait_for(1, WAIT_MUTEX, 2);
    keeps_running[1] = true;
    look(3 * LOOKS_TO_HANG);
    expect_nothing();
}

static void follower_that_sleeps_through_a_change_of_hands_is_not_stuck(UNUSED void **state)
{
    wait_for(1, WAIT_MUTEX, 2);
    set_wait(2, WAIT_SYSCALL);
    look(3 * LOOKS_TO_HANG);
    threads[1].owner = 0;
    look(1);
    threads[1].owner = PID + 3;
    set_wait(3, WAIT_NONE);
    look(LOOKS_TO_HANG - 1);
    expect_nothing();
}

static void leader_that_is_caught_running_has_all_of_hang_after(UNUSED void **state)
{
    wait_for(1, WAIT_MUTEX, 2);
    set_wait(2, WAIT_SYSCALL);
    look(3 * LOOKS_TO_HANG);
    set_wait(2, WAIT_NONE);
    look(LOOKS_TO_HANG - 1);
    expect_nothing();
    look(1);
    expect_one(FINDING_HANG, SEVERITY_WARNING);
}

static void time_that_is_spent_stopped_does_not_count(UNUSED void **state)
{
    wait_for(1, WAIT_MUTEX, 2);
    look(LOOKS_TO_HANG - 1);
    set_wait(2, WAIT_STOPPED);
    look(3 * LOOKS_TO_HANG);
    set_wait(2, WAIT_NONE);
    look(LOOKS_TO_HANG - 1);
    expect_nothing();
}

static void time_without_looks_does_not_count(UNUSED void **state)
{
    wait_for(1, WAIT_MUTEX, 2);
    look(3);
    now += 600 * NS_PER_SECOND;
    look(3);
    expect_nothing();
}

static void waiters_for_one_exited_owner_are_one_finding(UNUSED void **state)
{
    for (int i = 1; i < THREADS; i++)
        wait_for_gone_owner(i);
    look(LOOKS_TO_HANG + 1);
    expect_one(FINDING_DEADLOCK, SEVERITY_ERROR);
    assert_int_equal(hangs_count_stuck(dossier()), THREADS - 1);
}

static void missing_owner_in_a_forked_child_proves_nothing_for_a_later_thread(UNUSED void **state)
{
    start_process(PROCESS_FORKED);
    wait_for_gone_owner(1);
    look(LOOKS_TO_HANG + 1);
    expect_one(FINDING_HANG, SEVERITY_WARNING);
}

static void looks_without_stacks_or_with_unknown_owners_do_no_harm(UNUSED void **state)
{
    close_cycle();
    wait_for(3, WAIT_MUTEX, 77);
    for (int i = 0; i < THREADS; i++) {
        threads[i].stack = NULL;
        threads[i].name = NULL;
    }
    look(LOOKS_TO_HANG + 1);
    expect_one(FINDING_DEADLOCK, SEVERITY_ERROR);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(cycle_is_announced_once_when_hang_after_has_passed),
        TEST(cycle_needs_a_second_look),
        TEST(threads_behind_a_cycle_are_stuck_but_a_joiner_is_not),
        TEST(cycle_outlasts_looks_that_catch_a_signal_handler),
        TEST(waits_that_are_never_seen_together_are_no_cycle),
        TEST(deadlock_that_another_thread_unlocks_becomes_a_note),
        TEST(cycle_with_an_inferred_owner_is_a_hang),
        TEST(hang_that_clears_tells_its_length_and_can_come_back),
        TEST(hang_stands_if_a_fatal_signal_woke_the_waiter),
        TEST(hang_clears_if_the_process_exits_before_the_next_look),
        TEST(lock_that_is_held_through_a_core_dump_is_no_hang),
        TEST(waiter_that_keeps_running_is_not_stuck),
        TEST(follower_that_sleeps_through_a_change_of_hands_is_not_stuck),
        TEST(leader_that_is_caught_running_has_all_of_hang_after),
        TEST(time_that_is_spent_stopped_does_not_count),
        TEST(time_without_looks_does_not_count),
        TEST(waiters_for_one_exited_owner_are_one_finding),
        TEST(missing_owner_in_a_forked_child_proves_nothing_for_a_later_thread),
        TEST(looks_without_stacks_or_with_unknown_owners_do_no_harm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
