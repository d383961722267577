"""Overload: the target is never blocked, the loss is shown, and no false finding follows."""

import re
import signal

import pytest

from harness import launch, program, trace
from processes import state, wait_until


def test_overflowing_ring_is_counted_and_invents_nothing():
    traced = launch("opencl_server", "across_a_gap", options=["--ring-size", "256K"]).reach("before the gap")
    traced.signal(signal.SIGSTOP)
    wait_until(lambda: state(traced.pid) == "T", "gputrace to stop")
    traced.resume().reach("after the gap").signal(signal.SIGCONT)
    wait_until(lambda: state(traced.pid) == "S", "gputrace to catch up")
    traced.resume().wait().expect_clean(lossy=True)
    assert traced.coverage["lost_events"] > 10000
    assert not traced.coverage["complete"]
    assert re.search(r"[1-9][\d,]* events (were )?lost|lost [1-9][\d,]* events", traced.text)


@pytest.mark.parametrize("limit", ["calls=2", "handles=4", "stacks=2"])
def test_full_table_is_shown_and_invents_nothing(limit):
    traced = trace("cuda", "crowd", options=["--limit", limit], env={"CUDA_STAND_IN_DELAY_MS": 30})
    traced.expect_clean(lossy=True)
    assert traced.stdout == "finished\n"
    assert not traced.coverage["complete"]
    assert traced.coverage["gaps"]


def test_same_program_fits_the_default_limits():
    traced = trace("cuda", "crowd", env={"CUDA_STAND_IN_DELAY_MS": 30})
    traced.expect_all_released()
    assert traced.coverage["complete"]


def test_short_history_of_released_handles_invents_nothing():
    trace("opencl_handles", "between_threads", options=["--limit", "released=2"]).expect_all_released()


def test_processes_past_the_limit_run_and_are_shown_as_a_gap():
    script = 'for i in 1 2 3 4 5 6; do "$0" crowd & done; wait'
    env = {"CUDA_STAND_IN_DELAY_MS": 100}
    traced = trace("sh", "-c", script, program("cuda"), options=["--limit", "processes=2"], env=env)
    traced.expect_clean(lossy=True)
    assert traced.stdout == "finished\n" * 6
    assert any("processes" in gap for process in traced.processes for gap in process["coverage"]["gaps"])


@pytest.mark.heavy
def test_million_live_handles_lose_nothing():
    traced = launch("opencl_server", "hoard_events", 1_000_000).wait(180)
    traced.expect_clean(allow=["handle-leak", "memory-growth"])
    assert traced.handles("opencl", "event")["live"] == 1_000_000
    assert traced.coverage["complete"]
