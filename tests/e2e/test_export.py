"""What the exporter counts, logs and keeps."""

import os
import signal
from pathlib import Path

import pytest

from exporter import Exporter, export, ready
from harness import MIB, copy, program, start
from processes import Process, await_no_probes, run, wait_until


def lint(page):
    Path("page.txt").write_text(page.text)
    with open("page.txt") as file:
        done = run("promtool", "check", "metrics", stdin=file)
    assert (done.status, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.short
def test_handles_and_threads_of_a_correct_program_are_exact_and_nothing_is_counted_against_it():
    target, exporter = export("holds_buffers")
    target.reach("holding")
    page = exporter.scrape_until(1, "thread_joins_total", pid=target.pid)
    buffers = {"pid": target.pid, "comm": "exported", "api": "opencl", "handle_type": "mem"}
    assert page.value("handles_live", created_by="program", **buffers) == 2
    assert page.value("handles_live_bytes", **buffers) == 2 * MIB
    assert page.value("handle_creations_total", **buffers) == 3
    threads = len(os.listdir(f"/proc/{target.pid}/task"))
    assert page.value("threads", state="running") == threads
    assert page.value("thread_creations_total") == threads
    assert (page.value("traced_processes"), page.value("lost_events_total")) == (1, 0)
    assert page.value("coverage_complete") == 0, "it was attached to"

    target.resume().wait()
    page = exporter.scrape_until(0, "process_running")
    assert page.counted() == {}
    assert page.value("findings_total", kind="handle-leak", severity="note") == 3


def test_resident_bytes_follow_the_kernels_figure():
    target, exporter = export("holds_buffers")
    target.reach("holding")
    resident = int(Path(f"/proc/{target.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    wait_until(
        lambda: exporter.scrape().value("process_resident_bytes") == pytest.approx(resident, rel=0.1),
        "the resident size",
    )


def test_a_crash_is_counted_from_zero_and_logged_with_its_labels():
    target = ready("crashes", env={"OMPI_COMM_WORLD_RANK": 3, "SLURM_JOB_ID": 81})
    exporter = Exporter(target)
    assert exporter.scrape().value("findings_total", kind="crash", severity="error") == 0
    target.resume()
    page = exporter.scrape_until(1, "findings_total", kind="crash", severity="error")
    assert page.value("process_info", pid=target.pid, rank=3, slurm_job_id=81) == 1
    assert page.value("findings_active", pid=target.pid, kind="crash", module="exported") == 1
    assert page.value("traced_processes") == 0
    lint(page)
    (line,) = wait_until(exporter.log, "the log")
    assert (line["kind"], line["pid"], line["comm"]) == ("crash", target.pid, "exported")
    assert (line["labels"]["rank"], line["labels"]["slurm_job_id"]) == ("3", "81")
    assert line["stacks"][0]["frames"][0]["function"] == "crash"


def test_series_go_after_the_end_while_the_count_and_the_report_stay():
    target, exporter = export("crashes", options=("--linger", 1))
    exporter.scrape_until(0, "traced_processes")
    page = exporter.scrape_until(None, "process_info")
    assert (page.pids(), page.counted()) == (set(), {"crash": 1})
    process = exporter.processes()[target.pid]
    assert process["end"] == {"signal": "SIGSEGV"}
    assert [finding["kind"] for finding in process["findings"]] == ["crash"]


def test_a_leak_is_counted_once_whether_seen_growing_judged_or_at_the_end():
    target, exporter = export("leaks_by_retaining")
    wait_until(lambda: exporter.log("handle-leak"), "the log, with nobody scraping")
    exporter.scrape_until(1, "findings_active", kind="handle-leak", severity="warning")
    wait_until(lambda: exporter.scrape().value("handles_live", handle_type="mem") > 500, "growth", 60)
    target.signal(signal.SIGKILL)
    page = exporter.scrape_until(0, "process_running")
    assert page.counted() == {"handle-leak": 1}
    assert page.value("findings_total", kind="handle-leak", severity="note") == 0
    assert len(exporter.signal(signal.SIGTERM).wait().log("handle-leak")) == 1


@pytest.mark.heavy
def test_a_warm_up_is_active_while_it_grows_and_is_never_counted():
    target, exporter = export("warms_up")
    exporter.scrape_until(1, "findings_active", kind="memory-growth", severity="warning")
    target.resume().reach("warm")
    page = exporter.scrape_until(None, "findings_active", kind="memory-growth", severity="warning")
    assert (page.counted(), exporter.log()) == ({}, [])


def test_repeats_of_a_failed_call_are_one_finding_and_each_an_error():
    target, exporter = export("fails_to_protect")
    target.reach("has failed")
    page = exporter.scrape_until(1, "threads", state="unjoined")
    assert page.value("protection_errors_total", errno="EINVAL") == 3
    assert page.counted() == {"protection-error": 1}, "the thread may yet be joined"
    target.resume()
    assert exporter.scrape_until(0, "process_running").counted() == {"protection-error": 1, "thread-leak": 1}


def test_a_deadlocked_thread_is_stuck_and_not_running():
    _, exporter = export("deadlocks", options=("--hang-after", 0.5))
    page = exporter.scrape_until(1, "threads", state="stuck")
    assert (page.value("threads", state="running"), page.counted()) == (0, {"deadlock": 1})


def test_any_name_stays_one_label():
    name = b'a"} 1\nx{y="\\\xff\x1b[2J\xe2\x80\xae' + "é".encode() * 200
    target = Process(name, "crashes", executable=program("exported"), env={"RANK": '"\n\\'}).reach("ready")
    exporter = Exporter(target)
    target.resume()
    page = exporter.scrape_until(0, "process_running")
    lint(page)
    ((labels, _),) = page.find("process_info")
    assert labels["comm"].startswith('a"} 1\\x0ax{y="\\\\xff\\x1b[2J\\u202eéé')
    assert len(labels["comm"]) < 150
    assert labels["rank"] == '"\\x0a\\'
    assert len(wait_until(exporter.log, "the log")) == 1
    assert "\x1b" not in exporter.stdout + exporter.body("/report")


def test_series_are_bounded_and_a_crash_outlasts_a_crowd_of_quiet_processes():
    crashing, parent = ready("crashes"), ready("has_children", 100)
    exporter = Exporter(crashing, parent, options=("--max-series", 60))
    assert exporter.scrape().value("series_overflow_total") == 0
    crashing.resume()
    exporter.scrape_until(1, "traced_processes")
    parent.resume().reach("round 1")
    wait_until(lambda: exporter.scrape().value("series_overflow_total") > 700, "the overflow")
    page = exporter.scrape()
    assert 40 < sum("pid" in labels for _, labels, _ in page.samples) <= 60
    assert page.value("series_omitted") > 0
    assert {crashing.pid, parent.pid} < page.pids()
    processes = exporter.processes()
    assert list(processes)[:2] == [crashing.pid, parent.pid]
    assert len(processes) < 30


@pytest.mark.heavy
def test_lost_events_are_counted_and_stay_counted():
    target = start("opencl_server", "across_a_gap").reach("before the gap")
    exporter = Exporter(target, options=("--ring-size", "256K"))
    exporter.signal(signal.SIGSTOP)
    target.resume().reach("after the gap")
    exporter.signal(signal.SIGCONT)
    lost = wait_until(lambda: exporter.scrape().value("lost_events_total"), "the loss")
    target.resume()
    assert exporter.scrape_until(0, "process_running").value("lost_events_total") >= lost


def test_the_file_of_an_ended_program_is_closed_and_opened_again_for_its_next_run():
    binary = copy("exported")
    script = f"echo ready; read _; {binary} crashes; read _; {binary} crashes; read _"
    shell = Process("sh", "-c", script).reach("ready")
    exporter = Exporter(shell)

    def is_open():
        return binary in {link.resolve() for link in Path(f"/proc/{exporter.pid}/fd").iterdir()}

    for crashes in (1, 2):
        shell.resume()
        wait_until(is_open, "the file to be opened")
        shell.resume()
        exporter.scrape_until(crashes, "findings_total", kind="crash", severity="error")
        wait_until(lambda: not is_open(), "the file to be closed")
    assert [line["stacks"][0]["frames"][0]["function"] for line in exporter.log("crash")] == ["crash"] * 2


def test_a_log_that_nobody_reads_holds_up_neither_tracing_nor_the_exit():
    reader, writer = os.pipe()
    parent = ready("has_children", 150, "crashing")
    exporter = Exporter(parent, stdout=writer)
    parent.resume()
    exporter.scrape_until(150, "findings_total", kind="crash", severity="error")
    assert exporter.signal(signal.SIGTERM).wait().status == 0
    assert 0 < os.read(reader, MIB).count(b"\n") < 150, "the pipe was never full"
    os.close(reader)
    os.close(writer)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_exporter_cleanly_and_the_target_runs_on(number):
    target, exporter = export("holds_buffers")
    target.reach("holding")
    assert exporter.signal(number).wait().status == 0
    await_no_probes(target.pid, "libc.so", "libOpenCL")
    assert target.resume().wait().status == 0


def test_the_exporter_fails_when_its_helper_dies_so_that_it_is_restarted():
    exporter = Exporter(ready("crashes"))
    os.kill(exporter.descendant("gputrace-helper"), signal.SIGKILL)
    assert exporter.wait().status == 125
    assert "tracing failed" in exporter.stderr


def test_the_helper_is_forked_before_any_thread_could_hold_a_lock():
    exporter = Exporter(ready("crashes"), options=("--report-dir", "reports"))
    threads = {int(tid) for tid in os.listdir(f"/proc/{exporter.pid}/task")} - {exporter.pid}
    helper = exporter.descendant("gputrace-helper")
    wrap = int(Path("/proc/sys/kernel/pid_max").read_text())
    assert (helper - exporter.pid) % wrap < min((tid - exporter.pid) % wrap for tid in threads)
