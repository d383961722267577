import pytest

from harness import KIB, MIB, program, trace


@pytest.mark.short
def test_each_creator_is_matched_with_its_destroyer():
    run = trace("cuda", "each_destroyed")
    run.expect_all_released()
    assert [run.handles("cuda", type)["created"] for type in ("host-memory", "stream", "event")] == [12] * 3
    assert "cuda" in [library["api"] for library in run.coverage["libraries"]]


def test_each_creator_and_variant_can_leak():
    leaks = trace("cuda", "each_leaked").expect("handle-leak")
    assert leaks.total("count") == 11 * 12
    for kind in ("memory", "managed", "host", "async", "ptsz", "physical"):
        assert leaks.at(f"cuda-{kind}").pick("api", "count", "bytes") == ("cuda", 12, 12 * MIB)
    for type in ("stream", "event", "module", "array", "graph"):
        assert leaks.at(f"cuda-{type}").pick("type", "count") == (type, 12)


def test_virtual_memory_may_be_released_while_it_is_mapped():
    run = trace("cuda", "virtual_memory")
    run.expect_all_released()
    assert run.handles("cuda", "mapping")["created"] == 12


@pytest.mark.parametrize("how", ["destroy", "reset", "release"])
def test_end_of_a_context_frees_its_memory_and_no_others(how):
    run = trace("cuda", "bulk_free", how)
    run.expect_clean()
    memory = run.handles("cuda", "memory")
    assert (memory["created"], memory["live"], memory["live_bytes"]) == (5, 2, 2 * KIB)


def test_primary_context_lives_until_its_last_release():
    trace("cuda", "primary_context_shared").expect_all_released()


def test_second_free_through_another_variant_is_a_double_release():
    error = trace("cuda", "double_free").expect_one("double-release")
    assert error.stack("called").passes("cuda-second-free")
    assert error.stack("released").passes("cuda-first-free")


def test_calls_through_cugetprocaddress_are_seen():
    run = trace("cuda", "through_proc_address")
    run.expect_clean()
    assert run.findings("handle-leak").at("proc-address")["bytes"] == MIB


@pytest.mark.parametrize(("status", "severity"), [(0, "note"), (1, "warning")])
def test_running_out_of_memory_is_a_warning_only_if_the_program_fails(status, severity):
    run = trace("cuda", "out_of_memory", status)
    run.expect_clean(allow=["api-error"], status=status)
    assert run.findings("api-error").at("too-much")["severity"] == severity


def test_leak_behind_a_caching_allocator_says_how_to_turn_the_cache_off():
    run = trace(
        "stacks", "plugin", program("libc10_cuda.so"), options=["-E", f"LD_PRELOAD={program('libcuda.so.1')}"]
    )
    assert run.expect_one("handle-leak")["count"] == 12
    assert "PYTORCH_NO_CUDA_MEMORY_CACHING" in run.text
