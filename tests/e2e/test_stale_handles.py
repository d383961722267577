"""Handles and memory that are used after their release, by the host or by the GPU."""

from signal import SIGABRT, SIGSEGV

import pytest

from harness import PROGRAMS, ROCM_GPU, trace


def test_released_event_in_a_wait_list():
    error = trace("stale_handles", "in_wait_list").expect_one("use-after-release")
    assert error.pick("severity", "api", "type") == ("error", "opencl", "event")
    assert error.stack("called").passes("stale-wait")
    assert error.stack("released").passes("waited-release")
    assert error.stack("created").passes("waited-event")


@pytest.mark.parametrize(
    ("command", "api", "type", "marker"),
    [
        (["stale_handles", "as_argument"], "opencl", "mem", "stale-argument"),
        (["cuda_lifetimes", "destroyed_stream"], "cuda", "stream", "destroyed_stream"),
    ],
)
def test_released_handle_as_an_argument(command, api, type, marker):
    error = trace(*command).expect_one("use-after-release")
    assert error.pick("api", "type") == (api, type)
    assert error.stack("called").passes(marker)


@pytest.mark.parametrize(
    "arguments", [["in_wait_list", "release-later"], ["parent_with_live_child"], ["event_in_its_callback"]]
)
def test_legal_uses_stay_quiet(arguments):
    trace("stale_handles", *arguments).expect_all_released()


def test_crash_inside_a_call_on_a_released_handle():
    run = trace("teardown", "released_context", env={"OCL_ICD_VENDORS": PROGRAMS / "libfragile.so"})
    crash = run.expect_one("crash", allow=["use-after-release"], status=-SIGSEGV)
    assert crash.pick("cause", "call") == ("use-after-release", "clCreateCommandQueueWithProperties")
    assert crash.stack("faulted").passes("context-use")
    assert crash.stack("released").passes("context-release")
    last_events = run.text.partition("the last events before it:")[2]
    assert last_events.index("clCreateContext(") < last_events.index("clReleaseContext(")


@pytest.mark.parametrize(
    ("command", "env", "created", "released"),
    [
        (["stale_handles", "freed_shared_memory"], {}, "svm-alloc", "svm-free"),
        (["hip_faults", "host_reads_freed_memory"], ROCM_GPU, "faulted-memory", "faulted-free"),
    ],
)
def test_host_touches_freed_gpu_memory(command, env, created, released):
    crash = trace(*command, env=env).expect_one("crash", status=-SIGSEGV)
    assert crash.pick("cause", "call") == ("use-after-release", None)
    assert crash.stack("created").passes(created)
    assert crash.stack("released").passes(released)


def gpu_crash(scenario):
    return trace("hip_faults", scenario, env=ROCM_GPU).expect_one("crash", status=-SIGABRT)


def test_gpu_fault_in_freed_memory():
    crash = gpu_crash("fault_in_freed_memory")
    assert crash.pick("cause", "module") == ("gpu-fault", "hip_faults")
    assert crash.stack("created").passes("faulted-memory")
    assert crash.stack("released").passes("faulted-free")


def test_gpu_fault_past_the_end_of_live_memory():
    crash = gpu_crash("fault_past_the_end")
    assert "just past the end of the HIP allocation of 4 MiB" in crash["message"]
    assert crash.stack("created").passes("faulted-memory")


def test_gpu_fault_that_has_two_readings_gives_both():
    crash = gpu_crash("fault_past_the_end_in_freed_memory")
    assert "that was released" in crash["message"]
    assert any("may be an overrun" in line and "allocate (hip_faults.c" in line for line in crash["details"])


def test_gpu_fault_in_no_allocation_blames_none():
    crash = gpu_crash("fault_at_null")
    assert crash.pick("cause", "address") == ("gpu-fault", "0x0")
    assert [stack["role"] for stack in crash["stacks"]] == ["faulted"]


def test_program_that_prints_rocms_words_had_no_gpu_fault():
    assert gpu_crash("only_the_words")["cause"] == "unknown"
