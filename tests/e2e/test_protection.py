import re
import signal
from pathlib import Path

import pytest

from harness import MIB, PROGRAMS, launch, trace
from processes import wait_until
from reports import Stack

HAS_MDWE = tuple(map(int, re.findall(r"\d+", Path("/proc/sys/kernel/osrelease").read_text())[:2])) >= (6, 3)


@pytest.mark.parametrize(
    ("scenario", "errno", "reason"),
    [
        ("unaligned", "EINVAL", "unaligned"),
        ("unmapped", "ENOMEM", "unmapped"),
        ("hole_in_the_middle", "ENOMEM", "unmapped"),
        ("over_the_data_limit", "ENOMEM", "commit-limit"),
        ("read_only_file", "EACCES", "read-only-file"),
        ("noexec_mount", "EACCES", "noexec-mount"),
        ("unallocated_key", "EINVAL", "unknown"),
        pytest.param("refused_by_seccomp", "EPERM", "seccomp", marks=pytest.mark.short),
        *[("refused_by_mdwe", "EACCES", "mdwe")] * HAS_MDWE,
    ],
)
def test_failed_call_is_a_warning_with_its_reason_and_line(scenario, errno, reason):
    warning = trace("protect", scenario).expect_one("protection-error")
    assert warning.pick("severity", "count", "module") == ("warning", 1, "protect")
    assert warning.pick("errno", "reason") == (errno, reason)
    assert warning.stack("called").passes(scenario)


@pytest.mark.heavy
def test_mapping_limit_names_the_sites_that_made_the_mappings():
    limit = Path("/proc/sys/vm/max_map_count").read_text().strip()
    warning = trace("protect", "too_many_mappings").expect_one("protection-error")
    assert warning.pick("errno", "reason") == ("ENOMEM", "max-map-count")
    assert f"vm.max_map_count is {limit}" in warning["message"]
    largest, second = (Stack(stack) for stack in warning["stacks"] if stack["role"] == "mapped")
    assert largest.passes("too_many_mappings")
    assert second.passes("fewer-mappings")


@pytest.mark.parametrize("scenario", ["granted", "private_copy_of_read_only_file"])
def test_granted_calls_stay_quiet(scenario):
    run = trace("protect", scenario)
    run.expect_clean()
    assert run.findings("protection-error") == []


@pytest.mark.parametrize(
    ("scenario", "marker", "count"),
    [("write_and_execute", "emit-code", 20), ("mapped_write_and_execute", "mapped-rwx", 1)],
)
def test_write_and_execute_together_is_one_note_for_each_site(scenario, marker, count):
    run = trace("protect", scenario)
    run.expect_clean()
    [note] = run.findings("protection-error")
    assert note.pick("severity", "reason", "count") == ("note", "write-and-execute", count)
    assert note.stack("called").passes(marker)


def test_executable_stacks_are_one_note():
    run = trace("executable_stack")
    run.expect_clean()
    assert [note["reason"] for note in run.findings("protection-error")] == ["executable-stack"]


def private_bytes(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


@pytest.mark.heavy
def test_million_calls_of_a_jit_lose_nothing_and_take_no_room():
    sizes = []
    for calls in (10_000, 1_000_000):
        run = launch("protect", "jit", calls)
        wait_until(lambda run=run: "compiled" in run.stdout, "the JIT", 240)
        sizes.append(private_bytes(run.pid))
        crash = run.resume().wait().expect_one("crash", status=-signal.SIGSEGV)
        assert crash["cause"] == "guard-page"
        assert crash.stack("protected").passes("jit-guard")
    assert sizes[1] - sizes[0] < 4 * MIB


@pytest.mark.heavy
def test_jvm_gets_no_warning():
    run = trace("java", "-cp", PROGRAMS, "Managed", PROGRAMS / "libmanaged.so")
    run.expect_clean()
    assert run.stdout == "ok\n"


NODE_SCRIPT = """
let sum = 0;
for (let i = 0; i < 300; i++) {
    const f = new Function("n", `let s = ${i}; while (n--) s = (s + n) | 0; return s;`);
    sum += f(50000) & 1;
}
// A WebAssembly function that loads from beyond its memory, which V8 learns of by SIGSEGV.
const code = "0061736d010000000105016000017f030201000503010001070501016600000a0b010900418080042802000b";
try {
    new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(code, "hex"))).exports.f();
} catch (error) {
    console.log(error.name);
}
new (require("worker_threads").Worker)("1", {eval: true});
"""


@pytest.mark.heavy
def test_node_gets_no_warning():
    run = trace("node", "-e", NODE_SCRIPT)
    run.expect_clean()
    assert run.stdout == "RuntimeError\n"
