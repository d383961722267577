"""What a launched command inherits, exit statuses, and bad input."""

import os
import re
import resource
import signal
from pathlib import Path

import pytest

from harness import GPUTRACE, WITHOUT_CAPABILITIES, expect_refusal, launch, trace
from processes import run
from reports import ROOT

ECHO = ("--", "echo", "ran")
WITHOUT_BTF = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh")


@pytest.mark.short
def test_command_keeps_its_streams_arguments_and_status():
    script = 'read -r line; echo "$line,$1,$2"; echo aside >&2; exit 42'
    traced = launch("sh", "-c", script, "sh", "--json", "two words").resume("hello\n").wait()
    traced.expect_clean(status=42)
    assert traced.stdout == "hello,--json,two words\n"
    assert "aside\n" in traced.stderr
    assert traced.process["end"] == {"exit_code": 42}


@pytest.mark.parametrize(
    "probe",
    [
        ("grep", "-E", "^(Sig(Blk|Ign)|Umask|Cpus_allowed):", "/proc/self/status"),
        ("cat", "/proc/self/limits"),
        ("nice",),
        ("env",),
    ],
    ids=["signals", "limits", "priority", "environment"],
)
def test_command_inherits_what_it_would_untraced(probe):
    assert trace(*probe, under=["nohup"]).stdout == run("nohup", *probe).stdout != ""


def test_command_does_not_inherit_a_real_time_policy():
    assert "SCHED_OTHER" in trace("sh", "-c", "chrt -p $$").stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGUSR2])
def test_signal_to_gputrace_reaches_the_command(number):
    script = f"trap 'exit 7' {int(number)}; echo ready; while :; do read -r line; done"
    launch("sh", "-c", script).reach("ready").signal(number).wait().expect_clean(status=7)


def test_fatal_signal_is_raised_again_without_a_core():
    def allow_cores():
        hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))

    traced = trace("sh", "-c", "ulimit -c 0; kill -ABRT $$", preexec_fn=allow_cores)
    traced.expect_clean(allow=["crash"], status=-signal.SIGABRT)
    assert os.waitid(os.P_PID, traced.pid, os.WEXITED | os.WNOWAIT).si_code == os.CLD_KILLED


def test_missing_program_gives_127():
    expect_refusal(run(GPUTRACE, "--", "no-such-program"), "no-such-program", status=127)


def test_file_that_cannot_run_gives_126():
    Path("notes.txt").write_text("not a program\n")
    expect_refusal(run(GPUTRACE, "--", "./notes.txt"), "notes.txt", status=126)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["--no-such-option", *ECHO], "--no-such-option"),
        (["--duration", "soon", *ECHO], "soon"),
        (["--timeout", "-1", *ECHO], "-1"),
        (["--ring-size", "4K", *ECHO], "256 KiB"),
        (["--limit", "unicorns=3", *ECHO], "unicorns"),
        (["--limit", "handles=many", *ECHO], "many"),
        (["--user", "no-such-user", *ECHO], "no-such-user"),
        (["-E", "NO_EQUALS_SIGN", *ECHO], "NO_EQUALS_SIGN"),
        (["-o", "no/folder/report.txt", *ECHO], "no/folder"),
        (["--json", "no/folder/%p.json", *ECHO], "no/folder"),
        (["--json", "%q{UNSET}.json", *ECHO], "UNSET"),
        (["--error-exitcode", "0", *ECHO], "1 to 255"),
        (["--fail-on", "error,note", *ECHO], "error,note"),
        (["--fail-on", "", *ECHO], "incomplete"),
        (["--events=sockets", *ECHO], "sockets"),
        (["--suppressions", "missing.supp", *ECHO], "missing.supp"),
        (["--suppressions", "/dev/zero", *ECHO], "4 MiB"),
        (["--unused-suppressions", *ECHO], "needs --suppressions"),
        (["--record-if-finding", *ECHO], "need --record"),
        (["--record", "-", "--record-if-finding", *ECHO], "take back"),
        (["--record", "r", "--record-limit", "1K", *ECHO], "64 KiB"),
        (["--timeline", "same", "--json", "./same", *ECHO], "both name"),
        (["--timeline", "-", "--json", "-", *ECHO], "both name"),
        (["--time", "5", *ECHO], "--time"),
        (["-p", "12x"], "12x"),
        (["-p", "4194304"], "4194304"),
        (["-p", "4194304", *ECHO], "-p"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named_and_the_command_does_not_start(arguments, word):
    expect_refusal(run(GPUTRACE, *arguments), word)


def test_run_that_cannot_start_leaves_older_files_alone():
    options = ["-o", "--json", "--timeline", "--pprof", "--gen-suppressions", "--record"]
    for option in options:
        Path(option.strip("-")).write_text("older")
    arguments = [word for option in options for word in (option, option.strip("-"))]
    expect_refusal(run(*WITHOUT_CAPABILITIES, GPUTRACE, "--events", *arguments, *ECHO), "sudo")
    assert {Path(option.strip("-")).read_text() for option in options} == {"older"}


@pytest.mark.parametrize("command", [[], ["report"], ["export"], ["doctor"]], ids=str)
def test_manual_has_every_option_of_the_help(command):
    options = set(re.findall(r"--[a-z][a-z-]+", run(GPUTRACE, *command, "--help").stdout))
    manual = set(re.findall(r"--[a-z][a-z-]+", (ROOT / "docs/usage.md").read_text()))
    assert len(options) > 2
    assert options - manual == set()


def test_nothing_to_trace_is_bad_usage():
    done = run(GPUTRACE)
    assert (done.status, done.stdout) == (125, "")
    assert done.stderr


def test_missing_privileges_name_the_remedy():
    expect_refusal(run(*WITHOUT_CAPABILITIES, GPUTRACE, *ECHO), "sudo")


def test_kernel_without_btf_is_named():
    expect_refusal(run(*WITHOUT_BTF, GPUTRACE, *ECHO), "BTF")


def test_best_effort_runs_the_command_untraced_and_says_so():
    done = run(*WITHOUT_CAPABILITIES, GPUTRACE, "--best-effort", "--", "sh", "-c", "echo ran; exit 3")
    assert (done.status, done.stdout) == (3, "ran\n")
    assert "untraced" in done.stderr


def test_best_effort_traces_where_it_can():
    trace("threads", "never_joined", options=["--best-effort"]).expect("thread-leak")
