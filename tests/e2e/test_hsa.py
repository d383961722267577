import pytest

from harness import MIB, PROGRAMS, ROCM_CPU, ROCM_GPU, trace

ROCM_61 = ["-E", f"LD_PRELOAD={PROGRAMS}/conda/libhsakmt.so.1"]


def test_each_creator_is_matched_with_its_destroyer():
    run = trace("hsa", "each_destroyed", env=ROCM_GPU)
    run.expect_all_released()
    assert [run.handles("hsa", type)["created"] for type in ("signal", "queue", "memory")] == [6, 6, 6]


def test_handles_live_at_shutdown_are_warnings():
    leaks = trace("hsa", "each_leaked", env=ROCM_GPU).expect("handle-leak")
    assert leaks.total("count") == 8
    assert {leak.pick("api", "module") for leak in leaks} == {("hsa", "hsa")}
    assert leaks.at("pool-memory").pick("type", "bytes") == ("memory", MIB)
    assert leaks.at("region-memory").pick("type", "bytes") == ("memory", 2 * MIB)
    assert leaks.at("hard-queue")["type"] == leaks.at("soft-queue")["type"] == "queue"
    assert leaks.at("amd-signal")["type"] == "signal"
    assert leaks.at("signal-group")["count"] == leaks.at("executable")["count"] == 1


def test_only_the_last_shutdown_ends_the_handles():
    trace("hsa", "nested_init", env=ROCM_CPU).expect_all_released()


@pytest.mark.short
def test_values_that_recur_after_a_restart_do_not_hide_the_leak():
    leak = trace("hsa", "leak_then_restart", env=ROCM_CPU).expect_one("handle-leak")
    assert leak["count"] == 3
    assert leak.stack("created").passes("first-lifetime")


def test_signal_kept_without_a_shutdown_is_a_note():
    run = trace("hsa", "kept_for_life", env=ROCM_CPU)
    run.expect_clean()
    assert [note.pick("type", "count") for note in run.findings("handle-leak")] == [("signal", 1)]


def test_second_free_through_the_other_function_is_a_double_release():
    error = trace("hsa", "freed_by_both_functions", env=ROCM_CPU).expect_one("double-release")
    assert error.stack("called").passes("hsa-second-free")
    assert error.stack("released").passes("hsa-first-free")
    assert error.stack("created").passes("hsa-allocated")


def test_failed_allocation_is_a_note_and_makes_no_handle():
    run = trace("hsa", "failed_allocation", env=ROCM_CPU)
    run.expect_all_released()
    assert run.findings("api-error").at("hsa-failed")["api"] == "hsa"


@pytest.mark.conda
def test_thread_leak_of_rocm_6_1_is_blamed_on_the_runtime():
    leak = trace("conda/rocm61", "through_hip", options=ROCM_61).expect_one("thread-leak")
    assert leak["module"].startswith("libhsa-runtime64")
    assert any("SvmProfileControl" in function for function in leak.stack("created").functions)
    assert leak.stack("created").passes("count-devices")


@pytest.mark.conda
def test_rocm_6_1_leaks_no_thread_when_it_is_shut_down():
    run = trace("conda/rocm61", "with_shutdown", options=ROCM_61)
    run.expect_clean()
    assert run.process["threads"]["joined"] >= 1
