"""Waits that are no finding, however long they last."""

import os
import signal

import pytest

from harness import PYTHON, attach, start
from processes import state, wait_until
from stuck import (
    IMPATIENT,
    WITHOUT_DEBUG_FILES,
    either_libc,
    expect_no_wait_findings,
    expect_quiet,
    outlast_hang_after,
)

# PTRACE_ATTACH would stop the whole process, so this seizes one thread and interrupts it.
DEBUGGER = """
import ctypes, signal, sys
for request in 0x4206, 0x4207:
    assert ctypes.CDLL(None).ptrace(request, int(sys.argv[1]), None, None) == 0
signal.pause()
"""


@either_libc
@pytest.mark.parametrize("scenario", ["pool", "semaphores_barriers_and_sleeps", "readers_of_one_stream"])
def test_idle_threads_are_quiet(scenario, under):
    expect_quiet("idle", scenario, under=under)


@pytest.mark.parametrize("scenario", ["leader_and_followers", "leader_with_chores", "prefork_server"])
def test_followers_of_a_leader_that_waits_for_input_are_quiet(scenario):
    expect_quiet("idle", scenario)


@pytest.mark.parametrize("scenario", ["contended_lock", "short_lived_owners", "both_orders_in_turn"])
def test_lock_that_changes_hands_is_quiet(scenario):
    expect_quiet("idle", scenario, under=WITHOUT_DEBUG_FILES)


def test_long_exit_of_short_steps_is_quiet():
    expect_quiet("idle", "long_exit_of_short_steps")


def test_process_stopped_by_a_signal_is_quiet():
    target = start("idle", "contended_lock").reach("ready")
    tracer = attach(target, options=IMPATIENT)
    for number in (signal.SIGSTOP, signal.SIGCONT):
        target.signal(number)
        outlast_hang_after()
    expect_no_wait_findings(tracer.signal(signal.SIGINT).wait(), status=0)


def test_holder_stopped_by_a_debugger_is_quiet():
    """Only the holder stops, as in gdb's non-stop mode. Its followers sleep on."""
    target = start("hangs", "stuck_holder", "spin").reach("waiting")
    holder = int(os.listdir(f"/proc/{target.pid}/task")[1])  # listed in the order of their starts
    debugger = start(PYTHON, "-c", DEBUGGER, holder)
    try:
        wait_until(lambda: state(holder) == "t", "the debugger's stop")
        tracer = attach(target, options=IMPATIENT)
        outlast_hang_after()
        expect_no_wait_findings(tracer.signal(signal.SIGINT).wait(), status=0)
    finally:
        debugger.end()  # or the target can never be reaped
