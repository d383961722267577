import pytest

from harness import GPUTRACE, WITHOUT_CAPABILITIES, start
from processes import is_probed, run


@pytest.mark.short
def test_doctor_passes_and_lists_the_runtimes():
    done = run(GPUTRACE, "doctor")
    assert done.status == 0
    for word in ("kernel", "btf", "lockdown", "libopencl", "libhsa-runtime64", "libamdhip64"):
        assert word in done.stdout.lower()


def test_doctor_fails_with_the_remedy_when_privileges_are_missing():
    done = run(*WITHOUT_CAPABILITIES, GPUTRACE, "doctor")
    assert done.status == 1
    assert "sudo" in done.stdout


def test_doctor_shows_what_would_be_probed_in_a_process():
    target = start("opencl_dlopen", "when_told", "libOpenCL.so.1").reach("ready")
    done = run(GPUTRACE, "doctor", "-p", target.pid)
    assert done.status == 0
    assert "libOpenCL" in done.stdout
    assert "libamdhip64" not in done.stdout
    assert f"process {target.pid}" in done.stdout
    assert not is_probed(target.pid, "libOpenCL")
