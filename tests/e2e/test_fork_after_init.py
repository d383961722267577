import pytest

from harness import PYTHON, SOURCES, launch, trace
from processes import await_probes


def with_probed_children(*command, library="libOpenCL"):
    """Holds the child at its checkpoint until it has probes of its own."""
    run = launch(*command).reach("forked")
    for pid in run.family():
        with open(f"/proc/{pid}/maps") as maps:
            if library in maps.read():
                await_probes(pid, library)
    return run.resume().wait()


@pytest.mark.parametrize(
    ("scenario", "start"),
    [("child_uses_runtime", "parent-opens"), ("grandchild_uses_runtime", "grandparent-opens")],
)
def test_child_that_uses_an_ancestors_runtime(scenario, start):
    error = with_probed_children("forking", scenario).expect_one("fork-after-init")
    assert error.pick("severity", "api", "module") == ("error", "opencl", "forking")
    assert error.stack("called").passes("child-buffer")
    assert error.stack("initialized").passes(start)
    assert error.stack("forked").passes("fork-worker")


def test_child_that_uses_its_parents_cuda():
    run = with_probed_children("cuda_lifetimes", "forked_child", library="libcuda")
    error = run.expect_one("fork-after-init")
    assert error["api"] == "cuda"
    assert error.stack("initialized").passes("cuda-init")


def test_child_that_is_stuck_in_the_runtime_though_no_call_was_seen():
    run = launch("forking", "child_waits_unseen", options=["--exit-on-finding"]).wait()
    [error] = run.findings("fork-after-init")
    assert error.stack("called").passes("unseen-wait")


def test_child_that_crashes_in_the_runtime_though_no_call_was_seen():
    run = trace("forking", "child_crashes_unseen")
    assert run.expect_one("fork-after-init", allow=["crash"]).stack("called").passes("unseen-crash")
    assert "fork-after-init" in run.findings("crash")[0]["help"]


@pytest.mark.parametrize("scenario", ["child_leaves_runtime_alone", "child_execs", "fork_comes_first"])
def test_harmless_forks_stay_quiet(scenario):
    run = with_probed_children("forking", scenario)
    run.expect_clean()
    assert [process["end"] for process in run.processes] == [{"exit_code": 0}] * 2


@pytest.mark.heavy
def test_multiprocessing_is_at_fault_with_fork_and_clean_with_spawn():
    script = (PYTHON, SOURCES / "multiprocessing_script.py")
    error = with_probed_children(*script, "fork").expect_one("fork-after-init")
    assert error.stack("initialized").functions[0] == "clGetPlatformIDs"
    assert '"spawn"' in error["help"]
    with_probed_children(*script, "spawn").expect_clean()
