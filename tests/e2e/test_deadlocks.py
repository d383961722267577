"""Cycles of waits, and locks whose owner has gone. test_idle.py has the look-alikes."""

import re
import signal

import pytest

from harness import Tracer, attach, copy, launch, program, start, tool
from processes import TIME_SCALE
from reports import Stack
from stuck import (
    ENDED,
    IMPATIENT,
    await_text,
    either_libc,
    expect_no_wait_findings,
    find,
    outlast_hang_after,
    roles,
    stop,
    watch,
)

LOCKS = {
    "plain": "the mutex mutexes",
    "recursive": "the mutex mutexes",
    "adaptive": "the mutex mutexes",
    "robust": "the mutex mutexes",
    "c11": "the mutex c11_mutexes",
    "rwlock": "the rwlock rwlocks",
    "rwlock-reader": "the rwlock rwlocks",
    "stdio": "the stdio lock at 0x",
}


def drawing(finding):
    return "\n".join(finding["details"])


@either_libc
@pytest.mark.parametrize("kind", LOCKS)
def test_cycle_is_found_over_each_kind_of_lock(kind, under):
    deadlock = find("deadlock", "deadlocks", "ring", kind, 2, under=under)
    assert deadlock.pick("severity", "count", "module") == ("error", 2, "deadlocks")
    assert [Stack(stack).passes("ring-next") for stack in deadlock["stacks"]] == [True, True]
    assert LOCKS[kind] in drawing(deadlock)


@pytest.mark.short
def test_cycle_is_drawn_in_order_and_its_one_stack_is_printed_once():
    tracer = stop(await_text(watch("deadlocks", "ring", "plain", 3), "[deadlock]"))
    deadlock = tracer.expect_one("deadlock", status=ENDED)
    first, second, third = (stack["tid"] for stack in deadlock["stacks"])
    site = r"in take \(deadlocks\.c:\d+\) waits for the mutex"
    assert re.fullmatch(
        rf"\.-> thread {first} {site} at mutexes\+40, held by\n"
        rf"\|   thread {second} {site} at mutexes\+80, held by\n"
        rf"\|   thread {third} {site} mutexes, held by\n"
        rf"'-- thread {first} again",
        drawing(deadlock),
    )
    assert tracer.text.count("take_own_then_next") == 1


@either_libc
def test_thread_that_relocks_is_a_cycle_of_one(under):
    deadlock = find("deadlock", "deadlocks", "ring", "plain", 1, under=under)
    assert deadlock["count"] == 1
    assert "the mutex mutexes, which it holds itself" in deadlock["message"]


def test_relocking_a_recursive_mutex_is_no_deadlock():
    tracer = watch("deadlocks", "ring", "recursive", 1).reach("ready")
    outlast_hang_after()
    expect_no_wait_findings(stop(tracer))


@either_libc
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_cycle_of_pi_mutexes_is_found_though_the_kernel_refuses_its_last_link(threads, under):
    deadlock = find("deadlock", "deadlocks", "ring", "pi", threads, under=under)
    assert roles(deadlock) == ["waiting"] * threads
    assert deadlock["count"] == threads
    assert "priority-inheriting" in deadlock["message"]


@either_libc
def test_cxx_locks_are_drawn_at_the_programs_own_lines(under):
    deadlock = find("deadlock", "stuck_cxx", "three_mutexes", under=under)
    links = re.findall(r" in (\w+).*stuck_cxx\.cpp:\d+\) waits for the (\w+ \w+)", drawing(deadlock))
    assert links == [("transfer", "mutex journal"), ("audit", "rwlock rates"), ("reprice", "mutex accounts")]


@either_libc
def test_join_under_a_lock_closes_a_cycle(under):
    joiner, user = map(Stack, find("deadlock", "deadlocks", "join_under_lock", under=under)["stacks"])
    assert joiner.passes("join-under-lock")
    assert user.passes("use-state")


def test_joins_alone_close_a_cycle():
    assert find("deadlock", "deadlocks", "ring_of_joins")["count"] == 3


@either_libc
def test_thread_that_a_condition_woke_waits_for_the_mutex(under):
    deadlock = find("deadlock", "deadlocks", "woken_from_condition", under=under)
    assert Stack(deadlock["stacks"][1]).passes("woken")
    assert "the mutex state_lock" in drawing(deadlock)


@either_libc
def test_constructor_that_joins_deadlocks_through_the_loaders_lock(under):
    deadlock = find("deadlock", "hangs", "load_joining_library", under=under)
    assert "the dynamic loader's lock" in deadlock["message"]
    assert deadlock.stack("waiting").passes("join-at-load")
    assert Stack(deadlock["stacks"][1]).passes("find-driver")


@either_libc
@pytest.mark.parametrize("kind", ["plain", "rwlock", "stdio"])
def test_all_who_wait_for_an_exited_owner_are_one_deadlock(kind, under):
    deadlock = find("deadlock", "deadlocks", "owner_exits", kind, under=under)
    assert "whose owner has exited" in deadlock["message"]
    assert "9 more threads wait" in drawing(deadlock)
    assert roles(deadlock) == ["waiting"]


def test_lock_whose_owner_stayed_in_the_parent_is_a_deadlock_in_the_child():
    tracer = stop(await_text(watch("deadlocks", "fork_while_held"), "[deadlock]"))
    assert tracer.expect_one("deadlock", status=ENDED).stack("waiting").passes("child-locks")
    assert [len(process["findings"]) for process in tracer.processes] == [0, 1]


def test_lock_that_the_forking_thread_holds_has_not_lost_its_owner():
    tracer = await_text(watch("deadlocks", "fork_while_holding"), "[hang]").resume().wait()
    tracer.expect_clean()
    assert tracer.findings("deadlock") == []


def test_threads_behind_a_deadlock_are_counted_and_listed_once():
    deadlock = find("deadlock", "deadlocks", "ring_and_crowd", "plain")
    assert (deadlock["count"], roles(deadlock)) == (1, ["waiting", "blocked"])
    assert deadlock.stack("blocked").passes("queue-up")
    assert "30 more threads wait" in drawing(deadlock)


def test_deadlocks_with_the_same_stacks_are_one_finding():
    tracer = await_text(watch("deadlocks", "five_rings", "plain", 2), "[deadlock]")
    outlast_hang_after()
    deadlock = stop(tracer).expect_one("deadlock", status=ENDED)
    assert deadlock["count"] == 2
    assert "4 more deadlocks have the same stacks" in drawing(deadlock)


def test_deadlock_stands_while_a_profiler_signals_its_threads():
    tracer = await_text(watch("deadlocks", "profiled_ring", "plain"), "[deadlock]")
    outlast_hang_after()
    assert stop(tracer).expect_one("deadlock", status=ENDED)["count"] == 2
    assert "cleared" not in tracer.text


def test_deadlock_is_found_after_the_main_thread_has_left():
    assert find("deadlock", "deadlocks", "after_main_has_left")["count"] == 2


def test_deadlock_is_found_by_attaching_afterwards():
    target = start("deadlocks", "ring", "plain", 2).reach("ready")
    tracer = await_text(attach(target, options=IMPATIENT), "[deadlock]")
    assert tracer.signal(signal.SIGINT).wait().expect_one("deadlock")["count"] == 2
    assert target.status is None


def test_deadlock_younger_than_hang_after_is_reported_when_the_trace_ends():
    target = start("deadlocks", "ring", "plain", 2).reach("ready")
    tracer = Tracer("-d", 2 * TIME_SCALE, "--hang-after", 1000, "-p", target.pid).wait()
    assert tracer.expect_one("deadlock")["count"] == 2


def test_owners_are_found_in_another_pid_namespace():
    target = start("unshare", "--pid", "--fork", program("deadlocks"), "ring", "plain", 2).reach("ready")
    pid = target.descendant("deadlocks")
    deadlock = Tracer("--snapshot", "-p", pid).wait().expect_one("deadlock")
    assert deadlock["count"] == 2
    assert all(str(stack["tid"]) in tool("ls", f"/proc/{pid}/task").split() for stack in deadlock["stacks"])


@pytest.mark.parametrize("word", ["0", "2", "0x41414141", "0xdeadbeef"])
def test_overwritten_mutex_is_a_hang_with_no_holder(word):
    hang = find("hang", "deadlocks", "overwritten", word)
    assert roles(hang) == ["waiting"]
    assert "state_lock" in hang["message"]
    assert "exited" not in str(hang)


def test_static_program_shows_its_deadlock():
    assert find("deadlock", "deadlocks-static", "ring", "plain", 2)["count"] == 2


def test_stripped_static_program_shows_its_joins_and_guesses_no_lock():
    stripped = copy("deadlocks-static")
    tool("strip", stripped)
    assert find("deadlock", stripped, "ring_of_joins")["count"] == 3
    tracer = launch(stripped, "ring", "plain", 2, options=IMPATIENT).reach("ready")
    outlast_hang_after()
    expect_no_wait_findings(stop(tracer))
