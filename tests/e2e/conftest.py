import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "processes", "reports")

import harness  # noqa: E402
import processes  # noqa: E402


def pytest_collection_modifyitems(config, items):
    btf = Path("/sys/kernel/btf/vmlinux")
    has_multi = btf.exists() and b"BPF_TRACE_UPROBE_MULTI" in btf.read_bytes()
    elsewhere = {"classic_uprobes" if has_multi else "uprobe_multi"}
    if not processes.IN_GUEST:
        elsewhere.add("guest")
    dropped = [item for item in items if any(map(item.get_closest_marker, elsewhere))]
    config.hook.pytest_deselected(items=dropped)
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(scope="session", autouse=True)
def signals_are_not_ignored():
    """A shell's background job and nohup ignore these, and every program that we start would inherit that."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


@pytest.fixture(scope="session", autouse=True)
def tracing_works():
    """Ends the run with one reason, instead of failing every test or skipping any."""
    if not (harness.GPUTRACE.exists() and harness.PROGRAMS.exists()):
        pytest.exit(f"{harness.GPUTRACE} or {harness.PROGRAMS} is missing: run make all test-programs", 1)
    if os.geteuid() != 0:
        pytest.exit("The end-to-end tests load BPF programs and need root: run make test", 1)
    trial = subprocess.run([harness.GPUTRACE, "--", "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.exit(f"gputrace cannot trace on this machine:\n{trial.stderr}", 1)


@pytest.fixture(autouse=True)
def scratch(monkeypatch):
    """Each test runs in a folder of its own, and leaves no process behind."""
    folder = Path(tempfile.mkdtemp(prefix="gputrace-test-"))
    monkeypatch.chdir(folder)
    yield folder
    processes.end_all()
    shutil.rmtree(folder)
