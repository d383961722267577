import pytest

from harness import trace


@pytest.mark.parametrize(
    ("scenario", "errno"),
    [
        ("unaligned", "EINVAL"),
        ("unmapped", "ENOMEM"),
        ("read_only_file", "EACCES"),
        ("unallocated_key", "EINVAL"),
        pytest.param("refused_by_seccomp", "EPERM", marks=pytest.mark.short),
    ],
)
def test_failed_call_is_a_warning_with_its_errno_and_line(scenario, errno):
    warning = trace("protect", scenario).expect_one("protection-error")
    assert warning.pick("severity", "count", "errno", "module") == ("warning", 1, errno, "protect")
    assert warning.stack("called").passes(scenario)


def test_granted_calls_stay_quiet():
    run = trace("protect", "granted")
    run.expect_clean()
    assert run.findings("protection-error") == []
