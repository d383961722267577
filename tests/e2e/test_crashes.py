"""Crashes whose causes lie in stacks and pages, and those that have none."""

import os
from signal import SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGTERM

import pytest

from harness import attach, launch, start, trace


def crash_of(*arguments, signal=SIGSEGV, allow=()):
    return trace("faults", *arguments).expect_one("crash", status=-signal, allow=allow)


@pytest.mark.parametrize(
    ("scenario", "size", "remedy"),
    [
        pytest.param("overflow_in_first_thread", "2 MiB", "ulimit -s", marks=pytest.mark.short),
        ("overflow_in_thread", "256 KiB", "pthread_attr_setstacksize"),
        ("huge_frame_in_first_thread", "2 MiB", "ulimit -s"),
        ("huge_frame_in_thread", "256 KiB", "pthread_attr_setstacksize"),
    ],
)
def test_stack_overflow_is_told_by_the_threads_limit(scenario, size, remedy):
    crash = crash_of(scenario)
    assert crash.pick("cause", "signal", "access") == ("stack-overflow", "SIGSEGV", "write")
    assert f"stack of {size}" in crash["message"]
    assert remedy in crash["help"]
    assert crash.stack("faulted").passes("huge-frame" if "huge" in scenario else "recurse")
    assert "first" in scenario or crash.stack("created").passes("small-stack")


def test_overflow_in_a_child_that_runs_on_a_threads_stack():
    crash = trace("faults", "overflow_in_child_of_thread").expect_one("crash")
    assert crash["cause"] == "stack-overflow"
    assert "stack of 256 KiB" in crash["message"]


def test_overflow_in_a_thread_that_is_older_than_the_attach():
    target = start("faults", "overflow_when_told").reach("waiting")
    tracer = attach(target)
    target.resume().wait()
    assert tracer.wait().expect_one("crash")["cause"] == "stack-overflow"


def test_overflow_of_a_fibre_is_not_blamed_on_its_thread():
    crash = crash_of("overflow_in_fibre")
    assert crash["cause"] == "guard-page"
    assert crash.stack("protected").passes("fibre-guard")
    assert "make that stack larger" in crash["help"]


HANDLERS = [("abort", SIGABRT), ("raise", SIGSEGV), ("kill", SIGSEGV), ("reset", SIGSEGV), ("fault", SIGSEGV)]


@pytest.mark.parametrize(("handler", "died_of"), HANDLERS)
@pytest.mark.parametrize(
    ("scenario", "cause", "marker"),
    [("overrun", "guard-page", "overrun"), ("overflow_in_thread", "stack-overflow", "recurse")],
)
def test_first_fault_is_reported_through_a_handler(scenario, cause, marker, handler, died_of):
    run = trace("faults", scenario, handler)
    crash = run.expect_one("crash", status=-died_of)
    assert run.stdout == "handler\n"
    assert crash.pick("cause", "signal") == (cause, "SIGSEGV")
    assert crash.stack("faulted").passes(marker)
    assert not any("print_and" in function for function in crash.stack("faulted").functions)


def test_fault_whose_handler_exits_is_no_crash():
    trace("faults", "overrun", "exit").expect_clean(status=3)


@pytest.mark.parametrize("scenario", ["recovers", "no_overrun", "nearly_full_stack"])
def test_survivors_stay_quiet(scenario):
    trace("faults", scenario).expect_clean()


def test_abort_long_after_a_handled_fault_is_its_own_crash():
    crash = crash_of("recovers", "then-abort", signal=SIGABRT)
    assert crash.pick("cause", "signal") == ("unknown", "SIGABRT")
    assert crash.stack("faulted").passes("abort-after-recovery")


def test_overrun_names_the_call_that_made_the_guard():
    crash = crash_of("overrun")
    assert "at offset 8 in a guard of 4 KiB" in crash["message"]
    assert crash.stack("faulted").passes("poke", "overrun")
    assert crash.stack("protected").passes("block-guard")


@pytest.mark.parametrize(
    ("arguments", "signal"),
    [(["guard_never_lifted"], SIGSEGV), (["guard_never_lifted_in_thread", "abort"], SIGABRT)],
)
def test_one_run_shows_the_fault_the_failed_mprotect_and_the_guard(arguments, signal):
    run = trace("faults", *arguments)
    crash = run.expect_one("crash", allow=["protection-error"], status=-signal)
    assert crash.pick("cause", "module") == ("failed-mprotect", "faults")
    assert crash.stack("called").passes("lift-guard")
    assert crash.stack("protected").passes("task-guard")
    for words in ("a guard page that was never lifted", "failed on this page with EPERM", "rw would do"):
        assert words in run.text


def test_lifting_the_guard_with_rw_as_the_help_says_gives_a_clean_run():
    run = trace("faults", "guard_never_lifted", "rw")
    run.expect_clean()
    assert run.findings() == []


@pytest.mark.parametrize(
    ("scenario", "access"), [("code_on_the_heap", "execute"), ("patched_constant", "write")]
)
def test_failed_mprotect_on_memory_without_a_history(scenario, access):
    crash = crash_of(scenario, allow=["protection-error"])
    assert crash.pick("cause", "access") == ("failed-mprotect", access)
    assert crash.stack("called").passes(scenario)
    assert ("rw would do" in crash["help"]) == (access == "write")


@pytest.mark.parametrize(
    ("arguments", "signal"),
    [
        (["null_pointer"], SIGSEGV),
        (["non_canonical_pointer"], SIGSEGV),
        (["guard_was_unmapped"], SIGSEGV),
        (["wild_pointer_into_reservation"], SIGSEGV),
        (["failure_is_beside_the_point"], SIGSEGV),
        (["failure_on_unmapped_page"], SIGSEGV),
        (["nearly_full_stack", "then-null"], SIGSEGV),
        (["truncated_file"], SIGBUS),
        (["division_by_zero"], SIGFPE),
        (["plain_abort"], SIGABRT),
    ],
    ids=str,
)
def test_cause_is_unknown_where_history_proves_none(arguments, signal):
    crash = crash_of(*arguments, signal=signal, allow=["protection-error"])
    assert crash.pick("cause", "signal", "module") == ("unknown", signal.name, "faults")


def signal_from_outside(number):
    run = launch("faults", "wait_for_signal").reach("waiting")
    os.kill(run.descendant("faults"), number)
    return run.wait()


@pytest.mark.parametrize("signal", [SIGSEGV, SIGABRT])
def test_fault_signal_from_outside_is_not_blamed_on_the_code(signal):
    crash = signal_from_outside(signal).expect_one("crash", status=-signal)
    assert crash.pick("cause", "address") == ("unknown", None)
    assert "sent by another process" in crash["message"]
    assert "find the sender" in crash["help"]


def test_being_told_to_end_is_no_crash():
    signal_from_outside(SIGTERM).expect_clean(status=-SIGTERM)
