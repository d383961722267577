#!/usr/bin/python3
"""Measures what gputrace costs, beside its targets. `make bench` runs this as root.

Each figure is the median of the rounds, with the lowest and the highest. A ratio is taken within a round,
whose variants run back to back. The exit status is 1 if a target is missed or a run is invalid.
"""

import argparse
import math
import os
import platform
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

sys.dont_write_bytecode = True

import runs  # noqa: E402
from runs import HOARD, STORM, Run, expect, require, run  # noqa: E402

CALLS_IN_HANDLES_ROUND = 4


@dataclass
class Figure:
    name: str
    values: list
    at_most: float | None = None
    at_least: float | None = None
    aim: float | None = None

    def is_missed(self):
        median = statistics.median(self.values)
        too_high = self.at_most is not None and median > self.at_most
        return too_high or (self.at_least is not None and median < self.at_least)

    def __str__(self):
        median = statistics.median(self.values)
        spread = f"{number(min(self.values))} to {number(max(self.values))}" if self.values[1:] else ""
        goals = []
        for words, bound in (("at most", self.at_most), ("at least", self.at_least)):
            if bound is not None:
                goals.append(f"{words} {bound:,g}: {'MISSED' if self.is_missed() else 'met'}")
        if self.aim is not None:
            goals.append(f"aim {self.aim:g}: {'met' if median <= self.aim else 'not met'}")
        return f"  {self.name:<42}{number(median):>10}  {spread:<20}{'; '.join(goals)}".rstrip()


def number(value):
    return f"{value:,.0f}" if abs(value) >= 1000 or isinstance(value, int) else f"{value:#.4g}"


def interleave(rounds, variants, measure):
    """Each round starts with another variant, so that none always runs first."""
    results = [{} for _ in range(rounds)]
    for index, result in enumerate(results):
        first = index % len(variants)
        for variant in variants[first:] + variants[:first]:
            result[variant] = measure(variant)
    return results


def absolute(results, unit, scale=1.0):
    return [Figure(f"{variant}, {unit}", [r[variant] * scale for r in results]) for variant in results[0]]


def against(results, other, **goals):
    return Figure(f"gputrace / {other}", [r["gputrace"] / r[other] for r in results], **goals)


def added_against(results, other, **goals):
    added = [(r["gputrace"] - r["untraced"], r[other] - r["untraced"]) for r in results]
    ratios = [ours / theirs if theirs > 0 else math.inf for ours, theirs in added]
    return Figure(f"time added, gputrace / {other}", ratios, **goals)


def storm(options, name, makes, *arguments, bpftrace=False, rounds=9):
    variants = ["untraced", "floor", "gputrace"] + ["bpftrace"] * bpftrace
    workload = (name, options.seconds, *arguments)
    return interleave(options.rounds or rounds, variants, lambda v: runs.storm_ns(v, workload, makes))


def one_worker_on_each_core():
    """A scheduler may keep all of PoCL's workers on one core for a whole run, which doubles its time."""
    return mock.patch.dict(os.environ, POCL_AFFINITY="1")


def handles(options):
    """create a buffer, retain it and release it twice, 12 frames deep"""
    results = storm(options, "handles", "mem", 1, bpftrace=True)
    yield from absolute(results, "µs a round", 1e-3)
    yield added_against(results, "bpftrace", at_most=0.45)
    yield added_against(results, "floor", aim=1.3)


def tiny_kernels(options):
    """launch a kernel of 64 items, wait for its event and release it"""
    results = storm(options, "tiny_kernels", "event", bpftrace=True, rounds=21)
    yield from absolute(results, "µs a round", 1e-3)
    yield added_against(results, "bpftrace", at_most=0.6)
    yield added_against(results, "floor")


def real_kernels(options):
    """the same with 16,384 items"""
    with one_worker_on_each_core():
        results = storm(options, "real_kernels", "event", rounds=21)
    yield from absolute(results, "µs a round", 1e-3)
    yield against(results, "untraced", at_most=1.05, aim=1.02)


def clpeak(options):
    """clpeak's bandwidth and latency tests, from start to exit"""

    def seconds(variant):
        finished = run(
            variant, shutil.which("clpeak"), "--global-bandwidth", "--transfer-bandwidth", "--kernel-latency"
        )
        if variant == "gputrace":
            report = runs.read_report()
            runs.expect_complete(report)
            expect(runs.created(report, "kernel"), "gputrace saw none of clpeak's kernels")
        return finished.seconds

    seconds("untraced")  # fills PoCL's kernel cache
    with one_worker_on_each_core():
        results = interleave(options.rounds or 5, ["untraced", "gputrace"], seconds)
    yield from absolute(results, "s")
    yield against(results, "untraced", at_most=1.05, aim=1.02)


def host(options):
    """lock, malloc, free and unlock"""
    results = storm(options, "host", None)
    yield from absolute(results, "ns a round")
    yield against(results, "untraced", at_most=1.02)


def growing(options):
    """the same beside a leak, so that the allocator is probed in bursts"""

    def ns(variant):
        round_ns = run(variant, STORM, "growing", options.long / 12).rounds_and_ns()[1]
        if variant == "gputrace":
            kinds = [finding["kind"] for finding in runs.read_report()["findings"]]
            expect("memory-growth" in kinds, "gputrace did not find the leak")
        return round_ns

    results = interleave(options.rounds or 3, ["untraced", "gputrace"], ns)
    yield from absolute(results, "ns a round")
    yield against(results, "untraced", at_most=1.05)


def heap(options):
    """host's round with --heap"""
    results = interleave(
        options.rounds or 3,
        ["untraced", "heap"],
        lambda variant: run(variant, STORM, "host", options.seconds).rounds_and_ns()[1],
    )
    yield from absolute(results, "µs a round", 1e-3)


def children(options):
    """a shell that starts true(1) 500 times"""
    script = 'a=$(date +%s%N); for i in $(seq 500); do "$0"; done; echo $(($(date +%s%N) - a))'
    results = interleave(
        options.rounds or 3,
        ["untraced", "gputrace"],
        lambda variant: int(run(variant, "sh", "-c", script, shutil.which("true")).output) / 500,
    )
    yield from absolute(results, "ms a child", 1e-6)


def threads(options):
    """create and join a thread"""
    results = storm(options, "threads", "thread")
    yield from absolute(results, "µs a round", 1e-3)
    yield against(results, "untraced", at_most=1.4)
    yield added_against(results, "floor")


def bystander(options):
    """a system call in a process that is not traced, while another one is"""

    def ns(variant):
        with Run(variant, STORM, "idle") as idle:
            require(idle.process.stdout.readline() == "idle\n", f"{variant} did not start")
            loop = [STORM, "system_calls", str(options.seconds / 2)]
            output = subprocess.run(loop, capture_output=True, text=True, check=True).stdout
            print(file=idle.process.stdin, flush=True)
        return float(output.split()[1])

    results = interleave(options.rounds or 5, ["untraced", "floor", "gputrace"], ns)
    yield from absolute(results, "ns a call")
    yield Figure("gputrace - floor, ns a call", [r["gputrace"] - r["floor"] for r in results], at_most=15)


def start(options):
    """tracing true(1), from start to exit"""
    true = shutil.which("true")
    results = interleave(options.rounds or 5, ["gputrace", "bpftrace"], lambda v: run(v, true).seconds)
    yield from absolute(results, "ms", 1e3)
    yield against(results, "bpftrace", at_most=1 if probe_method() == "classic" else 0.5)


def rate_and_loss(finished, **goals):
    rounds, ns = finished.rounds_and_ns()
    report = runs.read_report()
    yield Figure("calls a second", [CALLS_IN_HANDLES_ROUND * 1e9 / ns], **goals)
    yield Figure("events lost", [report["coverage"]["lost_events"]], at_most=0)
    if not report["coverage"]["lost_events"]:
        runs.expect_complete(report)
        runs.expect_storm_seen(report, "mem", rounds)


def sustained(options):
    """handles on two threads, for a long time"""
    sizes = []
    with Run("gputrace", STORM, "handles", options.long, 2) as traced:
        while not traced.has_ended():
            if time.monotonic() < traced.started + options.long:
                sizes.append(runs.tracer_megabytes("VmRSS"))
            time.sleep(0.25)
    yield from rate_and_loss(traced)
    halfway = max(sizes[: len(sizes) // 2], default=0)
    require(halfway, "gputrace's memory could not be read")
    yield Figure("gputrace and helper, most MB resident", [max(sizes)], at_most=150)
    yield Figure("the same / the most in the first half", [max(sizes) / halfway], at_most=1.02)


def busy(options):
    """100,000 calls a second from threads that keep every core busy"""
    yield from rate_and_loss(
        run("gputrace", STORM, "paced_handles", options.long / 12, 101_000), at_least=1e5
    )


def measure_hoard(sites):
    peak = 0
    with Run("gputrace", HOARD, sites // 100) as traced:
        while not traced.has_ended():
            peak = max(peak, runs.tracer_megabytes("VmHWM"))
            time.sleep(0.02)
        cpu = traced.own_cpu_seconds()
    report = runs.read_report()
    runs.expect_complete(report)
    leaks = [f["count"] for f in report["findings"] if f["kind"] == "handle-leak" and f["type"] == "event"]
    expect(leaks == [100] * sites, f"gputrace reported {sum(leaks)} events at {len(leaks)} of {sites} sites")
    return {"wait": traced.started + traced.seconds - float(traced.output), "cpu": cpu, "peak": peak}


def report(options):
    """a million live handles at 10,000 sites, and a tenth of both"""
    results = interleave(options.rounds or 2, [1000, 10000], measure_hoard)
    small, large = ([r[sites] for r in results] for sites in (1000, 10000))
    yield Figure("last call to gputrace's exit, s", [r["wait"] for r in large], at_most=2)
    yield Figure("gputrace and helper, most MB resident", [r["peak"] for r in large], at_most=400)
    yield Figure("gputrace's CPU time, s", [r["cpu"] for r in large])
    for name, key in (("CPU time", "cpu"), ("time to exit", "wait")):
        ratios = [big[key] / little[key] for big, little in zip(large, small, strict=True)]
        yield Figure(f"{name} / that for a tenth", ratios, at_most=12)


OVERHEAD_ROWS = (handles, tiny_kernels, real_kernels, clpeak, host, threads, bystander, start)
ROWS = {row.__name__: row for row in (*OVERHEAD_ROWS, growing, heap, children, sustained, busy, report)}


def probe_method():
    return run("untraced", runs.FLOOR).output.strip()


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    bpftrace = run("untraced", "bpftrace", "--version").output.strip()
    print(f"{len(os.sched_getaffinity(0))} cores of {model}, load {os.getloadavg()[0]:.2f}")
    print(f"Linux {platform.release()} with {probe_method()} uprobes, {bpftrace}")


def show(name, options):
    """Prints a row, and returns whether it met its targets."""
    print(f"\n{name}: {ROWS[name].__doc__}", flush=True)
    met = True
    runs.doubts.clear()
    try:
        for figure in ROWS[name](options):
            print(figure, flush=True)
            met &= not figure.is_missed()
    except runs.InvalidRun as reason:
        runs.doubts.append(str(reason))
    for doubt, count in Counter(runs.doubts).items():
        print(f"  INVALID in {count} of its runs: {doubt}", flush=True)
    return met and not runs.doubts


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)} (default: all)")
    parser.add_argument("--rounds", type=int, help="default: 2 to 21, by the row's noise and length")
    parser.add_argument("--seconds", type=float, default=0.4, help="of one timed loop (default: 0.4)")
    parser.add_argument("--long", type=float, default=60, help="seconds of the sustained row (default: 60)")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}. Choose from {', '.join(ROWS)}")
    if min(options.seconds, options.long, 1 if options.rounds is None else options.rounds) <= 0:
        parser.error("rounds and seconds must be above 0")
    if os.geteuid():
        parser.error("tracing needs root. Run `make bench`")
    return options


def main():
    options = parse_options()
    started = time.monotonic()
    with tempfile.TemporaryDirectory(dir=STORM.parent) as folder:
        os.chdir(folder)
        runs.prepare()
        describe_machine()
        missed = [name for name in options.rows or ROWS if not show(name, options)]
    verdict = f"Missed or invalid: {', '.join(missed)}." if missed else "Every target is met."
    print(f"\n{verdict} This took {time.monotonic() - started:.0f} s.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
