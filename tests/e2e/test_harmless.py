"""The target behaves as it does untraced, whatever happens to gputrace."""

import os
import random
import shlex
import signal
import time

import pytest

from harness import GPUTRACE, PROGRAMS, Tracer, attach, copy, launch, program, start, trace
from processes import TIME_SCALE, await_no_probes, await_probes, is_probed, state, wait_until
from terminal import Terminal

NO_RETURN_PROBES = ["--no-return-probes"]
ESCAPES = ["throw_through", "longjmp_out_of", "fibre_yields_in"]


def expect_unharmed(*command, **options):
    traced = trace(*command, **options)
    assert traced.stdout.splitlines()[-1:] == ["ok"]
    traced.expect_clean()
    return traced


@pytest.mark.parametrize("join", [pytest.param("plain", marks=pytest.mark.short), "timed", "clock"])
def test_thread_cancelled_in_a_join_runs_its_destructors(join):
    expect_unharmed("harmless", "cancel_in_join", join)


@pytest.mark.parametrize("call", ["release", "build"])
@pytest.mark.parametrize("escape", ESCAPES)
def test_callback_may_leave_a_traced_call(escape, call):
    expect_unharmed("harmless", escape, call)


@pytest.mark.parametrize("escape", ESCAPES)
def test_callback_may_leave_a_creator_without_return_probes(escape):
    expect_unharmed("harmless", escape, "link", options=NO_RETURN_PROBES)


def test_no_return_probes_says_what_it_gives_up_and_invents_nothing():
    traced = trace("opencl_handles", "retains", options=NO_RETURN_PROBES)
    traced.expect_clean()
    assert any("return probes" in gap for gap in traced.coverage["gaps"])
    assert "return probes" in traced.text


def test_no_return_probes_still_finds_thread_leaks():
    assert trace("threads", "never_joined", options=NO_RETURN_PROBES).expect_one("thread-leak")["count"] == 4


def test_dlopen_still_searches_its_callers_runpath():
    copy("libplugin.so", "private/libprivate.so")
    expect_unharmed("stacks", "plugin", copy("librunpath.so"))


def test_program_survives_entering_a_seccomp_sandbox():
    expect_unharmed("harmless", "enters_sandbox")


def test_program_survives_starting_in_a_seccomp_sandbox():
    traced = trace("harmless", "exec_in_sandbox", program("cuda"), "crowd")
    traced.expect_clean()
    assert traced.stdout == "finished\n"


def test_go_with_cgo_is_unharmed():
    assert expect_unharmed("goroutines").process["threads"]["created"] > 0


@pytest.mark.heavy
def test_jvm_is_unharmed():
    traced = expect_unharmed("java", "-XX:-UsePerfData", "-cp", PROGRAMS, "Managed", program("libmanaged.so"))
    assert traced.process["threads"]["created"] > 4


def test_parent_never_sees_its_child_stop():
    expect_unharmed("harmless", "child_never_stops", program("opencl_handles"), "buffers")


def test_ctrl_z_and_fg_work_in_a_shell():
    with Terminal("bash", "--norc", "--noediting", "-i", env={"PS1": "prompt> "}) as terminal:
        terminal.type(shlex.join(map(str, [GPUTRACE, "--", program("threads"), "leak_when_told"])) + "\n")
        terminal.await_text("ready")
        target = terminal.process.descendant("threads")
        terminal.type("\x1a")
        terminal.await_text("Stopped")
        wait_until(lambda: state(target) == "T", "the command to stop")
        terminal.type("fg; echo status $?\n")
        wait_until(lambda: state(target) != "T", "the command to continue")
        terminal.type("\n")
        terminal.await_text("status 0")
        assert "thread-leak" in terminal.screen


def test_stopped_target_stays_stopped_through_an_attach():
    target = start("threads", "leak_when_told").reach("ready").signal(signal.SIGSTOP)
    attach(target).signal(signal.SIGINT).wait().expect_clean()
    assert state(target.pid) == "T"


@pytest.mark.parametrize("kills", [5, pytest.param(200, marks=pytest.mark.heavy)])
def test_killing_gputrace_at_any_moment_leaves_no_trace(kills):
    target = start("opencl_server", "busy").reach("ready")
    began = time.monotonic()
    tracer = Tracer("-p", target.pid)
    wait_until(lambda: is_probed(target.pid, "libOpenCL"), "the first probe")
    start_up = time.monotonic() - began
    moments = random.Random(1)
    for _ in range(kills):
        assert tracer.status is None
        tracer.signal(signal.SIGKILL).wait()
        assert state(target.pid) in "RSD"
        tracer = Tracer("-p", target.pid)
        # Cubed, so that most kills fall in the start-up and the test stays short.
        time.sleep(1.5 * start_up * moments.random() ** 3)
    tracer.signal(signal.SIGKILL).wait()
    await_no_probes(target.pid, "libOpenCL", "libc.so")
    assert target.resume().reach("finished").wait().status == 0


@pytest.mark.short
def test_launched_command_outlives_a_killed_gputrace():
    traced = launch("opencl_server", "busy").reach("ready")
    target = traced.descendant("opencl_server")
    assert is_probed(target, "libOpenCL")
    traced.signal(signal.SIGKILL).wait()
    await_no_probes(target, "libOpenCL", "libc.so")
    traced.resume()
    wait_until(lambda: "finished" in traced.stdout, "the command to finish")


def test_command_runs_on_and_the_report_says_so_when_tracing_fails():
    traced = launch("opencl_server", "busy").reach("ready")
    os.kill(traced.descendant("gputrace-helper"), signal.SIGKILL)
    await_no_probes(traced.descendant("opencl_server"), "libOpenCL")
    traced.resume().reach("finished").wait().expect_clean()
    assert any("tracing failed" in gap for gap in traced.coverage["gaps"])


def test_two_gputraces_watch_one_process():
    first = launch("opencl_server", "leaky").reach("ready")
    second = Tracer("-d", TIME_SCALE, "-p", first.descendant("opencl_server")).wait()
    second.expect_clean(allow=["handle-leak"])
    first.resume().wait().expect_clean(allow=["handle-leak"])
    assert 0 < second.handles("opencl", "mem")["live"] < first.handles("opencl", "mem")["live"]
    assert first.coverage["complete"]


def test_bystander_takes_no_probe():
    older = start("opencl_server", "leaky").reach("ready")
    traced = launch("opencl_server", "leaky").reach("ready")
    newer = start("opencl_server", "leaky").reach("ready")
    await_probes(traced.descendant("opencl_server"), "libOpenCL")
    for bystander in (older, newer):
        assert not is_probed(bystander.pid, "libOpenCL")
        assert not is_probed(bystander.pid, "libc.so")
    assert len(traced.resume().wait().processes) == 1


def test_another_traced_process_brings_no_return_probe():
    """The shell has the same probes, and a link for it must not hijack its child's calls."""
    line = f"{program('harmless')} cancel_in_join plain && {program('harmless')} {ESCAPES[0]} build"
    assert trace("sh", "-c", line + "; :").stdout == "ok\nok\n"


def test_no_return_probes_holds_beside_another_gputrace():
    other = start("opencl_server", "leaky")
    other.reach("ready")
    attach(other, library="libOpenCL")
    expect_unharmed("harmless", ESCAPES[0], "link", options=NO_RETURN_PROBES)


@pytest.mark.heavy
@pytest.mark.uprobe_multi
@pytest.mark.parametrize("starter", [(), ("env",), ("sh", "-c", '"$@"; exit $?', "sh")])
def test_valgrind_is_left_without_probes(starter):
    traced = trace(*starter, "valgrind", "-q", "--tool=none", program("threads"), "never_joined")
    traced.expect_clean()
    assert any("Valgrind" in gap for process in traced.processes for gap in process["coverage"]["gaps"])
