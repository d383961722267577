"""What gputrace shows and saves before the end."""

import gzip
import json
import re
import signal
from pathlib import Path

import pytest

from harness import GPUTRACE, attach, launch, start, trace
from processes import wait_until
from terminal import Terminal


def tables(terminal):
    """Each table that was drawn, as its lines and how far the cursor went back up."""
    drawn = re.findall(r"\r\x1b\[J\r\n([^\x1b]*)\r\x1b\[(\d+)A", terminal.screen)
    return [(text.split("\r\n"), int(up)) for text, up in drawn]


@pytest.mark.parametrize(("columns", "has_graph"), [(100, True), (30, False)])
def test_attach_on_a_terminal_shows_a_table_that_fits(columns, has_graph):
    target = start("opencl_server", "leaky").reach("ready")
    with Terminal(GPUTRACE, "-p", target.pid, env={"NO_COLOR": 1}, columns=columns) as terminal:
        terminal.await_text("0 errors, 1 warning, 0")
        terminal.type("\x03")
        terminal.await_text("was still running")
        drawn = tables(terminal)
        assert all(len(lines) == up and max(map(len, lines)) < columns for lines, up in drawn)
        [row] = [line for line in drawn[-1][0] if line.startswith("opencl mem")]
        assert int(row.split()[2]) > 10
        assert ("█" in row) == has_graph
        assert re.search(
            r"\x1b\[\d+A(\^C)?\r\x1b\[J(?!\r\n\d+ process).*was still running", terminal.screen, re.S
        )


def test_dumb_terminal_gets_no_table():
    target = start("opencl_server", "leaky").reach("ready")
    with Terminal(GPUTRACE, "-d", 1.5, "-p", target.pid, env={"TERM": "dumb"}) as terminal:
        terminal.await_text("was still running")
        assert "\x1b" not in terminal.screen


def test_sigusr1_gives_the_report_so_far_and_tracing_goes_on():
    target = start("workflow", "warning_when_told").reach("ready")
    traced = attach(target).signal(signal.SIGUSR1)
    wait_until(lambda: "was still running: 0 errors, 0 warnings" in traced.text, "the report")
    assert json.loads(traced.json_path.read_text())["processes"][0]["findings"] == []
    target.resume().reach("warned").resume()
    traced.wait().expect_one("protection-error")
    assert "\x1b" not in traced.text


def test_files_are_usable_after_sigterm_though_the_command_lingers():
    options = ["-o", "text", "--timeline", "timeline", "--gen-suppressions", "rules", "--record", "recording"]
    options += ["--pprof", "profile"]
    traced = launch("workflow", "outlives_sigterm", options=options).reach("ready").signal(signal.SIGTERM)
    wait_until(lambda: "was still running" in Path("text").read_text(), "the files")
    traced.signal(signal.SIGKILL).wait().expect_one("protection-error", status=-signal.SIGKILL)
    assert json.loads(Path("timeline").read_text())["traceEvents"]
    assert "suppress protection-error" in Path("rules").read_text()
    assert Path("recording").stat().st_size
    assert gzip.decompress(Path("profile").read_bytes())


@pytest.mark.parametrize(
    ("scenario", "options", "is_kept"),
    [("never_joined", [], True), ("every_join", [], False), ("never_joined", ["--fail-on", "error"], False)],
)
def test_recording_can_be_kept_only_for_a_finding(scenario, options, is_kept):
    assert (
        trace("threads", scenario, options=["--record", "run", "--record-if-finding", *options]).status == 0
    )
    assert Path("run").exists() == is_kept


def test_full_disk_costs_one_output_and_is_named():
    traced = trace("threads", "never_joined", options=["--timeline", "/dev/full"])
    traced.expect_one("thread-leak")
    assert traced.text.count("cannot write /dev/full") == 1


def test_profile_names_the_site_of_live_handles():
    trace("opencl_handles", "buffers", "leak", options=["--pprof", "profile"])
    assert b"new_buffer" in gzip.decompress(Path("profile").read_bytes())
