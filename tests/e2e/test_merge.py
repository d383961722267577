"""gputrace report on the files of a whole job."""

import json
import signal
from pathlib import Path

import pytest

from harness import GPUTRACE, MPIRUN, expect_refusal, launch, program, tool
from processes import run
from replays import KEPT, replay
from terminal import Terminal

LEAKS = KEPT / "v1/leaks.gputrace"
CRASH = KEPT / "v1/guard-page.gputrace"
REAL = json.loads(CRASH.with_suffix(".json").read_text())["processes"][0]
RANKS = ["0", "1", "2", "10"]


@pytest.fixture
def failed_job():
    """Every rank has the same warning. Rank 2 crashes, and then the launcher ends the others."""
    ranks = {
        rank: launch(
            "recorded",
            "rank",
            options=("--record", "rank%q{PMI_RANK}.gputrace"),
            env={"PMI_RANK": rank},
            under=("unshare", "--uts", "sh", "-c", f'hostname node{int(rank) // 2} && exec "$@"', "sh"),
        ).reach("working")
        for rank in RANKS
    }
    ranks["2"].resume().wait()
    for rank in ("10", "0", "1"):
        ranks[rank].signal(signal.SIGTERM).wait()
    return ranks


def test_job_has_its_earliest_failure_first_and_each_finding_once(failed_job):
    merged = replay(*(f"rank{rank}.gputrace" for rank in RANKS))
    assert [process["labels"]["rank"] for process in merged.processes] == ["2", "10", "0", "1"]
    assert merged.text.startswith("first failure: rank 2, recorded (pid ")

    crash = merged.expect_one("crash", allow=["protection-error"])
    assert crash.stack("faulted").passes("recorded-crash")
    assert crash["seen_in"] == {"processes": 1, "ranks": ["2"], "hosts": ["node1"]}
    shared = merged.expect_one("protection-error", allow=["crash"])
    assert shared["seen_in"] == {"processes": 4, "ranks": RANKS, "hosts": ["node0", "node1", "node5"]}
    assert all(shared["id"] in process["finding_ids"] for process in merged.processes)

    assert merged.text.count("warning[protection-error]") == 1
    assert "in ranks 0-2, 10 on node0, node1, node5; shown for rank 0" in merged.text
    assert merged.text.endswith(
        "gputrace: 4 ranks on 3 hosts: 1 error, 1 warning; 4 processes failed."
        " All were traced from their start, no events lost.\n"
    )
    from_json = replay(*(failed_job[rank].json_path for rank in reversed(RANKS)))
    assert from_json.text == merged.text


@pytest.mark.heavy
def test_ranks_under_mpirun_merge():
    each = (GPUTRACE, "-o", "/dev/null", "--record", "rank%q{OMPI_COMM_WORLD_RANK}.gputrace", "--")
    tool(*MPIRUN, "-n", 2, *each, program("threads"), "never_joined")
    leak = replay("rank0.gputrace", "rank1.gputrace").expect_one("thread-leak")
    assert leak["seen_in"]["ranks"] == ["0", "1"]


def finding(id, severity="warning", first="2026-03-01T10:00:00.000Z", **fields):
    return REAL["findings"][0] | {
        "kind": "handle-leak",
        "severity": severity,
        "id": id,
        "first": first,
        "message": id,
        "stacks": [],
        **fields,
    }


def process(rank, *findings, exit_code=0, at="2026-03-01T11:00:00.000Z"):
    return REAL | {
        "labels": {"rank": str(rank)},
        "end": {"exit_code": exit_code},
        "ended_at": at,
        "findings": list(findings),
    }


def write(name, *processes, host="node"):
    Path(name).write_text(json.dumps({"schema": 1, "host": host, "processes": processes}))
    return name


def test_gravest_example_of_a_finding_is_kept():
    merged = replay(
        write("0.json", process(0, finding("a", "note"))),
        write("1.json", process(1, finding("a", first="2026-03-01T10:00:09.000Z"))),
    )
    assert merged.expect_one("handle-leak")["seen_in"]["ranks"] == ["0", "1"]


def test_neither_a_waiting_rank_nor_a_scripts_tool_is_the_first_failure():
    early = "2026-03-01T09:00:00.000Z"
    merged = replay(
        write(
            "0.json", process(0, finding("a", first=early, kind="hang")), process(0, exit_code=1, at=early)
        ),
        write("1.json", process(1, exit_code=3)),
    )
    assert merged.report["job"]["failed"]["ranks"] == ["1"]
    assert merged.text.startswith("first failure: rank 1,")


def test_failure_is_the_error_and_not_the_exit_that_followed_it():
    merged = replay(
        write("0.json", process(0, exit_code=1)),
        write("1.json", process(1, finding("a", "error", kind="deadlock"), exit_code=1)),
    )
    first, second = merged.text.splitlines()[:2]
    assert first.endswith("on node had the error deadlock (2026-03-01T10:00:00.000Z)")
    assert "later: rank 0" in second
    assert second.endswith("exited with 1")


def test_bad_input_is_named_and_loses_no_other():
    Path("bad.gputrace").write_bytes(b"nonsense")
    merged = replay(LEAKS, "bad.gputrace", CRASH, "absent")
    assert merged.status == 125
    assert "bad.gputrace is neither" in merged.text
    assert merged.text.endswith("2 files could not be read.\n")
    assert [unread["input"] for unread in merged.report["job"]["unread"]] == ["bad.gputrace", "absent"]
    assert merged.findings("crash")
    assert merged.findings("handle-leak")


def test_no_good_input_gives_no_report():
    refused = replay("absent", "missing")
    expect_refusal(refused, "absent", "missing")
    assert not refused.json_path.exists()


def test_rank_with_a_cut_recording_is_named_and_can_fail_the_gate():
    Path("cut.gputrace").write_bytes(LEAKS.read_bytes()[:-9])
    merged = replay("--fail-on", "incomplete", CRASH, "cut.gputrace")
    assert merged.status == 1
    assert "Coverage is incomplete in rank 3 on node7." in merged.text
    assert replay("--fail-on", "incomplete", CRASH, LEAKS).status == 0


def test_suppressions_hold_for_the_whole_job():
    inputs = (LEAKS, LEAKS, CRASH)
    assert replay("--error-exitcode", 9, "--gen-suppressions", "known.supp", *inputs).status == 9
    merged = replay("--error-exitcode", 9, "--suppressions", "known.supp", *inputs)
    merged.expect_clean()
    assert ", 3 suppressed" in merged.text
    unused = replay("--suppressions", "known.supp", "--unused-suppressions", LEAKS, LEAKS)
    assert unused.text.count("matched nothing") == 1


def test_timeline_holds_every_recording():
    merged = replay("--timeline", "trace.json", LEAKS, CRASH)
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {event["pid"] for event in events} >= {process["pid"] for process in merged.processes}


def test_merged_report_is_drawn_again_but_not_merged_again():
    merged = replay(LEAKS, CRASH)
    assert replay(merged.json_path).text == merged.text
    assert "is a merged report already" in replay(merged.json_path, LEAKS).text


def test_names_from_a_report_stay_text():
    hostile = write("0.json", process("\033[2J", finding("a\nb"), exit_code=1), host="\033]0;x\a")
    assert "\033" not in replay(hostile, hostile).text


def test_findings_past_the_limit_are_counted_and_never_crowd_out_an_error():
    crowd = write("0.json", process(0, *(finding(str(i)) for i in range(2005))))
    merged = replay(crowd, write("1.json", process(1, finding("1a7e", "error"))))
    assert merged.report["job"]["omitted_findings"] == 5
    assert "error[handle-leak]: 1a7e" in merged.text


@pytest.mark.heavy
def test_thousand_recordings_fit_where_their_reports_would_not():
    merged = replay(*[KEPT / "v1/cuda.gputrace"] * 1000, under=("prlimit", f"--data={64 << 20}"))
    assert merged.status == 0
    assert {finding["seen_in"]["processes"] for finding in merged.findings()} == {1000}
    assert len(merged.findings()) == len(replay(KEPT / "v1/cuda.gputrace").findings())


def test_progress_shows_on_a_terminal_only():
    with Terminal(GPUTRACE, "report", LEAKS, CRASH) as terminal:
        terminal.await_text("no events lost")
        assert "reading 1 of 2" in terminal.screen
        assert "reading" not in terminal.screen.rpartition("\r\033[K")[2]
    assert "reading" not in run(GPUTRACE, "report", LEAKS, CRASH).stderr
