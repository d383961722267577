#!/usr/bin/python3
"""Measures how often a child gets the findings of a program started directly, with every core busy.

Run as root after `make all test-programs`: tests/benchmarks/follow_race.py [RUNS]
"""

import os
import sys
import tempfile
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import MPIRUN, PYTHON, program, trace  # noqa: E402
from processes import Process  # noqa: E402

STARTERS = {
    "sh": ("sh", "-c", '"$@"; true', "sh"),
    "subprocess": (PYTHON, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"),
    "mpirun": (*MPIRUN, "-n", 1),
}


def observe(*starter):
    """The program's findings, and whether its coverage was complete."""
    traced = trace(*starter, program("opencl_handles"), "buffers", "leak")
    sections = traced.named("opencl_handles")
    findings = sorted(
        (f["kind"], f["severity"], f["id"], f["count"]) for p in sections for f in p["findings"]
    )
    traced.end()
    return findings, any(section["coverage"]["complete"] for section in sections)


def measure(runs):
    expected, _ = observe()
    if not expected:
        sys.exit("The program has no finding even when it is started directly.")
    all_same = True
    for name, starter in STARTERS.items():
        results = [observe(*starter) for _ in range(runs)]
        same = sum(findings == expected for findings, _ in results)
        complete = sum(complete for _, complete in results)
        print(
            f"{name:<12} same findings in {same} of {runs} runs, complete coverage in {complete}", flush=True
        )
        all_same &= same == runs
    return all_same


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        load = [Process("sh", "-c", "while :; do :; done") for _ in os.sched_getaffinity(0)]
        try:
            return 0 if measure(int(sys.argv[1]) if sys.argv[1:] else 50) else 1
        finally:
            for process in load:
                process.end()


if __name__ == "__main__":
    sys.exit(main())
