import os
from pathlib import Path

import pytest

from harness import GPUTRACE, copy, expect_refusal, launch, trace
from processes import run
from reports import ROOT

SAMPLE = ROOT / "tests/samples/version-1.supp"
GATE = ["--error-exitcode", 9]


@pytest.mark.parametrize(
    "command",
    [
        ("threads", "never_joined"),
        ("opencl_faults", "double_release_thrice"),
        ("opencl_handles", "events", "leak"),
        ("protect", "unaligned"),
    ],
    ids=lambda command: command[1],
)
def test_generated_file_accepts_the_next_run(command):
    first = trace(*command, options=[*GATE, "--gen-suppressions", "known.supp"])
    faults = [finding["id"] for finding in first.findings() if finding["severity"] != "note"]
    assert first.status == 9
    again = trace(*command, options=[*GATE, "--suppressions", "known.supp"])
    again.expect_clean()
    assert sorted(finding["id"] for finding in again.process["suppressed"]) == sorted(faults)
    assert again.report["unused_suppressions"] == []
    assert f", {len(faults)} suppressed." in again.text
    assert "error[" not in again.text
    assert "warning[" not in again.text


def test_generated_file_does_not_accept_the_same_fault_elsewhere():
    trace("threads", "never_joined", options=["--gen-suppressions", "known.supp"])
    trace("threads", "c11_never_joined", options=["--suppressions", "known.supp"]).expect_one("thread-leak")


def test_hostile_names_cannot_write_rules():
    name = os.fsdecode(b"a*\nsuppress *\n#\x1b[2J \xff ")
    hostile = copy("threads", name)
    trace(hostile, "never_joined", options=["--gen-suppressions", "known.supp"])
    assert "\x1b" not in Path("known.supp").read_text()
    trace(hostile, "never_joined", options=["--suppressions", "known.supp"]).expect_clean()
    trace("threads", "never_joined", options=["--suppressions", "known.supp"]).expect_one("thread-leak")


def test_version_1_file_is_still_read_and_its_unused_rules_are_listed():
    options = [*GATE, "--suppressions", SAMPLE, "--unused-suppressions"]
    traced = trace("opencl_handles", "buffers", "leak", options=options)
    traced.expect_clean()
    rules = {finding["kind"]: finding["suppressed_by"] for finding in traced.process["suppressed"]}
    assert rules == {"handle-leak": f"{SAMPLE}:4", "signal-handler-replaced": f"{SAMPLE}:15"}
    unused = [f"{SAMPLE}:{line}" for line in (11, 18, 22)]
    assert [entry["rule"] for entry in traced.report["unused_suppressions"]] == unused
    assert [line.split(": ")[1] for line in traced.text.splitlines() if "matched nothing" in line] == unused
    trace("threads", "never_joined", options=options).expect_clean()
    trace("opencl_handles", "retains", "leak", options=options).expect("handle-leak", status=9)


def test_rules_of_several_files_add_up():
    Path("a.supp").write_text("suppress double-release")
    Path("b.supp").write_text("suppress handle-leak")
    options = ["--suppressions", "a.supp", "--suppressions", "b.supp"]
    launch("opencl_faults", "double_release_and_wait", options=options).resume().wait().expect_clean()


def test_mistake_is_named_with_its_line_and_the_command_does_not_start():
    Path("known.supp").write_bytes(b"# ours\r\nsuppress hang\r\n  fnuction main\r\n")
    done = run(GPUTRACE, "--suppressions", "known.supp", "--", "echo", "ran")
    expect_refusal(done, "known.supp:3:", "fnuction")


def test_rules_are_not_overwritten_by_generated_ones():
    Path("known.supp").write_text("suppress hang\n")
    done = run(GPUTRACE, "--suppressions", "known.supp", "--gen-suppressions", "./known.supp", "--", "true")
    expect_refusal(done, "overwrite")
    assert Path("known.supp").read_text() == "suppress hang\n"
