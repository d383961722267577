"""--timeline and --events."""

import json
import os
import re
import signal
from collections import Counter
from pathlib import Path

from harness import GPUTRACE, KIB, attach, copy, launch, program, start, trace
from processes import run, wait_until
from reports import marked_line

TIMELINE = ["--timeline", "timeline.json"]


def timeline(**wanted):
    events = json.loads(Path("timeline.json").read_text())["traceEvents"]
    return [event for event in events if event.items() >= wanted.items()]


def expect_balanced_spans():
    depths = Counter()
    for event in timeline():
        if event["ph"] in "BEbe":
            key = (event["pid"], event["name"], event["id2"]["local"] if "id2" in event else event["tid"])
            depths[key] += 1 if event["ph"] in "Bb" else -1
            assert depths[key] in (0, 1), event
    assert set(depths.values()) == {0}


def test_timeline_shows_calls_handles_counters_and_findings():
    traced = trace("opencl_handles", "buffers", "leak", options=TIMELINE)
    expect_balanced_spans()
    assert len(timeline(ph="X", name="clCreateBuffer")) == 60
    assert len(timeline(ph="i", name="clReleaseMemObject")) == 30
    ends = Counter(event["args"]["end"] for event in timeline(ph="e", name="opencl mem"))
    assert ends == {"released": 30, "still live": 30}
    counted = {key: n for event in timeline(ph="C", name="opencl mem") for key, n in event["args"].items()}
    assert counted == {"live": 30, "bytes": 30 * 4 * KIB}
    [mark] = timeline(name="warning[handle-leak]")
    assert mark["args"]["message"] == traced.expect_one("handle-leak")["message"]
    assert timeline(ph="b", cat="exit")[0]["name"] == "exit"
    assert any("libpocl" in event["name"] for event in timeline(ph="b", cat="exit"))
    assert timeline(name="process_name")[-1]["args"]["name"] == "opencl_handles"


def test_timeline_shows_each_thread_of_each_process():
    script = f"{program('threads')} never_joined; true"
    traced = trace("sh", "-c", script, options=TIMELINE)
    expect_balanced_spans()
    [child] = traced.named("threads")
    assert (
        len({event["tid"] for event in timeline(ph="B", pid=child["pid"])}) == 1 + child["threads"]["created"]
    )


def test_timeline_names_a_failed_call():
    trace("opencl_faults", "failed_creations", options=TIMELINE)
    assert timeline(name="clCreateBuffer")[0]["args"]["error"] == "CL_INVALID_BUFFER_SIZE"


def test_timeline_of_an_attach_ends_what_is_open_and_marks_standing_findings():
    traced = attach(start("opencl_server", "leaky").reach("ready"), options=TIMELINE)
    wait_until(lambda: "keeps growing" in traced.text, "the warning")
    traced.signal(signal.SIGINT).wait()
    expect_balanced_spans()
    assert len(timeline(ph="b", name="opencl mem")) == traced.handles("opencl", "mem")["live"]
    assert len(timeline(name="warning[handle-leak]")) == 1


def test_timeline_leaves_out_suppressed_findings():
    Path("known.supp").write_text("suppress thread-leak")
    trace("threads", "never_joined", options=[*TIMELINE, "--suppressions", "known.supp"])
    assert timeline(cat="thread")
    assert not timeline(cat="finding")


def test_timeline_can_go_to_a_pipe():
    done = run("sh", "-c", '"$0" --timeline - -- "$1" never_joined | cat', GPUTRACE, program("threads"))
    assert any(event["cat"] == "finding" for event in json.loads(done.stdout)["traceEvents"])


def test_hostile_names_stay_text_in_the_timeline_and_the_events():
    name = os.fsdecode(b'\x1b[2J"\\\xff\n\xc2\x9b')
    traced = trace(copy("threads", name), "never_joined", options=[*TIMELINE, "--events"])
    assert '[2J"' in timeline(name="process_name")[-1]["args"]["name"]
    for text in (traced.text, Path("timeline.json").read_text()):
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\udc80-\udcff]", text)


def events(text):
    return re.findall(r"^ *\d+\.\d{6} \d+/\d+ (.*)$", text, re.M)


def test_events_have_arguments_results_error_names_and_callers():
    lines = "\n".join(events(trace("opencl_faults", "failed_creations", options=["--events"]).text))
    file, line = marked_line("empty-buffer")
    [context] = re.findall(r"= context (0x\w+)", lines)
    assert re.search(rf"^clCreateBuffer\(context {context}\).*\({file}:{line}\)$", lines, re.M)
    assert "= CL_INVALID_BUFFER_SIZE" in lines
    assert f"clReleaseContext(context {context})" in lines
    assert lines.endswith("process exited with 0")


def test_events_can_be_limited_to_families():
    lines = events(trace("opencl_handles", "buffers", options=["--events=opencl"]).text)
    assert sum(line.startswith("clCreateBuffer(") for line in lines) == 60
    assert [line for line in lines if not line.startswith(("cl", "... cl"))] == []
    lines = events(trace("opencl_handles", "buffers", options=["--events=threads,memory"]).text)
    assert {"pthread_create", "mmap"} <= {line.partition("(")[0] for line in lines}
    assert [line for line in lines if line.startswith("cl")] == []


def test_events_appear_as_they_happen_and_the_report_follows_them_in_a_file():
    traced = launch("workflow", "warning_and_wait", options=["--events=memory", "-o", "log"]).reach("warned")
    wait_until(lambda: "mprotect(0x1, 1 bytes, r) = EINVAL" in Path("log").read_text(), "the event")
    traced.resume().wait()
    assert re.search(r"= EINVAL.*warning\[protection-error\]", Path("log").read_text(), re.S)


def test_replay_gives_the_same_timeline_and_events():
    live = trace("opencl_handles", "events", "leak", options=[*TIMELINE, "--events", "--record", "run"])
    expected = sorted(map(json.dumps, timeline()))
    Path("timeline.json").unlink()
    replay = run(GPUTRACE, "report", *TIMELINE, "--events", "run")
    assert events(replay.stdout + replay.stderr) == events(live.text) != []
    assert sorted(map(json.dumps, timeline())) == expected


def test_processes_with_the_same_pid_get_tracks_of_their_own():
    trace("threads", "never_joined", options=["--record", "first"])
    assert run(GPUTRACE, "report", *TIMELINE, "first", copy(Path("first"), "second")).status == 0
    expect_balanced_spans()
    assert len({event["pid"] for event in timeline()}) == 2
