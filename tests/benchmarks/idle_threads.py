#!/usr/bin/python3
"""Measures what watching 1,000 idle threads costs, and how soon a stuck program is reported.

Run as root after `make all test-programs`: tests/benchmarks/idle_threads.py [SECONDS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import Tracer, attach, launch, start  # noqa: E402
from processes import wait_until  # noqa: E402

THREADS = 1000
POOLS = {
    "pool": "on one condition",
    "leader_and_followers": "on one mutex",
    "waking_pool": "waking each second",
}
STUCK = {"deadlock": ("deadlocks", "ring", "plain", 2), "hang": ("hangs", "stuck_exit_handler", "spin")}
HANG_AFTER = 10
SETTLING_SECONDS = 3


def cpu_seconds(tracer):
    """Of gputrace and its helper together."""
    tasks = [task for pid in tracer.family() for task in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def percent_of_a_core(scenario, seconds):
    target = start("idle", scenario, THREADS).reach("ready")
    tracer = attach(target)
    try:
        time.sleep(SETTLING_SECONDS)
        assert len(tracer.family()) >= 2, "gputrace or its helper is not running"
        before, began = cpu_seconds(tracer), time.monotonic()
        time.sleep(seconds)
        return 100 * (cpu_seconds(tracer) - before) / (time.monotonic() - began)
    finally:
        tracer.end()
        target.end()


def seconds_late(kind, command):
    tracer = launch(*command, options=("--hang-after", HANG_AFTER)).reach("ready")
    try:
        began = time.monotonic()
        wait_until(lambda: f"[{kind}]" in tracer.text, kind)
        return time.monotonic() - began - HANG_AFTER
    finally:
        tracer.end()


def snapshot_seconds():
    target = start("idle", "pool", THREADS).reach("ready")
    began = time.monotonic()
    tracer = Tracer("--snapshot", "-p", target.pid)
    try:
        assert tracer.wait().process["snapshot"]
        return time.monotonic() - began
    finally:
        tracer.end()
        target.end()


def show(what, value, unit, limit):
    print(f"{what:<44} {value:5.2f} {unit} (limit {limit})", flush=True)
    return value < limit


def main():
    seconds = float(sys.argv[1]) if sys.argv[1:] else 60
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        met = [
            show(f"{THREADS} threads {how}", percent_of_a_core(pool, seconds), "%", 1)
            for pool, how in POOLS.items()
        ]
        met += [
            show(f"{kind} printed after --hang-after", seconds_late(kind, STUCK[kind]), "s", 2)
            for kind in STUCK
        ]
        met.append(show(f"snapshot of {THREADS} threads", snapshot_seconds(), "s", 1.5))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
