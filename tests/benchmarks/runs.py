"""Runs a workload untraced, on the floor, under bpftrace or under gputrace, and checks each one's work."""

import contextlib
import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("GPUTRACE_BUILD", HERE.parents[1] / "build")).resolve()
GPUTRACE = BUILD / "gputrace"
STORM, HOARD, FLOOR = (BUILD / "benchmarks" / name for name in ("storm", "hoard", "floor"))
STORM_DEPTH = 12
PR_SET_CHILD_SUBREAPER = 36


class InvalidRun(Exception):
    """A run that gave no figures."""


doubts = []  # why the figures of the current row must not be trusted


def expect(condition, complaint):
    if not condition:
        doubts.append(complaint)


def require(condition, complaint):
    if not condition:
        raise InvalidRun(complaint)


def prepare():
    """Fills the current folder. Every variant maps the private loader, so that all run the same code."""
    found = subprocess.run(["ldd", STORM], capture_output=True, text=True, check=True).stdout
    loader = Path(shutil.copy(re.search(r"libOpenCL\.so\.1 => (\S+)", found)[1], ".")).resolve()
    Path("handles.bt").write_text((HERE / "handles.bt").read_text().replace("LOADER", str(loader)))
    os.environ |= {"LD_LIBRARY_PATH": str(loader.parent), "POCL_CACHE_DIR": str(loader.parent / "pocl")}
    os.environ["POCL_MEMORY_LIMIT"] = "1"  # GiB; clpeak sizes its buffers by it
    # Under sudo, gputrace would run the workloads as a user who cannot read this folder.
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
        os.environ.pop(name, None)
    # gputrace's helper outlives it to close the probes. The next run must wait for that.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def command_line(variant, command):
    command = [str(word) for word in command]
    return {
        "untraced": command,
        "floor": [FLOOR, *command],
        "bpftrace": ["bpftrace", "-c", " ".join(command), "handles.bt"],
        "heap": [GPUTRACE, "--heap", "--", *command],
        "gputrace": [GPUTRACE, "--json", "report.json", "--", *command],
    }[variant]


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in listing.read_text().split():
                found += [int(child), *descendants(child)]
    return found


class Run:
    """A started command. Leaving the `with` block waits for it and for all that it started."""

    def __init__(self, variant, *command):
        self.variant = variant
        Path("report.json").unlink(missing_ok=True)
        with open("stderr", "w") as errors:
            self.started = time.monotonic()
            self.process = subprocess.Popen(
                command_line(variant, command),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            for pid in descendants(os.getpid()):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        status = self.process.wait()
        self.seconds = time.monotonic() - self.started
        self.output = self.process.communicate()[0]
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()
        if status and not failure:
            raise InvalidRun(f"{self.variant} ended with {status}: {Path('stderr').read_text()[-500:]}")

    def has_ended(self):
        """Leaves the process a zombie, whose CPU time can still be read."""
        return os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def own_cpu_seconds(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def rounds_and_ns(self):
        found = re.search(r"^(\d+) ([\d.]+)$", self.output, re.MULTILINE)
        require(
            found, f"the workload gave no figure under {self.variant}: {Path('stderr').read_text()[-500:]}"
        )
        return int(found[1]), float(found[2])


def run(variant, *command):
    with Run(variant, *command) as finished:
        return finished


def tracer_megabytes(field):
    """Sums a field of /proc/PID/status over gputrace and its helper."""
    total = 0
    for pid in descendants(os.getpid()):
        with contextlib.suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text()
            if status.startswith("Name:\tgputrace") and (size := re.search(rf"{field}:\s*(\d+) kB", status)):
                total += int(size[1]) * 1024
    return total / 1e6


def read_report():
    return json.loads(Path("report.json").read_text())["processes"][0]


def created(report, what):
    if what == "thread":
        return report["threads"]["created"]
    return sum(handles["created"] for handles in report["handles"] if handles["type"] == what)


def expect_complete(report):
    coverage = report["coverage"]
    expect(
        coverage["complete"] and not coverage["lost_events"],
        f"gputrace missed something: {'; '.join(coverage['gaps'])}",
    )
    stacks = [stack for finding in report["findings"] for stack in finding["stacks"]]
    expect(not any(stack.get("cut") for stack in stacks), "gputrace gave a cut stack")


def expect_storm_seen(report, what, rounds):
    """Every round must be counted, and the one that was kept must have its stack down to main."""
    expect(created(report, what) >= rounds, f"gputrace saw {created(report, what)} of {rounds} rounds")
    stacks = [
        [frame.get("function") for frame in finding["stacks"][0]["frames"]]
        for finding in report["findings"]
        if finding["kind"] in ("handle-leak", "thread-leak")
    ]
    whole = any(names.count("at_depth") == STORM_DEPTH and "main" in names for names in stacks)
    expect(whole, "gputrace did not give the hot path's whole stack")


def storm_ns(variant, workload, makes):
    """Nanoseconds for a round. `makes` is the type of handle that each round creates, "thread" or None."""
    finished = run(variant, STORM, *workload)
    rounds, ns = finished.rounds_and_ns()
    if variant == "gputrace":
        report = read_report()
        expect_complete(report)
        if makes:
            expect_storm_seen(report, makes, rounds)
    if variant == "bpftrace":
        seen = re.search(r"@created: (\d+)", finished.output)
        expect(seen and int(seen[1]) >= rounds, "bpftrace missed rounds")
        expect(finished.output.count("@stack[") <= 2, "bpftrace missed releases")
    return ns
