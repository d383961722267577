#!/usr/bin/python3
"""Measures the exporter with many traced processes, and then over many short-lived ones.

Run as root after `make all test-programs`: tests/benchmarks/export.py [PROCESSES [CHILDREN]]
It prints the table of docs/exporter.md.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from exporter import Exporter, ready  # noqa: E402
from processes import _started, wait_until  # noqa: E402

IDLE_SECONDS = 15
SETTLING_SECONDS = 10
ROUNDS = 4


def row(measure, result, target=""):
    print(f"| {measure} | {result} | {target} |", flush=True)


def cpu_seconds(pids):
    threads = [thread for pid in pids for thread in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def resident_megabytes(pids):
    """The ring counts once for each time that it is mapped."""
    pages = sum(int(Path(f"/proc/{pid}/statm").read_text().split()[1]) for pid in pids)
    return pages * os.sysconf("SC_PAGESIZE") / 1e6


def request_times(exporter, path, count, pause):
    """The pause lets the last page go stale, so that each request builds a new one."""
    times = []
    for _ in range(count):
        time.sleep(pause)
        before = time.perf_counter()
        exporter.body(path)
        times.append((time.perf_counter() - before) * 1000)
    return f"{statistics.median(times):.0f} ms (slowest of {count}: {max(times):.0f} ms)"


def measure(process_count, child_count):
    holders = [ready("holds_buffers") for _ in range(process_count)]
    parent = ready("has_children", child_count // ROUNDS)
    exporter = Exporter(parent, *holders)
    ours = [exporter.pid, exporter.descendant("gputrace-helper")]
    for holder in holders:
        holder.resume().reach("holding")
    time.sleep(SETTLING_SECONDS)
    page = exporter.scrape()
    assert len(page.find("handles_live", handle_type="mem")) == process_count

    print("| Measure | Result | Target |\n|---|---|---|")
    before = cpu_seconds(ours)
    time.sleep(IDLE_SECONDS)
    idle = (cpu_seconds(ours) - before) / IDLE_SECONDS
    row(f"CPU with {process_count} idle OpenCL processes", f"{idle:.2%} of a core", "under 1%")
    scrapes = request_times(exporter, "/metrics", 10, 0.5)
    row(f"a scrape of their {len(page.samples):,} series", scrapes, "under 50 ms")
    row("/report", request_times(exporter, "/report", 3, 3))
    row("resident memory", f"{resident_megabytes(ours):.0f} MB", "under 300 MB")

    sizes = []
    for number in range(1, ROUNDS + 1):
        parent.resume()
        wait_until(lambda number=number: f"round {number}\n" in parent.stdout, "the children", 600)
        exporter.scrape_until(process_count + 1, "traced_processes")
        sizes.append(f"{resident_megabytes(ours):.0f}")
    row(f"after each {child_count // ROUNDS:,} short-lived children", f"{', '.join(sizes)} MB", "flat")
    page = exporter.scrape()
    scrapes = request_times(exporter, "/metrics", 10, 0.5)
    row(f"a scrape then, of {len(page.samples):,} series", scrapes, "under 50 ms")
    row("lost events", page.value("lost_events_total"), "0")


if __name__ == "__main__":
    given = [int(word) for word in sys.argv[1:]]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            measure(*given, *[200, 10_000][len(given) :])
        finally:
            for process in reversed(list(_started)):
                process.end()
