"""Where memory goes: growth by site, the summary, --heap, --pprof and the OOM kill."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness import MIB, attach, launch, program, start, tool, trace
from processes import wait_until
from reports import Stack

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
ALLOCATORS = {
    "glibc": {},
    "tcmalloc": {"LD_PRELOAD": LIBRARIES / "libtcmalloc_minimal.so.4"},
    "jemalloc": {"LD_PRELOAD": LIBRARIES / "libjemalloc.so.2"},
}
LEAKED = 80_000_000


def sites_at(run, marker):
    return [site for site in run.process["memory"]["sites"] if Stack(site).passes(marker)]


@pytest.mark.heavy
@pytest.mark.uprobe_multi
@pytest.mark.parametrize(
    ("scenario", "allocator"),
    [
        ("leak_beside_cache", "glibc"),
        ("leak_in_thread", "glibc"),
        ("leak_beside_cache", "tcmalloc"),
        ("leak_in_thread", "jemalloc"),
        ("leak_beside_large_cache", "glibc"),
        ("leak_after_loading", "glibc"),
        ("leak_behind_scratch", "glibc"),
        ("leak_before_huge_scratch", "glibc"),
    ],
)
def test_growth_is_blamed_on_the_site_whose_blocks_survive(scenario, allocator):
    finding = trace("heap", scenario, env=ALLOCATORS[allocator]).expect_one("memory-growth")
    assert finding.stack("allocated").passes("keep-record")
    assert finding["bytes"] == pytest.approx(LEAKED, rel=0.25)
    assert finding["bytes_per_second"] > 0


@pytest.mark.heavy
@pytest.mark.uprobe_multi
def test_two_leaks_each_get_their_share():
    findings = trace("heap", "two_leaks").expect("memory-growth")
    assert findings.at("keep-record")["bytes"] == pytest.approx(LEAKED, rel=0.25)
    assert findings.at("keep-name")["bytes"] == pytest.approx(LEAKED * 3 / 4, rel=0.25)


@pytest.mark.heavy
@pytest.mark.uprobe_multi
@pytest.mark.parametrize(("other", "marker"), [("rewritten", "count-record"), ("mapped", "keep-image")])
def test_a_leak_keeps_its_share_beside_one_of_another_kind(other, marker):
    run = trace("heap", f"two_leaks_of_which_one_is_{other}")
    findings = run.expect("memory-growth")
    assert len(findings) == 2
    assert len(sites_at(run, marker)) == 1
    assert findings.at("keep-record")["bytes"] == pytest.approx(LEAKED, rel=0.25)
    assert findings.at(marker)["bytes"] == pytest.approx(LEAKED, rel=0.25)


@pytest.mark.heavy
def test_a_slow_compiler_in_one_call_is_no_growth():
    trace("piles", "slow_callback").expect_clean()


@pytest.mark.heavy
def test_the_summary_tells_a_steady_model_from_a_growing_log():
    run = trace("heap", "leak")
    run.expect_one("memory-growth")
    assert run.process["memory"]["peak_resident_bytes"] > 96 * MIB + LEAKED
    (model,) = sites_at(run, "load-model")
    assert (model["state"], model["bytes"]) == ("steady", pytest.approx(96 * MIB, rel=0.1))
    assert "growing" in [site["state"] for site in run.process["memory"]["sites"]]
    assert re.search(r"steady +[▁-█]{12} heap: load_model", run.text)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("scenario", "marker"), [("large_blocks", "keep-record"), ("growing_vector", "grow-vector")]
)
def test_blocks_that_are_mapped_by_themselves_need_no_sampling(scenario, marker):
    finding = trace("heap", scenario, options=["--no-return-probes"]).expect_one("memory-growth")
    assert finding.stack("allocated").passes(marker)
    assert finding["bytes"] == pytest.approx(100 * MIB, rel=0.25)


@pytest.mark.heavy
def test_without_samples_the_only_candidate_is_called_first_touched():
    finding = trace("heap", "leak", options=["--no-return-probes"]).expect_one("memory-growth")
    assert "first touched by keep_record" in finding["message"]


@pytest.mark.heavy
def test_without_samples_one_of_several_candidates_is_only_a_note():
    run = trace("heap", "two_leaks", options=["--no-return-probes"])
    run.expect_clean()
    assert run.findings("memory-growth")


@pytest.mark.heavy
@pytest.mark.parametrize("scenario", ["scratch_buffers", "cache_levels_off", "one_block_filled_slowly"])
def test_a_bounded_footprint_is_no_finding(scenario):
    run = trace("heap", scenario)
    run.expect_clean()
    assert run.process["memory"]["peak_resident_bytes"] > 48 * MIB


@pytest.mark.heavy
def test_growth_is_told_while_an_attached_process_lives():
    target = start("heap", "leak_for_ever")
    target.reach("ready")
    tracer = attach(target)
    wait_until(lambda: "warning[memory-growth]" in tracer.text, "the live warning")
    tracer.signal(signal.SIGINT)
    assert "keep_record" in tracer.wait().expect_one("memory-growth")["message"]


@pytest.mark.heavy
def test_piling_handles_and_threads_are_told_while_an_attached_process_lives():
    kinds = ("handle-leak", "thread-leak", "thread-growth")
    tracer = attach(start("piles", "everything_piles_up").reach("ready"), library="libOpenCL")
    wait_until(lambda: all(f"warning[{kind}]" in tracer.text for kind in kinds), "the live warnings")
    assert tracer.status is None


def test_a_failed_device_allocation_shows_what_held_the_memory():
    finding = trace("cuda", "device_fills_up").expect_one("api-error", status=1)
    assert finding.stack("allocated").passes("cuda-memory")
    assert "768 MiB" in finding["details"][0]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_heap_counts_every_live_block(allocator):
    run = trace("heap", "every_allocator", options=["--heap"], env=ALLOCATORS[allocator])
    run.expect_clean()
    for size in (100, 210, 300, 500, 120, 600):
        held = [(site["blocks"], site["bytes"]) for site in sites_at(run, f"1000-of-{size}")]
        assert held == [(1000, 1000 * size)]
    assert sites_at(run, "none-of-new") == sites_at(run, "none-of-malloc") == []


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_heap_lets_bad_alloc_be_caught(allocator):
    run = trace("heap", "new_throws", options=["--heap"], env=ALLOCATORS[allocator])
    assert (run.status, run.stdout) == (0, "caught\n")


def test_heap_without_return_probes_says_that_it_is_blind():
    run = trace("heap", "every_allocator", options=["--heap", "--no-return-probes"])
    assert any("--heap" in gap for gap in run.coverage["gaps"])


@pytest.mark.heavy
def test_a_real_pprof_reads_the_profile():
    def top(column):
        return tool("go", "tool", "pprof", "-top", "-unit=B", f"-sample_index={column}", "live.pprof")

    trace("heap", "every_allocator", options=["--heap", "--pprof", "live.pprof"])
    assert re.search(r"^ *1830000B .* every_allocator", top("host"), re.M)
    run = trace("leaky_frames", options=["--pprof", "live.pprof"])
    live = sum(row["live"] for row in run.process["handles"])
    assert live > 0
    assert re.search(rf"of {live}B? total", top("handles"))


@pytest.mark.heavy
def test_threads_that_pile_up_are_shown_with_what_they_wait_on():
    finding = trace("piles", "threads_pile_up").expect_one("thread-growth")
    assert finding["count"] == 120
    assert finding.stack("created").passes("open-session")
    assert finding.stack("waiting").passes("wait-for-reply")


@pytest.mark.heavy
def test_a_pool_that_starts_slowly_is_no_growth():
    trace("piles", "pool_starts_slowly").expect_clean()


@pytest.mark.heavy
def test_growth_in_a_runtime_names_the_call_and_the_work_not_waited_for():
    finding = trace("piles", "work_piles_up").expect("memory-growth")[0]
    assert finding["module"].startswith("libpocl")
    assert finding["unwaited"] == 120_001
    assert finding.stack("enqueued").passes("enqueue-fill")
    assert any("clEnqueueFillBuffer" in line for line in finding["details"])


@pytest.mark.heavy
def test_work_that_is_waited_for_is_no_growth():
    trace("piles", "work_is_waited_for").expect_clean()


@pytest.mark.guest
@pytest.mark.short
def test_an_oom_kill_names_the_limit_and_the_largest_site():
    group = Path(f"/sys/fs/cgroup/gputrace-test-{os.getpid()}")
    Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+memory")
    group.mkdir()
    (group / "memory.max").write_text(str(64 * MIB))
    script = f'echo $$ >{group}/cgroup.procs && exec "$0" leak_until_killed'
    run = launch("sh", "-c", script, program("heap")).wait()
    group.rmdir()
    finding = run.expect_one("crash", allow=["memory-growth"], status=-signal.SIGKILL)
    assert finding.pick("cause", "limit_bytes") == ("out-of-memory", 64 * MIB)
    assert "keep_record" in " ".join(finding.stack("allocated").functions)


@pytest.mark.guest
def test_the_systems_oom_kill_is_told_from_a_cgroups():
    run = launch("choom", "-n", "1000", "--", program("heap"), "leak_until_killed").wait()
    finding = run.expect_one("crash", allow=["memory-growth"], status=-signal.SIGKILL)
    assert finding["cause"] == "out-of-memory"
    assert "the system has" in finding["message"]


def test_a_plain_sigkill_is_no_oom_kill():
    run = trace("sh", "-c", "kill -KILL $$")
    run.expect_clean(status=-signal.SIGKILL)
