"""gputrace -p PID --snapshot"""

import signal
from types import SimpleNamespace

import pytest

from harness import NEW_PID_NAMESPACE, Tracer, program, start, tool
from processes import state, wait_until
from reports import Stack
from stuck import either_libc

# The command and its first new thread get the namespace's last two ids.
BEFORE_IDS_WRAP = 'cd /proc/sys/kernel && echo $(($(cat pid_max) - 3)) >ns_last_pid && "$@"; exit'


def snapshot(target, shows=lambda groups: True, **options):
    """A program says "ready" just before its threads reach their waits, so this may take a second try."""

    def take():
        tracer = Tracer("--snapshot", "-p", target.pid, **options).wait()
        return shows(tracer.process["snapshot"]) and tracer

    return wait_until(take, "the threads to settle")


def snapshot_across_a_wrap_of_ids(shows, name, *arguments):
    outside = start(*NEW_PID_NAMESPACE, "sh", "-c", BEFORE_IDS_WRAP, "sh", program(name), *arguments)
    beside = ("nsenter", "--pid", "--mount", "--target", outside.reach("ready").descendant("sh"))
    inside = SimpleNamespace(pid=int(tool(*beside, "cat", "/proc/sys/kernel/pid_max")) - 2)
    return snapshot(inside, shows, under=beside)


def sizes(groups):
    return [len(group["threads"]) for group in groups]


@either_libc
@pytest.mark.short
def test_snapshot_lists_threads_with_one_stack_once(under):
    target = start("idle", "pool", 200).reach("ready")
    tracer = snapshot(target, lambda groups: sizes(groups) == [1, 200], under=under)
    tracer.expect_clean()
    main, pool = tracer.process["snapshot"]
    assert main["state"] == f"waits for thread {pool['threads'][-1]['tid']} to finish"
    assert pool["state"] == "waits for the condition work"
    assert Stack(pool).passes("await-work")
    assert tracer.text.count("await_work") == 1
    assert target.status is None


def test_snapshot_lists_the_oldest_thread_first_though_ids_wrap():
    tracer = snapshot_across_a_wrap_of_ids(lambda groups: sorted(sizes(groups)) == [1, 3], "idle", "pool", 3)
    main, first, second, third = (
        thread["tid"] for group in tracer.process["snapshot"] for thread in group["threads"]
    )
    assert second < third < main == tracer.process["pid"] < first


def test_cycle_starts_at_its_oldest_thread_though_ids_wrap():
    tracer = snapshot_across_a_wrap_of_ids(
        lambda groups: sum("holder" in group for group in groups) == 3, "deadlocks", "ring", "plain", 3
    )
    first, second, third = (stack["tid"] for stack in tracer.expect_one("deadlock")["stacks"])
    assert second < third < first


def test_snapshot_shows_a_running_holder_and_calls_it_no_hang():
    target = start("hangs", "stuck_holder", "spin").reach("waiting")
    tracer = snapshot(target, lambda groups: sizes(groups) == [1, 1, 5])
    tracer.expect_clean()
    _, holder, waiters = tracer.process["snapshot"]
    assert Stack(holder).passes("stall")
    assert f"waits for the mutex table_lock, held by thread {holder['threads'][0]['tid']}" in tracer.text
    assert waiters["holder"] == holder["threads"][0]["tid"]


def test_snapshot_reports_a_deadlock_at_once():
    tracer = snapshot(start("deadlocks", "ring", "rwlock", 3).reach("ready"))
    assert tracer.expect_one("deadlock")["count"] == 3


def test_snapshot_lists_a_stack_once_though_its_threads_wait_for_different_locks():
    tracer = snapshot(start("deadlocks", "five_rings", "plain", 2).reach("ready"))
    assert tracer.text.count("take_own_then_next") == 2  # in the snapshot, and in the deadlock


def test_snapshot_says_that_an_owner_has_exited():
    tracer = snapshot(start("deadlocks", "owner_exits", "plain").reach("ready"))
    assert "waits for the mutex mutexes, whose owner has exited:" in tracer.text


def test_snapshot_names_the_gpu_call():
    target = start("gpu_waits", "opencl_gate", "clFinish").reach("ready")
    tracer = snapshot(target, lambda groups: "call" in groups[0])
    assert "inside clFinish" in tracer.text


def test_snapshot_of_a_busy_lock_finds_no_deadlock():
    target = start("idle", "contended_lock").reach("ready")
    for _ in range(3):
        snapshot(target).expect_clean()


def test_snapshot_of_a_stopped_process_shows_its_stacks_and_leaves_it_stopped():
    target = start("hangs", "stuck_holder", "spin").reach("waiting").signal(signal.SIGSTOP)
    tracer = snapshot(target, lambda groups: {group["state"] for group in groups} == {"is stopped"})
    assert Stack(tracer.process["snapshot"][1]).passes("stall")
    assert state(target.pid) == "T"
