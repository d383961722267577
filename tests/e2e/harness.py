"""Runs gputrace. docs/testing.md shows how tests use this."""

import itertools
import json
import os
import shutil
from functools import cached_property
from pathlib import Path

import jsonschema

from processes import Process, await_probes, run
from reports import ROOT, Report

GPUTRACE = Path(os.environ.get("GPUTRACE", ROOT / "build/gputrace")).resolve()
PROGRAMS = Path(os.environ.get("GPUTRACE_PROGRAMS", GPUTRACE.parent / "programs")).resolve()
SOURCES = ROOT / "tests/programs"
OPENCL_LOADER = Path("/usr/lib/x86_64-linux-gnu/libOpenCL.so.1")
PYTHON = "/usr/bin/python3"
WITHOUT_CAPABILITIES = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
NEW_PID_NAMESPACE = ("unshare", "--pid", "--fork", "--mount-proc")
MPIRUN = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo")
ROCM_CPU = {"LD_LIBRARY_PATH": PROGRAMS / "cpu"}
ROCM_GPU = {"LD_LIBRARY_PATH": PROGRAMS / "gpu"}
KIB, MIB = 1 << 10, 1 << 20

SCHEMA = jsonschema.Draft202012Validator(json.loads((ROOT / "docs/report.schema.json").read_text()))

_serial = itertools.count()


def program(name):
    """The test program of this name, or else the name itself."""
    return PROGRAMS / name if isinstance(name, str) and os.path.isfile(PROGRAMS / name) else name


def copy(source, name=None):
    """A copy of a test program or another file, in the test's folder."""
    target = Path(name or Path(source).name).absolute()
    target.parent.mkdir(exist_ok=True)
    shutil.copy(program(source), target)
    return target


def tool(*argv):
    """The output of a command that must succeed."""
    done = run(*argv)
    assert done.status == 0, done.stderr
    return done.stdout


class Tracer(Process, Report):
    """One gputrace. `under` is a command that starts it, such as unshare."""

    def __init__(self, *arguments, under=(), binary=GPUTRACE, **popen):
        self.json_path = Path(f"report-{next(_serial)}.json").absolute()
        super().__init__(*under, binary, "--json", self.json_path, *arguments, **popen)

    @property
    def text(self):
        """The text report, among whatever the command wrote to standard error."""
        return self.stderr

    @cached_property
    def report(self):
        report = json.loads(self.json_path.read_bytes().decode())
        if self.json_path.stat().st_size < MIB:  # validating is slow
            SCHEMA.validate(report)
        return report


def start(command, *arguments, **popen):
    """Starts a program without gputrace."""
    return Process(program(command), *arguments, **popen)


def launch(command, *arguments, options=(), **popen):
    """Starts a program under gputrace."""
    return Tracer(*options, "--", program(command), *arguments, **popen)


def trace(command, *arguments, **options):
    """Runs a program under gputrace to its end."""
    return launch(command, *arguments, **options).wait()


def attach(*targets, options=(), library="libc.so", **popen):
    """Attaches gputrace, and returns once it has probed the library in each target."""
    tracer = Tracer(*options, "-p", ",".join(str(target.pid) for target in targets), **popen)
    for target in targets:
        await_probes(target.pid, library)
    return tracer


def expect_refusal(done, *words, status=125):
    """A few lines that hold these words, and no output from a command."""
    assert (done.status, done.stdout) == (status, "")
    assert 1 <= len(done.stderr.splitlines()) <= 5
    assert "libbpf:" not in done.stderr
    for word in words:
        assert word in done.stderr
