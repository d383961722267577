"""Libraries that vanish under their threads and callbacks, or take another's signal."""

from signal import SIGSEGV

import pytest

from harness import PROGRAMS, trace

WORKER = PROGRAMS / "libworker.so"
LIBRARIES = pytest.mark.parametrize("library", ["libworker.so", "libneeds_worker.so"])
STARTS = pytest.mark.parametrize("start", ["start_pthread", "start_std_thread"])


@LIBRARIES
@STARTS
def test_unloading_under_a_thread_warns_though_nothing_crashes(library, start):
    run = trace("unloading", "under_sleeping_thread", PROGRAMS / library, start)
    warning = run.expect_one("unload-with-live-thread")
    assert warning["module"] == "libworker.so"
    assert warning.stack("unloaded").passes("dlclose")
    assert warning.stack("created").passes(start)


@LIBRARIES
def test_thread_that_returns_into_unloaded_code(library):
    run = trace("unloading", "under_waking_thread", PROGRAMS / library, "start_std_thread")
    crash = run.expect_one("crash", allow=["unload-with-live-thread"], status=-SIGSEGV)
    assert crash.pick("cause", "access", "module") == ("unloaded-code", "execute", "libworker.so")
    assert crash.stack("unloaded").passes("dlclose")
    assert crash.stack("created").passes("start_std_thread")


@pytest.mark.parametrize(
    ("scenario", "function"), [("stale_callback", "on_progress"), ("stale_key_destructor", "forget_cache")]
)
def test_call_into_unloaded_code_names_the_function_that_was_there(scenario, function):
    crash = trace("unloading", scenario, WORKER).expect_one("crash", status=-SIGSEGV)
    assert crash.pick("cause", "module") == ("unloaded-code", "libworker.so")
    assert crash.stack("faulted").functions[0].startswith(function)
    assert len(crash.stack("faulted").functions) > 1


@STARTS
@pytest.mark.parametrize("scenario", ["after_join", "kept_loaded"])
def test_each_remedy_in_the_help_gives_a_clean_run(scenario, start):
    trace("unloading", scenario, WORKER, start).expect_clean()


def test_taking_a_signal_is_a_note_and_giving_it_back_is_not():
    run = trace("unloading", "handler_is_borrowed", WORKER)
    run.expect_clean()
    [note] = run.findings("signal-handler-replaced")
    assert note.pick("severity", "signal", "module") == ("note", "SIGSEGV", "libworker.so")
    assert note.stack("called").passes("take-signal")
    assert note.stack("installed").passes("own-handler")


def test_handlers_that_take_nothing_from_another_stay_quiet():
    run = trace("unloading", "handlers_take_turns", WORKER)
    run.expect_clean()
    assert run.findings() == []
