"""--report-dir."""

import json
import os
import signal
import stat
from pathlib import Path

import pytest

from exporter import Exporter, export, ready
from harness import GPUTRACE, KIB, expect_refusal, program, start
from processes import run, wait_until

FOLDER = Path("reports")
KEEP = ("--report-dir", FOLDER)
USER = 54321


def reports():
    return sorted(FOLDER.glob("gputrace-*.json"))


def only_process(path):
    (process,) = json.loads(path.read_text())["processes"]
    return process


@pytest.mark.parametrize(("real", "effective", "owner"), [(USER, USER, USER), (USER, 0, 0)])
def test_a_report_is_for_its_user_alone_unless_the_process_had_more_rights(real, effective, owner):
    target, _ = export("crashes_as", real, effective, options=KEEP)
    target.reach("has failed once")
    (path,) = wait_until(reports, "the report of the running process")
    assert only_process(path)["end"] is None
    target.resume()
    wait_until(lambda: only_process(path)["end"], "the last report")
    assert [finding["kind"] for finding in only_process(path)["findings"]] == ["crash", "protection-error"]
    assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (owner, 0o600)
    assert stat.S_IMODE(FOLDER.stat().st_mode) == 0o755
    assert list(FOLDER.iterdir()) == [path]
    assert path.name.endswith(f"-{target.pid}.json")


@pytest.mark.parametrize(("effective", "owner"), [(USER, USER), (0, 0)])
def test_a_program_that_was_gone_before_its_events_were_read_has_its_user_too(effective, owner):
    script = f'echo ready; read -r go; yes | "$0" crashes_as {USER} {effective}; echo gone; read -r stay'
    shell = start("sh", "-c", script, program("exported")).reach("ready")
    exporter = Exporter(shell, options=KEEP).signal(signal.SIGSTOP)
    shell.resume().reach("gone")
    exporter.signal(signal.SIGCONT)
    (path,) = wait_until(reports, "the report")
    assert path.stat().st_uid == owner


def test_a_correct_program_leaves_no_report():
    target, exporter = export("holds_buffers", options=KEEP)
    target.reach("holding").resume()
    exporter.scrape_until(0, "process_running")
    assert exporter.signal(signal.SIGTERM).wait().status == 0
    assert list(FOLDER.iterdir()) == []


def test_a_crash_loop_stays_within_the_size_and_spares_other_users_and_other_files():
    FOLDER.mkdir(0o755)
    own, others, foreign = (
        FOLDER / name
        for name in ("gputrace-20200101T000001Z-1.json", "gputrace-20200101T000000Z-2.json", "notes.json")
    )
    for path in (own, others, foreign):
        path.write_text("{}")
    os.chown(others, USER, USER)
    _, exporter = export("has_children", 30, "crashing", options=(*KEEP, "--report-dir-size", "32K"))
    exporter.scrape_until(30, "findings_total", kind="crash", severity="error")
    exporter.signal(signal.SIGTERM).wait()
    assert (own.exists(), others.exists(), foreign.exists()) == (False, True, True)
    assert 8 * KIB < sum(path.stat().st_size for path in reports()) <= 32 * KIB
    assert exporter.log("crash")[-1]["pid"] in [only_process(path)["pid"] for path in reports()[1:]]


def test_a_report_that_cannot_be_written_is_counted_and_told():
    target = ready("crashes")
    exporter = Exporter(target, options=KEEP)
    FOLDER.rmdir()
    target.resume()
    exporter.scrape_until(1, "write_failures_total", output="report_dir")
    assert "cannot write reports/gputrace-" in exporter.stderr
    assert exporter.processes()[target.pid]["findings"]


def test_a_folder_that_others_may_write_to_is_refused():
    FOLDER.mkdir()
    FOLDER.chmod(0o1777)
    done = run(GPUTRACE, "export", "--listen", "127.0.0.1:0", "-p", ready("crashes").pid, *KEEP)
    expect_refusal(done, "others may write", "755")
