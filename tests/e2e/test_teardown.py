"""Calls to a runtime that has torn itself down, and calls at exit that come in time."""

from signal import SIGSEGV

import pytest

from harness import PROGRAMS, ROCM_GPU, copy, launch, trace
from processes import await_probes

FRAGILE = {"OCL_ICD_VENDORS": PROGRAMS / "libfragile.so"}
DRIVERS = pytest.mark.parametrize("env", [FRAGILE, {}], ids=["fragile", "pocl"])
TOO_LATE = pytest.mark.parametrize(
    ("arguments", "module", "step"),
    [
        (["in_library", "keep_in_global"], "libkeeper.so", "the static destructors"),
        (["in_library", "keep_in_early_local"], "libkeeper.so", "1 exit handler"),
        (["in_library", "keep_for_finalizer"], "libkeeper.so", "a destructor function"),
        (["in_global"], "teardown", "1 exit handler"),
        (["in_early_handler"], "teardown", "1 exit handler"),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)


def late_crash(*arguments):
    run = trace("teardown", *arguments, env=FRAGILE)
    return run, run.expect_one("crash", allow=["call-after-teardown"], status=-SIGSEGV)


@TOO_LATE
def test_crash_in_a_driver_that_is_gone_is_explained(arguments, module, step):
    run, crash = late_crash(*arguments)
    assert crash.pick("cause", "call", "module") == ("call-after-teardown", "clReleaseContext", module)
    assert crash.stack("faulted").passes("fragile-release")
    assert crash.stack("created").passes("held-context")
    assert "of libfragile.so  <- the runtime is torn down" in run.text
    assert f"{step} of {module}  <- now" in run.text


@TOO_LATE
def test_late_release_is_a_warning_where_nothing_crashes_and_no_leak(arguments, module, step):
    run = trace("teardown", *arguments)
    warning = run.expect_one("call-after-teardown")
    assert warning.pick("api", "module") == ("opencl", module)
    assert "libpocl" in warning["message"]
    assert warning.stack("created").passes("held-context")
    assert f"{step} of {module}  <- now" in run.text
    assert run.findings("handle-leak") == []


@DRIVERS
@pytest.mark.parametrize("remedy", ["keep_until_told", "keep_in_late_local", "keep_for_ever"])
def test_each_remedy_in_the_help_gives_a_clean_run(remedy, env):
    trace("teardown", "in_library", remedy, env=env).expect_clean()


@DRIVERS
def test_exit_handler_that_is_younger_than_the_driver_is_in_time(env):
    trace("teardown", "in_late_handler", env=env).expect_all_released()


def test_one_late_destructor_is_one_warning_wherever_its_handles_came_from():
    assert trace("teardown", "cache_from_two_sites").expect_one("call-after-teardown")["count"] == 2


def test_handler_that_jumps_into_the_call_is_named():
    run, _ = late_crash("in_early_handler")
    assert "the exit handler release_shared" in run.text


def test_late_thread_is_told_to_be_joined():
    run, crash = late_crash("in_other_thread")
    assert crash.stack("faulted").passes("straggler-release")
    assert [f["help"].startswith("stop and join") for f in run.findings()] == [True, True]


def test_timeline_of_a_long_exit_is_short_and_ends_at_the_call():
    libraries = [copy("libplugin.so", f"libplugin{number}.so") for number in range(80)]
    keeper = copy("libkeeper.so", "liblast.so")
    _, crash = late_crash("after_libraries", *libraries, keeper)
    timeline = [line for line in crash["details"] if line.startswith(("  +", "  ..."))]
    assert crash["module"] == "liblast.so"
    assert len(timeline) == 3
    assert "libfragile.so" in timeline[0]
    assert timeline[2].endswith("of liblast.so  <- now")


def test_crash_in_a_dependency_of_the_driver_whose_handlers_have_run():
    run, crash = late_crash("after_the_compiler")
    assert crash.pick("cause", "module") == ("call-after-teardown", "teardown")
    assert "libfragile_compiler.so" in crash["message"]
    assert crash.stack("faulted").passes("use-compiler")
    assert run.findings("call-after-teardown") == []


def test_fault_at_exit_outside_the_driver_is_unknown():
    assert late_crash("unrelated_fault_at_exit")[1]["cause"] == "unknown"


def test_driver_thread_that_works_during_exit():
    _, crash = late_crash("with_work_in_flight")
    assert crash["cause"] == "runtime-busy-at-exit"
    assert crash.stack("exiting").passes("exit-with-work")
    trace("teardown", "with_work_in_flight", "finish-first", env=FRAGILE).expect_clean()


def test_cuda_call_after_the_drivers_exit_handler():
    warning = trace("cuda_lifetimes", "early_handler").expect_one("call-after-teardown")
    assert warning["api"] == "cuda"
    assert warning.stack("called").passes("cuda-free-at-exit")
    trace("cuda_lifetimes", "late_handler").expect_clean()


def with_hip_loaded_late(scenario):
    run = launch("hip_loaded_late", scenario, env=ROCM_GPU).reach("loaded")
    await_probes(run.descendant("hip_loaded_late"), "libamdhip64")
    return run.resume().wait()


def test_hip_call_after_its_statics_are_gone():
    run = with_hip_loaded_late("early_handler")
    # What the runtime does then is undefined.
    warning = run.expect_one("call-after-teardown", allow=["crash"], status=run.status)
    assert warning.pick("api", "module") == ("hip", "hip_loaded_late")
    assert warning.stack("called").passes("late-hip-free")
    assert {crash["cause"] for crash in run.findings("crash")} <= {"call-after-teardown"}


def test_hip_call_at_exit_that_comes_in_time():
    with_hip_loaded_late("late_handler").expect_all_released()


def test_hsa_call_after_the_last_shutdown():
    warning = trace("hsa_shutdown", env=ROCM_GPU).expect_one("call-after-teardown")
    assert warning.pick("api", "count") == ("hsa", 1)
    assert warning.stack("called").passes("after-shutdown")
    assert warning.stack("shutdown").passes("last-shutdown")
