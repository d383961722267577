from harness import KIB, MIB, ROCM_GPU, trace

TYPES = ("memory", "host-memory", "stream", "event")


def test_runtimes_own_hsa_handles_are_shown_apart():
    run = trace("hip", "balanced", env=ROCM_GPU)
    run.expect_all_released()
    assert [run.handles("hip", type)["created"] for type in TYPES] == [12] * 4
    assert run.handles("hsa", "memory", owner="runtime")["live"] > 0
    assert not any(
        row["created"] for row in run.process["handles"] if (row["api"], row["owner"]) == ("hsa", "program")
    )
    assert run.findings("handle-leak") == []


def test_leaks_are_reported_once_in_hips_terms():
    leaks = trace("hip", "every_other_step_leaks", env=ROCM_GPU).expect("handle-leak")
    assert len(leaks) == len(TYPES)
    for type in TYPES:
        assert leaks.at(f"hip-{type}").pick("api", "type", "count", "module") == ("hip", type, 12, "hip")
    assert leaks.at("hip-memory")["bytes"] == 12 * MIB
    assert leaks.at("hip-host-memory")["bytes"] == 12 * 64 * KIB


def test_second_free_is_a_double_release():
    error = trace("hip", "double_free", env=ROCM_GPU).expect_one("double-release")
    assert error.stack("called").passes("hip-second-free")
    assert error.stack("released").passes("hip-first-free")


def test_device_reset_frees_in_bulk():
    run = trace("hip", "device_reset", env=ROCM_GPU)
    run.expect_all_released()
    assert run.handles("hip", "memory")["created"] == 3
