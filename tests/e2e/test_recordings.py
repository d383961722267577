"""--record, and gputrace report on one recording."""

import json
import re
import signal
from pathlib import Path

import pytest

from harness import (
    GPUTRACE,
    KIB,
    WITHOUT_CAPABILITIES,
    attach,
    copy,
    expect_refusal,
    launch,
    start,
    tool,
    trace,
)
from processes import run, wait_until
from replays import KEPT, replay

RECORD = ("--record", "run.gputrace")
RECORDING = Path("run.gputrace")
LEAKS = KEPT / "v1/leaks.gputrace"


@pytest.mark.parametrize(
    ("command", "options", "kind"),
    [
        (("leaky_frames",), (), "handle-leak"),
        (("opencl_faults", "double_release_thrice"), (), "double-release"),
        (("cuda", "each_leaked"), ("--limit", "handles=50"), "handle-leak"),
        (("threads", "never_joined"), ("--heap",), "thread-leak"),
        pytest.param(("recorded", "guard_page"), (), "crash", marks=pytest.mark.short),
        (("recorded", "deadlock"), ("--hang-after", 0.5, "--exit-on-finding"), "deadlock"),
    ],
)
def test_replay_gives_the_live_report(command, options, kind):
    live = trace(*command, options=(*RECORD, "-o", "live.txt", *options))
    again = replay("-o", "again.txt", RECORDING)
    assert live.findings(kind)
    assert (again.status, again.report) == (0, live.report)
    assert Path("again.txt").read_text() == Path("live.txt").read_text()


def test_replay_of_an_attach_gives_the_live_report():
    target = start("threads", "leak_when_told").reach("ready")
    live = attach(target, options=RECORD)
    target.resume()
    live.wait().expect("thread-leak")
    assert replay(RECORDING).report == live.report


def test_replay_names_an_address_that_is_in_no_stack():
    live = trace("recorded", "unloaded_function", options=RECORD)
    again = replay(RECORDING)
    assert "ns_get16" in again.text
    assert again.report == live.report


def test_replay_names_an_exit_handler_that_has_left_the_stack():
    live = trace("teardown", "in_early_handler", options=RECORD)
    again = replay(RECORDING)
    assert "which has left the stack" in again.text
    assert again.report == live.report


def test_replay_has_the_names_that_debuginfod_gave(scratch):
    app = copy("threads", "app")
    debug = Path("server/buildid", re.search(r"Build ID: (\w+)", tool("readelf", "-n", app))[1], "debuginfo")
    debug.parent.mkdir(parents=True)
    tool("objcopy", "--only-keep-debug", app, debug)
    tool("strip", app)
    env = {"DEBUGINFOD_URLS": f"file://{scratch}/server", "DEBUGINFOD_CACHE_PATH": scratch / "cache"}
    live = launch(app, "leak_and_wait", options=RECORD, env=env).resume().wait()
    again = replay(RECORDING)
    assert again.expect_one("thread-leak").stack("created").passes("leak-thread")
    assert again.report == live.report


def test_replay_needs_neither_privileges_nor_the_program():
    app = copy("threads", "app")
    launch(app, "leak_and_wait", options=RECORD).resume().wait()
    app.unlink()
    leak = replay(RECORDING, under=WITHOUT_CAPABILITIES).expect_one("thread-leak")
    assert leak.stack("created").passes("leak-thread")


def test_replay_gives_every_other_output():
    def outputs(name):
        return (
            "--timeline",
            f"{name}.trace",
            "--pprof",
            f"{name}.pb.gz",
            "--gen-suppressions",
            f"{name}.supp",
            "--events",
            "-o",
            f"{name}.txt",
        )

    live = trace("opencl_faults", "double_release_thrice", options=(*RECORD, *outputs("live")))
    assert replay(*outputs("%p"), RECORDING).status == 0
    for suffix in ("trace", "pb.gz", "supp", "txt"):
        assert Path(f"{live.process['pid']}.{suffix}").read_bytes() == Path(f"live.{suffix}").read_bytes()
    assert replay("--error-exitcode", 9, RECORDING).status == 9
    assert replay("--error-exitcode", 9, "--suppressions", "live.supp", RECORDING).status == 0


def test_recording_comes_through_a_pipe():
    piped = run("sh", "-c", 'cat "$1" | "$0" report --json - -', GPUTRACE, LEAKS)
    assert json.loads(piped.stdout) == replay(LEAKS).report


def test_recording_holds_neither_memory_nor_environment():
    Path("secret").write_text("hunter2-in-memory")
    trace("recorded", "holds_secret", "secret", options=RECORD, env={"TOKEN": "hunter2-in-a-variable"})
    data, unpacked, at = RECORDING.read_bytes(), b"", 16
    while at < len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4], "little")
        Path("chunk.zst").write_bytes(data[at + 8 : end])
        unpacked += tool("zstd", "-dc", "chunk.zst").encode(errors="surrogateescape")
        at = end
    assert b"holds_secret" in unpacked
    assert b"hunter2" not in unpacked


def expect_cut_after_the_leak(again, gap):
    assert [finding["kind"] for finding in again.findings()] == ["thread-leak"]
    assert again.process["end"] is None
    assert not again.coverage["complete"]
    assert gap in again.coverage["gaps"][-1]


def await_recorded_leak():
    def has_leak():
        return RECORDING.exists() and "thread-leak" in run(GPUTRACE, "report", RECORDING).stderr

    wait_until(has_leak, "the leak to reach the recording")


def test_killed_tracer_leaves_all_up_to_the_cut():
    live = launch("recorded", "busy", options=RECORD).reach("leaked")
    await_recorded_leak()
    live.signal(signal.SIGKILL).wait()
    expect_cut_after_the_leak(replay(RECORDING), "cut short")
    assert replay("--fail-on", "incomplete", RECORDING).status == 1


def run_busy(*options, **popen):
    live = launch("recorded", "busy", options=(*RECORD, *options), **popen).reach("leaked")
    await_recorded_leak()
    live.resume().wait().expect("protection-error", allow=["thread-leak"])
    return live


def test_recording_stops_at_its_limit_and_says_what_it_dropped():
    live = run_busy("--record-limit", "64K")
    dropped = re.search(r"limit of 64 KiB, and lacks the (last \d+ events)", live.text)[1]
    assert RECORDING.stat().st_size <= 64 * KIB
    expect_cut_after_the_leak(replay(RECORDING), dropped)


def test_file_size_limit_cuts_the_recording_and_spares_the_run():
    live = run_busy(under=("prlimit", f"--fsize={48 * KIB}"))
    assert "could not be written (File too large)" in live.text
    expect_cut_after_the_leak(replay(RECORDING), "cut short")


def test_full_disk_cuts_the_recording_and_spares_the_run():
    Path("disk").mkdir()
    script = 'mount -t tmpfs -o size=64k none disk && "$@" && cp disk/run.gputrace .'
    small_disk = ("unshare", "--mount", "sh", "-c", script, "sh")
    live = launch("recorded", "busy", options=("--record", "disk/run.gputrace"), under=small_disk)
    live.reach("leaked").resume().wait().expect("protection-error", allow=["thread-leak"])
    assert "could not be written (No space left on device)" in live.text
    expect_cut_after_the_leak(replay(RECORDING), "cut short")


def test_cut_after_the_last_event_is_still_incomplete():
    RECORDING.write_bytes(LEAKS.read_bytes()[:-9])
    cut = replay(RECORDING)
    assert cut.findings() == replay(LEAKS).findings()
    assert not cut.coverage["complete"]


def test_damaged_recording_is_refused_with_a_remedy_that_works():
    data = bytearray(LEAKS.read_bytes())
    data[-40] ^= 1
    RECORDING.write_bytes(data)
    refused = replay(RECORDING)
    expect_refusal(refused, "run.gputrace is damaged")
    assert not refused.json_path.exists()
    RECORDING.write_bytes(data[: int(re.search(r"head -c (\d+)", refused.text)[1])])
    assert not replay(RECORDING).coverage["complete"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b"\x7fELF" + bytes(100), "neither a gputrace recording nor"),
        (b"\x89gputrace\n\x1a\1\0\0\0\0", "binary mode"),
        (b"\x89gputrace\r\n\x1a\2\0\0\0", "version 2, and this gputrace reads up to version 1"),
        (b"\x89gputrace\r\n\x1a\1\0\0\0", "cut short before its first event"),
        (b'{"traceEvents": []}', "not a gputrace report"),
        (b'{"schema": 1, "processes": [3]}', "not a gputrace report"),
        (b'{"schema": 2, "processes": []}', "Use a newer gputrace"),
        (b'{"schema": 1, "processes": [', "cut short"),
        (b'{"schema": 1} {', "not valid JSON"),
        pytest.param(b'{"a": ' + b"[" * 10000, "nesting too deep", id="deep"),
        pytest.param(b'{"a": [' + b"{}," * 2000000, "past the limits", id="wide"),
    ],
)
def test_foreign_and_newer_files_are_refused(content, words):
    RECORDING.write_bytes(content)
    expect_refusal(replay(RECORDING), "run.gputrace", words)


def test_huge_json_is_refused_unread():
    with RECORDING.open("wb") as file:
        file.write(b"{")
        file.truncate(1 << 40)
    expect_refusal(replay(RECORDING), "128 MiB")


def test_missing_input_is_refused():
    expect_refusal(replay(), "give one or more")
    expect_refusal(replay("absent"), "absent cannot be read: No such file")


def test_output_never_overwrites_a_recording_or_an_input():
    recording, report = copy(LEAKS), copy(LEAKS.with_suffix(".json"))
    expect_refusal(run(GPUTRACE, "report", "--json", recording, LEAKS), "would be overwritten")
    expect_refusal(run(GPUTRACE, "report", "-o", report, LEAKS, report), "would be overwritten")
    assert recording.read_bytes() == LEAKS.read_bytes()
    assert report.read_bytes() == LEAKS.with_suffix(".json").read_bytes()


def test_report_that_cannot_be_written_fails():
    assert run(GPUTRACE, "report", "--json", "/dev/full", LEAKS).status == 125


def test_json_report_is_drawn_as_text_but_gives_no_timeline():
    report = LEAKS.with_suffix(".json")
    assert "100 OpenCL events were never released" in replay(report).text
    expect_refusal(replay("--timeline", "trace.json", report), "holds no events")


def facts(process):
    """All that a later release must still say. It may word it better, and add to it."""
    own = ("pid", "ppid", "command", "labels", "modules", "end", "threads", "handles")
    findings = [
        (
            [finding[name] for name in ("kind", "severity", "count", "module", "id", "first")],
            [(stack["role"], stack["frames"]) for stack in finding["stacks"]],
        )
        for finding in process["findings"]
    ]
    return [process[name] for name in own], process["coverage"]["complete"], findings


@pytest.mark.parametrize(
    "name",
    [
        "attach",
        "cuda",
        "deadlock",
        "double-release",
        "family",
        "guard-page",
        "heap",
        "leaks",
        "unloaded-code",
    ],
)
def test_version_1_recording_still_gives_its_report(name):
    expected = json.loads((KEPT / f"v1/{name}.json").read_text())
    again = replay(KEPT / f"v1/{name}.gputrace")
    assert again.findings()
    assert again.report["host"] == "node7"
    assert list(map(facts, again.processes)) == list(map(facts, expected["processes"]))
