/* What is hard to bring about with real processes: reused PIDs, findings that look alike, and readers
 * that hold on to pages. */
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "export/listen.h"
#include "export/metrics.h"
#include "export/owner.h"
#include "export/pages.h"

enum { PID = 4242, LINGER_NS = 1000, NOBODY = 65534 };

static size_t count_in(const char *text, const char *word)
{
    size_t count = 0;

    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

static bool discard(UNUSED void *context, UNUSED const struct parcel *parcel)
{
    return true;
}

static int open_roster(void **state)
{
    struct analysis *analysis =
        analysis_new(catalog_new(10), (struct model_limits){10, 10}, (struct check_settings){0});

    *state =
        roster_new(analysis, (struct roster_settings){LINGER_NS, 1000}, spool_new(discard, NULL, NULL), NULL);
    return 0;
}

static int close_roster(void **state)
{
    struct roster *roster = *state;
    struct catalog *catalog = roster->analysis->catalog;

    spool_free(roster->log);
    analysis_free(roster->analysis);
    catalog_free(catalog);
    roster_free(roster);
    return 0;
}

static void feed(struct roster *roster, enum event_type type, pid_t pid)
{
    analysis_feed(roster->analysis, &(struct event){.type = type, .pid = pid, .tid = pid, .time = 1});
}

static size_t count_on_page(struct roster *roster, const char *word)
{
    g_autoptr(GString) page = metrics_page(roster);

    return count_in(page->str, word);
}

static void a_reused_pid_never_repeats_a_series(void **state)
{
    const char *series = "gputrace_process_running{pid=\"4242\"";

    feed(*state, EVENT_START, PID);
    feed(*state, EVENT_EXIT, PID);
    assert_int_equal(count_on_page(*state, series), 1);
    feed(*state, EVENT_START, PID);
    assert_int_equal(count_on_page(*state, series), 1);
    feed(*state, EVENT_START, PID); /* the second one's end was lost */
    assert_int_equal(count_on_page(*state, series), 1);
    assert_int_equal(count_on_page(*state, "gputrace_traced_processes 1\n"), 1);
}

static void ended_processes_leave_no_dossier_and_a_bounded_archive(void **state)
{
    struct roster *roster = *state;

    for (pid_t pid = 1; pid <= 500; pid++) {
        feed(roster, EVENT_START, pid);
        feed(roster, EVENT_EXIT, pid);
    }
    roster_tend(roster, LINGER_NS);
    assert_int_equal(roster->analysis->dossiers->len, 0);
    assert_in_range(roster->archive.series_count, 900, 1000);
    assert_int_equal(roster->archive.reports[INTEREST_NONE].length + roster->archive.reports_dropped, 500);
    assert_in_range(roster->archive.reports[INTEREST_NONE].length, 1, 50);
    roster_tend(roster, LINGER_NS + 1);
    assert_int_equal(count_on_page(roster, "pid="), 0);
}

static void a_note_that_becomes_a_warning_counts_once_and_as_a_warning(void **state)
{
    struct roster *roster = *state;

    feed(roster, EVENT_START, PID);
    struct findings *findings = &analysis_running(roster->analysis, PID)->findings;
    struct finding *finding = findings_add_once(findings, FINDING_API_ERROR, 1, (struct finding_key){0});
    roster_tend(roster, 10 * NS_PER_SECOND);
    finding->severity = SEVERITY_WARNING;
    feed(roster, EVENT_EXIT, PID);
    assert_int_equal(roster->findings_total[FINDING_API_ERROR][SEVERITY_WARNING], 1);
    assert_int_equal(roster->findings_total[FINDING_API_ERROR][SEVERITY_NOTE], 0);
}

static void a_hang_that_clears_and_returns_counts_once_and_is_active_only_while_it_lasts(void **state)
{
    const char *active = "kind=\"hang\",severity=\"warning\",module=";
    struct roster *roster = *state;

    feed(roster, EVENT_START, PID);
    struct dossier *dossier = analysis_running(roster->analysis, PID);
    struct finding *hang = findings_add_once(&dossier->findings, FINDING_HANG, 1, (struct finding_key){0});
    for (int turn = 0; turn < 4; turn++) {
        hang->severity = turn % 2 ? SEVERITY_NOTE : SEVERITY_WARNING;
        dossier_announce(dossier, hang);
        assert_int_equal(count_on_page(roster, active), hang->severity == SEVERITY_WARNING);
    }
    feed(roster, EVENT_EXIT, PID);
    assert_int_equal(roster->findings_total[FINDING_HANG][SEVERITY_WARNING], 1);
    assert_int_equal(roster->findings_total[FINDING_HANG][SEVERITY_NOTE], 0);
}

static void findings_that_look_alike_each_count_once(void **state)
{
    struct roster *roster = *state;

    feed(roster, EVENT_START, PID);
    struct dossier *dossier = analysis_running(roster->analysis, PID);
    for (uint64_t count = 1; count <= 3; count++) {
        dossier_announce(dossier, findings_add(&dossier->findings, FINDING_DEADLOCK, 1));
        roster_tend(roster, count * 10 * NS_PER_SECOND);
        assert_int_equal(roster->findings_total[FINDING_DEADLOCK][SEVERITY_ERROR], count);
    }
    feed(roster, EVENT_EXIT, PID);
    assert_int_equal(roster->findings_total[FINDING_DEADLOCK][SEVERITY_ERROR], 3);
}

static void growth_that_pauses_starts_its_wait_again(UNUSED void **state)
{
    struct ledger ledger = {0};
    struct findings findings;

    findings_init(&findings);
    const struct finding *growth = findings_add(&findings, FINDING_MEMORY_GROWTH, 1);
    assert_int_equal(ledger_stood_for(&ledger, growth, 10, 20), 0);
    assert_int_equal(ledger_stood_for(&ledger, growth, 20, 30), 10);
    assert_int_equal(ledger_stood_for(&ledger, growth, 20, 30), 10);
    assert_int_equal(ledger_stood_for(&ledger, growth, 40, 50), 0);
    assert_true(ledger_enter(&ledger, growth));
    findings_clear(&findings);
    ledger_clear(&ledger);
}

static void a_report_never_goes_to_the_next_holder_of_its_pid(UNUSED void **state)
{
    uid_t owner = NOBODY;

    owner_read(&(struct process){.pid = getpid(), .start_time = 1}, &owner);
    assert_int_equal(owner, NOBODY);
    owner_read(&(struct process){.pid = getpid(), .start_time = monotonic_ns()}, &owner);
    assert_int_equal(owner, getuid());
}

struct supplier {
    struct pages *pages;
    atomic_int builds;
    atomic_bool stops;
};

static GString *build_page(void *context, UNUSED enum page_id id)
{
    ((struct supplier *)context)->builds++;
    return g_string_new("page");
}

static void *supply(void *context)
{
    struct supplier *supplier = context;

    while (!supplier->stops) {
        poll(&(struct pollfd){pages_fd(supplier->pages), POLLIN, 0}, 1, 10);
        pages_supply(supplier->pages, build_page, supplier);
    }
    return NULL;
}

static void pages_are_built_neither_for_each_request_nor_for_each_slow_reader(UNUSED void **state)
{
    struct supplier supplier = {.pages = pages_new()};
    GThread *thread = g_thread_new("supplier", supply, &supplier);
    GPtrArray *held = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);

    for (int i = 0; i < 1000; i++)
        g_bytes_unref(pages_get(supplier.pages, PAGE_REPORT));
    assert_in_range(supplier.builds, 1, 100);
    supplier.builds = 0;
    for (int i = 0; i < 6; i++) {
        g_usleep(150 * G_TIME_SPAN_MILLISECOND);
        g_ptr_array_add(held, pages_get(supplier.pages, PAGE_REPORT));
    }
    assert_int_equal(supplier.builds, 3);
    g_ptr_array_unref(held);
    g_bytes_unref(pages_get(supplier.pages, PAGE_REPORT));
    assert_int_equal(supplier.builds, 4);

    supplier.stops = true;
    g_thread_join(thread);
    pages_close(supplier.pages);
    assert_null(pages_get(supplier.pages, PAGE_METRICS));
    pages_free(supplier.pages);
}

static void addresses_need_a_port_and_brackets_around_ipv6(UNUSED void **state)
{
    const char *const good[] = {":9839", "localhost:0", "10.0.0.1:65535", "[::]:80"};
    const char *const bad[] = {"",      "9839",  "a:",      "a:b",   "a:-1",
                               "a:1:2", "[::1]", "[::1:80", "[]:80", "[::1]80"};

    for (size_t i = 0; i < ARRAY_SIZE(good); i++)
        assert_true(listen_address_is_valid(good[i]));
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_false(listen_address_is_valid(bad[i]));
}

#define WITH_ROSTER(test) cmocka_unit_test_setup_teardown(test, open_roster, close_roster)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_ROSTER(a_reused_pid_never_repeats_a_series),
        WITH_ROSTER(ended_processes_leave_no_dossier_and_a_bounded_archive),
        WITH_ROSTER(a_note_that_becomes_a_warning_counts_once_and_as_a_warning),
        WITH_ROSTER(a_hang_that_clears_and_returns_counts_once_and_is_active_only_while_it_lasts),
        WITH_ROSTER(findings_that_look_alike_each_count_once),
        cmocka_unit_test(growth_that_pauses_starts_its_wait_again),
        cmocka_unit_test(a_report_never_goes_to_the_next_holder_of_its_pid),
        cmocka_unit_test(pages_are_built_neither_for_each_request_nor_for_each_slow_reader),
        cmocka_unit_test(addresses_need_a_port_and_brackets_around_ipv6),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
