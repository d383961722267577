"""Waits that last and cannot be proven endless: on a lock, in an initialiser, in a GPU call or in exit."""

import os
import signal
from pathlib import Path

import pytest

from harness import MIB, PROGRAMS, ROCM_CPU, attach, start, trace
from processes import await_probes
from stuck import (
    ENDED,
    HANG_AFTER,
    IMPATIENT,
    await_text,
    either_libc,
    expect_no_wait_findings,
    expect_quiet,
    find,
    outlast_hang_after,
    roles,
    stop,
    watch,
)

HOLDERS = {
    "futex": "waits for the futex",
    "timed": "with a timeout",
    "sleep": "sleeps",
    "poll": "sleeps",
    "yield": "spins on sched_yield",
    "spin": "is running",
}
GATES = {"once": "devices_once", "call_once": "devices_flag", "static": "registry()::instance"}


@pytest.mark.parametrize("way", HOLDERS)
def test_hang_shows_the_waiter_and_the_stuck_holder(way):
    hang = find("hang", "hangs", "stuck_holder", way)
    assert hang.pick("severity", "count") == ("warning", 1)
    assert "the mutex table_lock" in hang["message"]
    assert hang.stack("waiting").passes("look-up")
    assert hang.stack("holding").passes("stall")
    holding = hang.stack("holding")
    between_yields = way == "yield" and not holding.functions[0].endswith("sched_yield")
    assert HOLDERS["spin" if between_yields else way] in holding["title"]
    assert roles(hang) == ["waiting", "holding"]


@pytest.mark.short
def test_hang_that_clears_becomes_a_note_with_its_length():
    tracer = await_text(watch("hangs", "stuck_holder", "sleep"), "warning[hang]")
    outlast_hang_after()
    tracer.resume().wait().expect_clean()
    (note,) = tracer.findings("hang")
    assert note["message"].startswith("cleared after ")
    assert note["seconds"] >= 4 * HANG_AFTER
    assert "note[hang]: cleared after" in tracer.text


def test_hang_does_not_clear_by_being_stopped_and_continued():
    target = start("hangs", "stuck_holder", "futex").reach("waiting")
    tracer = await_text(attach(target, options=IMPATIENT), "[hang]")
    for number in (signal.SIGSTOP, signal.SIGCONT):
        target.signal(number)
        outlast_hang_after()
    assert tracer.signal(signal.SIGINT).wait().expect_one("hang")["count"] == 1
    assert "cleared" not in tracer.text


def test_hang_does_not_clear_by_a_signal_handler_that_exits():
    tracer = stop(await_text(watch("hangs", "stuck_main", "futex", "exit"), "[hang]"))
    assert tracer.expect_one("hang").stack("waiting").passes("look-up")
    assert "cleared" not in tracer.text


@pytest.mark.guest
@pytest.mark.short
def test_hang_does_not_clear_during_a_long_core_dump():
    """In a guest, where the dump goes to a file and takes several looks."""
    tracer = await_text(watch("hangs", "stuck_main", "futex", "dump"), "[hang]")
    os.kill(tracer.descendant("hangs"), signal.SIGQUIT)
    tracer.wait()
    assert Path("core").stat().st_size > 512 * MIB
    assert tracer.expect_one("hang", status=-signal.SIGQUIT).stack("waiting").passes("look-up")
    assert "cleared" not in tracer.text


@either_libc
def test_heap_profiler_hangs_on_the_loaders_lock(under):
    hang = find("hang", "hangs", "heap_profiler", under=under)
    assert "the dynamic loader's lock" in hang["message"]
    assert hang.stack("waiting").passes("unwind")
    assert hang.stack("holding").passes("record-allocation")


@either_libc
def test_cycle_with_timeouts_is_only_a_hang(under):
    hang = find("hang", "hangs", "timed_cycle", under=under)
    assert hang.stack("waiting").passes("retry")
    assert hang.stack("holding").passes("retry")
    assert hang["details"][-1].startswith(f"'-> thread {hang.stack('waiting')['tid']} again")


@either_libc
def test_writer_behind_a_reader_hangs_with_no_holder(under):
    hang = find("hang", "hangs", "upgrade_read_lock", under=under)
    assert roles(hang) == ["waiting"]
    assert "the rwlock cache_lock" in hang["message"]


@either_libc
def test_mallocs_own_lock_hangs_with_no_holder(under):
    hang = find("hang", "hangs", "malloc_inside_malloc", under=under)
    assert hang.stack("waiting").passes("malloc-in-malloc")
    assert "libc's own lock" in hang["message"]


@either_libc
@pytest.mark.parametrize("gate", GATES)
def test_wait_for_a_stuck_initialiser_is_a_hang(gate, under):
    hang = find("hang", "stuck_cxx", "initialiser", gate, "stuck", under=under)
    assert GATES[gate] in hang["message"]
    assert hang.stack("holding").passes("initialise")


@either_libc
@pytest.mark.parametrize("gate", GATES)
def test_initialiser_that_waits_on_itself_is_a_deadlock(gate, under):
    deadlock = find("deadlock", "stuck_cxx", "initialiser", gate, "recursive", under=under)
    assert deadlock["count"] == 1
    assert GATES[gate] in deadlock["message"]


@pytest.mark.parametrize("gate", ["once", "static"])
def test_idle_initialiser_that_nobody_waits_for_is_quiet(gate):
    expect_quiet("stuck_cxx", "lone_initialiser", gate, "stuck")


def find_gpu_hang(call, *command, **options):
    """A runtime's start can outlast so short a --hang-after, and is then a note beside this."""
    return stop(await_text(watch(*command, **options), f"stuck in {call}")).expect_one("hang", status=ENDED)


@pytest.mark.parametrize("call", ["clFinish", "clWaitForEvents", "clEnqueueReadBuffer", "pointer"])
def test_gpu_hang_names_the_call_and_the_open_user_event(call):
    name = "clFinish" if call == "pointer" else call
    hang = find_gpu_hang(name, "gpu_waits", "opencl_gate", call)
    assert hang.pick("call", "module") == (name, "gpu_waits")
    assert hang.stack("waiting").passes("await-gate")
    assert hang.stack("created").passes("gate")


def test_gpu_hang_is_found_by_attaching_afterwards_and_clears():
    target = start("gpu_waits", "opencl_gate", "clFinish").reach("ready")
    outlast_hang_after()
    tracer = await_text(attach(target, options=IMPATIENT), "stuck in clFinish")
    target.resume()
    tracer.wait().expect_clean()
    assert tracer.findings("hang")[0]["message"].startswith("cleared after ")


def expect_quiet_once_started(*command, flags=(), **options):
    tracer = attach(start(*command, **options).reach("ready"), options=(*IMPATIENT, *flags))
    outlast_hang_after()
    expect_no_wait_findings(tracer.signal(signal.SIGINT).wait(), status=0)


@pytest.mark.parametrize("flags", [(), ("--no-return-probes",)], ids=["all-probes", "no-return-probes"])
def test_loop_of_short_opencl_waits_is_quiet(flags):
    expect_quiet_once_started("gpu_waits", "opencl_loop", flags=flags)


def test_deadlock_inside_a_driver_is_blamed_on_it():
    tracer = await_text(watch("gpu_waits", "driver_relocks", env={"POCL_DEVICES": "basic"}), "[deadlock]")
    deadlock = stop(tracer).expect_one("deadlock", status=ENDED)
    assert deadlock["module"].startswith("libpocl")
    assert deadlock.stack("waiting").passes("driver-relocks")


@pytest.mark.parametrize("state", ["blocked", "active"])
def test_long_hsa_wait_is_a_hang(state):
    env = ROCM_CPU | {"LD_PRELOAD": PROGRAMS / "libblocking_thunk.so"}
    hang = find_gpu_hang("hsa_signal_wait", "gpu_waits", "hsa_wait", "stuck", state, env=env)
    assert hang["call"] == "hsa_signal_wait_scacquire"
    assert hang.stack("waiting").passes("hsa-wait")


@pytest.mark.parametrize("state", ["blocked", "active"])
def test_loop_of_short_hsa_waits_is_quiet(state):
    expect_quiet_once_started("gpu_waits", "hsa_wait", "loop", state, env=ROCM_CPU)


def spin_in_cuda(milliseconds):
    tracer = watch("gpu_waits", "cuda_spin", milliseconds).reach("loaded")
    await_probes(tracer.descendant("gpu_waits"), "libspinning_cuda")
    return tracer.resume().reach("ready")


def test_spinning_gpu_call_is_a_hang():
    hang = stop(await_text(spin_in_cuda(10**9), "[hang]")).expect_one("hang", status=ENDED)
    assert hang["call"] == "cuStreamSynchronize"
    assert hang.stack("waiting").passes("cuda-spin")


def test_loop_of_short_spinning_calls_is_quiet():
    tracer = spin_in_cuda(20)
    outlast_hang_after()
    expect_no_wait_findings(stop(tracer))


@either_libc
def test_stuck_exit_names_the_destructor_and_shows_whom_it_joins(under):
    hang = find("hang", "stuck_cxx", "static_pool", "forget", under=under)
    assert "the exit is stuck in Pool::~Pool" in hang["message"]
    assert hang.stack("waiting").passes("pool-joins")
    assert hang.stack("holding").passes("pool-waits")


def test_destructor_that_stops_its_worker_is_quiet():
    expect_no_wait_findings(trace("stuck_cxx", "static_pool", "stop", options=IMPATIENT), status=0)


@either_libc
@pytest.mark.parametrize("way", ["futex", "spin"])
def test_stuck_exit_is_found_by_attaching_afterwards(way, under):
    target = start("hangs", "stuck_exit_handler", way).reach("ready")
    tracer = await_text(attach(target, options=IMPATIENT, under=under), "[hang]")
    hang = tracer.signal(signal.SIGINT).wait().expect_one("hang")
    assert "the exit is stuck in flush_results" in hang["message"]


def test_stuck_exit_is_found_when_the_handler_has_left_the_stack():
    hang = find("hang", "stuck_cxx", "handler_ends_in_join")
    assert "exit handler of stuck_cxx" in hang["message"]
    assert "await_nothing()" in hang.stack("holding").functions


def test_exit_that_finishes_at_last_is_a_note():
    tracer = await_text(watch("hangs", "stuck_exit_handler", "sleep"), "[hang]").resume().wait()
    tracer.expect_clean()
    assert tracer.findings("hang")[0]["message"].startswith("cleared after ")
