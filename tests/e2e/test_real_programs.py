import pytest

from harness import KIB, PYTHON, SOURCES, trace
from processes import run

PYOPENCL = (PYTHON, SOURCES / "pyopencl_script.py")


def test_demo_shows_its_two_faults():
    traced = trace("leaky_frames")
    events = traced.expect_one("handle-leak", allow=["thread-leak"])
    assert events.pick("type", "count") == ("event", 100)
    assert "render_frame" in events.stack("created").functions
    assert (
        "start_banner" in traced.expect_one("thread-leak", allow=["handle-leak"]).stack("created").functions
    )


@pytest.mark.heavy
def test_clinfo_is_clean_and_prints_the_same():
    traced = trace("clinfo", "--raw")
    traced.expect_clean()
    assert traced.handles("opencl", "context")["created"] > 0
    # Some values, such as the clock frequency, differ from run to run.
    names = [
        [line.split()[:2] for line in done.stdout.splitlines()] for done in (traced, run("clinfo", "--raw"))
    ]
    assert names[0] == names[1]


@pytest.mark.heavy
def test_pyopencl_script_is_clean():
    traced = trace(*PYOPENCL)
    traced.expect_clean()
    assert traced.stdout == "144\n"
    assert traced.handles("opencl", "mem")["created"] == 12
    assert traced.handles("opencl", "mem")["live"] == 0


@pytest.mark.heavy
def test_leak_under_python_unwinds_through_the_interpreter():
    leaks = trace(*PYOPENCL, "leak").expect("handle-leak")
    assert (leaks.total("count"), leaks.total("bytes")) == (12, 12 * KIB)
    assert "Py_BytesMain" in leaks[0].stack("created").functions
    assert "ffi_call" in leaks[0].stack("retained").functions
