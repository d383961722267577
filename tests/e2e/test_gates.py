"""--error-exitcode, --fail-on and --exit-on-finding."""

import signal
from pathlib import Path

import pytest

from harness import GPUTRACE, WITHOUT_CAPABILITIES, attach, launch, program, start, trace
from processes import run, wait_until

WARNING = ("threads", "never_joined")
ERROR = ("opencl_faults", "double_release_thrice")
NOTES = ("opencl_faults", "weights_kept_for_life")


@pytest.mark.parametrize(
    ("options", "command", "status"),
    [
        ("--error-exitcode 9", WARNING, 9),
        ("--error-exitcode 9", NOTES, 0),
        ("--error-exitcode 9", ("sh", "-c", "exit 3"), 3),
        ("--error-exitcode 9", ("stacks", "then_crash"), 9),
        ("--fail-on error", WARNING, 0),
        ("--fail-on error", ERROR, 1),
        ("--fail-on warning,no-handle-leak", ERROR, 1),
        ("--error-exitcode 9 --fail-on thread-leak", WARNING, 9),
        ("--fail-on crash,deadlock", WARNING, 0),
        ("--fail-on no-thread-leak", WARNING, 0),
        ("--fail-on no-growth", WARNING, 1),
        ("--fail-on handle-leak", NOTES, 0),
        ("--fail-on incomplete", WARNING, 0),
        ("--fail-on incomplete --limit handles=5", NOTES, 1),
        ("--error-exitcode 9 --limit handles=5", NOTES, 0),
    ],
    ids=lambda value: value[-1] if isinstance(value, tuple) else str(value),
)
def test_gate_sets_the_status(options, command, status):
    traced = trace(*command, options=options.split())
    assert traced.status == status
    assert ("the gate fails" in traced.text) == (status in (1, 9))


def test_timeout_comes_before_the_gate():
    traced = launch("workflow", "warning_and_wait", options=["--error-exitcode", 9, "--timeout", 2]).wait()
    assert traced.status == 124


@pytest.mark.parametrize(("fail_on", "status"), [("warning,incomplete", 1), ("warning", 0)])
def test_untraced_run_is_incomplete(fail_on, status):
    done = run(*WITHOUT_CAPABILITIES, GPUTRACE, "--best-effort", "--fail-on", fail_on, "--", "echo", "ran")
    assert (done.status, done.stdout) == (status, "ran\n")


@pytest.mark.parametrize(("fail_on", "status"), [("warning", 1), ("warning,no-growth", 0)])
def test_gate_can_ignore_growth(fail_on, status):
    traced = attach(start("opencl_server", "leaky").reach("ready"), options=["--fail-on", fail_on])
    wait_until(lambda: "keeps growing" in traced.text, "the warning")
    assert traced.signal(signal.SIGINT).wait().expect_one("handle-leak", status=status)["growth"]


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        (("opencl_faults", "double_release_and_wait"), "double-release"),
        (("workflow", "warning_and_wait"), "protection-error"),
    ],
)
def test_first_finding_ends_the_command(command, kind):
    traced = trace(*command, options=["--exit-on-finding"])
    traced.expect_one(kind, allow=["handle-leak"], status=1)
    assert traced.process["end"] is None
    wait_until(lambda: command[0] not in traced.family().values(), "the command to end")


def test_finding_at_the_end_of_a_child_ends_the_command():
    script = f"{program('threads')} never_joined; read -r line"
    trace("sh", "-c", script, options=["--exit-on-finding"]).expect_one("thread-leak", status=1)


@pytest.mark.parametrize("waiver", [["--fail-on", "error"], ["--suppressions", "known.supp"]])
def test_finding_that_does_not_count_ends_nothing(waiver):
    Path("known.supp").write_text("suppress protection-error\n")
    traced = launch("workflow", "warning_and_wait", options=["--exit-on-finding", "--events", *waiver])
    wait_until(lambda: "= EINVAL" in traced.text, "the failed call")
    assert traced.resume().wait().status == 0
    assert traced.process["end"] == {"exit_code": 0}


def test_first_finding_ends_an_attach_and_not_its_target():
    target = start("workflow", "warning_when_told").reach("ready")
    traced = attach(target, options=["--exit-on-finding", "--error-exitcode", 9])
    target.resume()
    traced.wait().expect_one("protection-error", status=9)
    assert target.resume().wait().status == 0
