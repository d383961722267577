"""gputrace export without -p. It watches the whole machine, so all of this runs in the guest."""

import signal
from pathlib import Path

import pytest

from exporter import Exporter, get, ready
from harness import GPUTRACE, OPENCL_LOADER, PYTHON, program, start
from processes import Process, await_no_probes, await_probes, is_probed, wait_until

pytestmark = pytest.mark.guest
CGROUPS = Path("/sys/fs/cgroup")
CONTAINER = "0123456789abcdef" * 4
POD = "5f1c2a3b-0d4e-4f60-8a7b-9c8d7e6f5a4b"


def ready_in(cgroup, scenario, **popen):
    folder = CGROUPS / cgroup
    folder.mkdir(parents=True, exist_ok=True)
    enter = 'echo $$ >"$0/cgroup.procs" && exec "$@"'
    return Process("sh", "-c", enter, folder, program("exported"), scenario, **popen).reach("ready")


@pytest.mark.short
def test_processes_with_a_runtime_are_found_whenever_they_load_it_and_no_other_is_probed():
    loads_when_told = f"import ctypes; input('ready\\n'); ctypes.CDLL('{OPENCL_LOADER}'); input('loaded\\n')"
    older, bystander = ready("crashes"), start("threads", "leak_when_told").reach("ready")
    late = Process(PYTHON, "-S", "-c", loads_when_told).reach("ready")
    exporter = Exporter()
    exporter.scrape_until(1, "process_running", pid=older.pid, comm="exported")
    assert not is_probed(late.pid, "libc.so")

    newer = ready("holds_buffers")
    late.resume().reach("loaded")
    for target in (newer, late):
        exporter.scrape_until(1, "process_running", pid=target.pid)
        await_probes(target.pid, "libOpenCL")
    newer.resume().reach("holding")
    older.resume()
    exporter.scrape_until(2, "handles_live", pid=newer.pid, handle_type="mem")
    page = exporter.scrape_until(0, "process_running", pid=older.pid)
    assert (page.pids(), page.counted()) == ({older.pid, newer.pid, late.pid}, {"crash": 1})
    assert not is_probed(bystander.pid, "libc.so")

    assert exporter.signal(signal.SIGTERM).wait().status == 0
    await_no_probes(newer.pid, "libc.so", "libOpenCL")


def test_a_cgroup_narrows_it_and_the_container_pod_job_and_rank_are_labels():
    pod = f"pods/kubepods-pod{POD.replace('-', '_')}.slice/cri-containerd-{CONTAINER}.scope"
    in_pod, outside = ready_in(pod, "crashes"), ready_in("pods-of-others", "crashes")
    exporter = Exporter(options=("--cgroup", "/pods"))
    later_outside = ready("crashes")
    in_job = ready_in("pods/slurmstepd.scope/job_81/step_0", "crashes", env={"SLURM_PROCID": 3})
    exporter.scrape_until(1, "process_info", pid=in_job.pid, slurm_job_id=81, rank=3)
    page = exporter.scrape_until(1, "process_info", container_id=CONTAINER, workload_pod_uid=POD)
    assert page.pids() == {in_pod.pid, in_job.pid}
    assert not is_probed(outside.pid, "libc.so")
    assert not is_probed(later_outside.pid, "libc.so")
    assert exporter.processes()[in_pod.pid]["labels"]["workload_pod_uid"] == POD
    assert "is not under" not in exporter.stderr


def test_a_cgroup_that_does_not_exist_yet_is_told_of_and_then_watched():
    exporter = Exporter(options=("--cgroup", CGROUPS / "later"))
    assert "is not under /sys/fs/cgroup" in exporter.stderr
    exporter.scrape_until(1, "process_running", pid=ready_in("later", "crashes").pid)


def test_by_default_it_listens_on_loopback_alone():
    exporter = Process(GPUTRACE, "export")
    wait_until(lambda: "/metrics" in exporter.stderr, "the exporter to start")
    assert get(9839, "/report")[0] == 200
    with pytest.raises(ConnectionRefusedError):
        get(9839, "/metrics", host="127.0.0.2")
