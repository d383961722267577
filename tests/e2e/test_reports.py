import json
import os
import re
import signal
import socket
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from harness import GPUTRACE, attach, copy, launch, program, start, trace
from processes import TIME_SCALE, await_no_probes, run, state, wait_until
from reports import marked_line
from terminal import Terminal

HOSTILE = b'\x1b[2J"\\\xff\n\xc2\x9b\x07'


def test_json_describes_the_process_and_the_finding():
    traced = trace("threads", "never_joined", env={"OMPI_COMM_WORLD_RANK": 3, "SLURM_JOB_ID": 81})
    leak, process = traced.expect_one("thread-leak"), traced.process
    assert (traced.report["schema"], traced.report["host"]) == (1, socket.gethostname())
    assert process["command"] == [str(program("threads")), "never_joined"]
    assert process["labels"].items() >= {"rank": "3", "slurm_job_id": "81"}.items()
    assert process["end"] == {"exit_code": 0}
    assert (traced.coverage["complete"], traced.coverage["gaps"]) == (True, [])
    assert leak.stack("created")["tid"] == process["pid"]
    first, last = (datetime.strptime(leak[key], "%Y-%m-%dT%H:%M:%S.%f%z") for key in ("first", "last"))
    now = datetime.now(timezone.utc)
    assert now - timedelta(minutes=10) < first <= last <= now


def test_id_is_the_same_for_the_same_fault_only():
    scenarios = ("never_joined", "never_joined", "c11_never_joined")
    first, again, other = (trace("threads", name).expect_one("thread-leak")["id"] for name in scenarios)
    assert first == again != other


def test_text_has_a_headline_the_line_help_and_a_summary():
    traced = trace("threads", "never_joined")
    file, line = marked_line("never-joined")
    assert re.search(r"^warning\[thread-leak\]: ", traced.text, re.M)
    assert re.search(rf"#\d+ +never_joined +\S*{file}:{line}\b", traced.text)
    assert re.search(r"^ +help: .*pthread_(join|detach)", traced.text, re.M)
    assert re.search(rf"^gputrace: threads \(pid {traced.process['pid']}\).*1 warning", traced.text, re.M)
    assert "\x1b" not in traced.text


def test_outputs_can_go_to_a_file_and_to_standard_output():
    done = run(GPUTRACE, "-o", "report.txt", "--json", "-", "--", program("threads"), "never_joined")
    assert "thread-leak" in Path("report.txt").read_text()
    assert "thread-leak" not in done.stderr
    assert json.loads(done.stdout)["processes"][0]["findings"][0]["kind"] == "thread-leak"


def test_output_paths_expand_the_pid_the_host_and_variables():
    options = ["-E", "RANK=7", "-o", "%h.%p.%q{RANK}.%q{JOB}.txt"]
    traced = trace("threads", "never_joined", options=options, env={"JOB": "j"})
    assert "thread-leak" in Path(f"{socket.gethostname()}.{traced.process['pid']}.7.j.txt").read_text()


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": 1}, False)])
def test_terminal_gets_colour_unless_no_color_is_set(env, coloured):
    with Terminal(GPUTRACE, "--", program("threads"), "never_joined", env=env) as terminal:
        terminal.await_text("1 warning")
        assert bool(re.search(r"\x1b\[[\d;]*m", terminal.screen)) == coloured


def test_hostile_names_stay_text():
    name = os.fsdecode(HOSTILE)
    traced = trace(copy("stacks", name), "renamed", name)
    traced.expect_one("thread-leak")
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\udc80-\udcff]", traced.text)
    assert '[2J"' in traced.process["command"][2]


def test_error_prints_while_the_target_still_runs():
    traced = launch("opencl_faults", "double_release_and_wait").reach("survived")
    wait_until(lambda: "error[double-release]" in traced.text, "the error")
    traced.resume().wait().expect_one("double-release", allow=["handle-leak"])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_attach_reports_and_leaves_the_target_alone(number):
    target = start("opencl_server", "busy").reach("ready")
    traced = attach(target, library="libOpenCL").signal(number).wait()
    traced.expect_clean()
    assert traced.process["end"] is None
    assert traced.handles("opencl", "mem")["created"] > 0
    assert target.resume().reach("finished").wait().status == 0


def test_ctrl_c_ends_a_launched_command_and_gives_the_report():
    with Terminal(GPUTRACE, "--", program("threads"), "leak_and_wait") as terminal:
        terminal.await_text("leaked")
        terminal.type("\x03")
        terminal.await_text("SIGINT")
        assert terminal.process.wait().status == -signal.SIGINT


def test_duration_shows_growth_in_a_process_that_runs_on():
    target = start("opencl_server", "leaky").reach("ready")
    traced = attach(target, options=["-d", 4 * TIME_SCALE]).wait()
    assert traced.expect_one("handle-leak").stack("created").passes("each-request")
    assert traced.process["end"] is None
    assert target.status is None


def test_duration_reports_and_lets_a_launched_command_finish():
    traced = launch("threads", "leak_and_wait", options=["--duration", TIME_SCALE]).reach("leaked")
    target = traced.descendant("threads")
    wait_until(lambda: f"(pid {target})" in traced.text, "the report")
    await_no_probes(target, "libc.so")
    assert state(target) == "S"
    traced.resume().wait().expect_clean()
    assert traced.process["end"] is None


def test_timeout_reports_and_ends_the_command():
    traced = launch("threads", "leak_and_wait", options=["--timeout", TIME_SCALE]).reach("leaked").wait()
    traced.expect_clean(status=124)
    assert traced.findings("thread-leak").at("leak-thread")["severity"] == "note"
    wait_until(lambda: "threads" not in traced.family().values(), "the command to end")


def test_killed_target_gets_a_report_without_blame_for_what_it_had_no_time_for():
    traced = launch("threads", "leak_and_wait").reach("leaked")
    os.kill(traced.descendant("threads"), signal.SIGKILL)
    traced.wait().expect_clean(status=-signal.SIGKILL)
    assert traced.process["end"] == {"signal": "SIGKILL"}
    assert traced.findings("thread-leak").at("leak-thread")["severity"] == "note"


def test_crashed_target_gets_a_report_with_lines():
    traced = trace("stacks", "then_crash")
    traced.expect_clean(allow=["crash", "thread-leak"], status=-signal.SIGSEGV)
    assert traced.process["end"] == {"signal": "SIGSEGV"}
    assert traced.findings("thread-leak").at("leak-thread")["count"] == 1
