"""Children, namespaces, and runtimes in odd places."""

import os

import pytest

from harness import (
    MPIRUN,
    NEW_PID_NAMESPACE,
    OPENCL_LOADER,
    PYTHON,
    attach,
    copy,
    launch,
    program,
    start,
    trace,
)
from processes import await_probes

LEAKY = (program("opencl_handles"), "buffers", "leak")


@pytest.mark.parametrize(
    "starter",
    [
        ("env", "VARIABLE=1"),
        pytest.param(("sh", "-c", '"$@"; true', "sh"), marks=pytest.mark.short),
        ("sh", "-c", '( ( "$@"; true ) & wait ); true', "sh"),
        (PYTHON, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])"),
        (
            PYTHON,
            "-c",
            "import os, sys, threading; threading.Timer(0, os.execv, (sys.argv[1], sys.argv[1:])).start()",
        ),
        NEW_PID_NAMESPACE,
    ],
    ids=["exec", "shell", "great-grandchild", "subprocess", "exec-from-a-thread", "pid-namespace"],
)
def test_program_gets_the_same_finding_however_it_starts(starter):
    leak = trace(*starter, *LEAKY).expect_one("handle-leak")
    assert leak.pick("count", "module") == (30, "opencl_handles")
    assert leak.stack("created").passes("buffers")


@pytest.mark.heavy
def test_each_mpi_rank_gets_its_own_section():
    traced = trace(*MPIRUN, "-n", 2, *LEAKY)
    leaks = traced.expect("handle-leak")
    assert [leak["count"] for leak in leaks] == [30, 30]
    assert leaks[0]["id"] == leaks[1]["id"]
    assert sorted(rank["labels"]["rank"] for rank in traced.named("opencl_handles")) == ["0", "1"]


def test_json_lists_every_process_and_the_text_folds_the_quiet_ones():
    traced = trace("sh", "-c", 'for i in 1 2 3 4 5; do /bin/true; done; "$@"; exit 3', "sh", *LEAKY)
    traced.expect_one("handle-leak", status=3)
    quiet, (leaky,) = traced.named("true"), traced.named("opencl_handles")
    assert traced.process["command"][0] == "sh"
    assert [child["ppid"] for child in [*quiet, leaky]] == [traced.process["pid"]] * 6
    assert f"pid {leaky['pid']}" in traced.text
    assert not any(f"pid {child['pid']}" in traced.text for child in quiet)


def test_child_that_wins_the_race_gets_a_gap_and_no_false_finding():
    traced = trace("sh", "-c", 'for i in $(seq 20); do "$0" every_join; done', program("threads"))
    traced.expect_clean()
    children = traced.named("threads")
    assert len(children) == 20
    assert all(child["threads"]["joined"] == 350 or child["coverage"]["gaps"] for child in children)


def test_attach_covers_descendants_that_already_run():
    shell = start("sh", "-c", '"$0" leak_when_told; true', program("threads")).reach("ready")
    traced = attach(shell)
    await_probes(shell.descendant("threads"), "libc.so")
    shell.resume()
    traced.wait().expect_one("thread-leak")
    assert traced.process["pid"] == shell.pid


def test_attach_takes_several_pids_in_order():
    older, newer = (start("threads", "leak_when_told").reach("ready") for _ in range(2))
    traced = attach(newer, older)
    older.resume(), newer.resume()
    assert len(traced.wait().expect("thread-leak")) == 2
    assert [process["pid"] for process in traced.processes] == [newer.pid, older.pid]


def test_pids_are_those_of_gputraces_own_namespace():
    traced = launch(*NEW_PID_NAMESPACE, program("threads"), "leak_when_told").reach("ready")
    outside = traced.descendant("threads")
    await_probes(outside, "libc.so")
    leak = traced.resume().wait().expect_one("thread-leak")
    assert traced.named("threads")[0]["pid"] == leak.stack("created")["tid"] == outside


def test_gputrace_works_inside_a_pid_namespace():
    traced = trace("sh", "-c", 'echo $$; "$@"; true', "sh", *LEAKY, under=NEW_PID_NAMESPACE)
    assert traced.expect_one("handle-leak")["count"] == 30
    assert traced.process["pid"] == traced.named("opencl_handles")[0]["ppid"] == int(traced.stdout)


def expect_leak_once_probed(traced, library):
    await_probes(traced.reach("ready").descendant("opencl_dlopen"), library)
    leak = traced.resume().wait().expect_one("handle-leak")
    assert leak["count"] == 5
    assert leak.stack("created").passes("through-dlsym")


def test_loader_is_known_by_its_symbols_under_any_name():
    expect_leak_once_probed(
        launch("opencl_dlopen", "when_told", copy(OPENCL_LOADER, "compute-9f.so")), "compute-9f"
    )


def test_files_in_another_mount_namespace_are_found():
    os.mkdir("inside")
    script = """mount -t tmpfs none inside && cp "$0" "$1" inside &&
        exec inside/opencl_dlopen when_told inside/libOpenCL.so.1"""
    traced = launch("unshare", "--mount", "sh", "-c", script, program("opencl_dlopen"), OPENCL_LOADER)
    expect_leak_once_probed(traced, "libOpenCL")


def test_loader_that_was_replaced_before_the_attach_is_probed():
    loader = copy(OPENCL_LOADER)
    target = start("opencl_dlopen", "when_told", loader).reach("ready")
    loader.unlink()
    copy("libplugin.so", loader)
    traced = attach(target, library="libOpenCL")
    target.resume()
    assert traced.wait().expect_one("handle-leak")["count"] == 5


def test_loader_on_the_library_path_is_probed_from_the_start():
    loader = copy(OPENCL_LOADER, "lib/libOpenCL.so.1")
    traced = trace(*LEAKY, env={"LD_LIBRARY_PATH": loader.parent})
    assert traced.expect_one("handle-leak")["count"] == 30
    assert str(loader) in [library["path"] for library in traced.coverage["libraries"]]


def test_private_loader_used_at_once_gives_the_whole_leak_or_a_gap():
    traced = trace("opencl_dlopen", "at_once", copy(OPENCL_LOADER, "libOpenCL-77aa.so.1"))
    traced.expect_clean(allow=["handle-leak"])
    assert traced.findings("handle-leak").total("count") == 5 or traced.coverage["gaps"]


@pytest.mark.uprobe_multi
def test_calls_are_seen_after_the_first_thread_has_exited():
    run = trace("opencl_faults", "main_exits_first")
    assert run.expect_one("handle-leak").stack("created").passes("leak-after-main")
    assert any("first thread" in gap for gap in run.coverage["gaps"])
