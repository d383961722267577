"""Under sudo, and as an unprivileged user beside a helper that has capabilities."""

import os
import pwd
from pathlib import Path

import pytest

from harness import GPUTRACE, PYTHON, SOURCES, Tracer, attach, copy, expect_refusal, start, tool, trace
from processes import is_probed, run, wait_until

NOBODY = pwd.getpwnam("nobody")
SUDO = {"SUDO_UID": NOBODY.pw_uid, "SUDO_GID": NOBODY.pw_gid, "SUDO_USER": "nobody"}
AS_NOBODY = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}
CAPABILITIES = ("grep", "-E", "^Cap(Inh|Prm|Eff|Amb)", "/proc/self/status")
DESCRIPTORS = ("ls", "/proc/self/fd")


@pytest.fixture(autouse=True)
def nobodys_folder(scratch):
    """Only nobody may enter, so the privileged copies in it are of no use to another user."""
    os.chown(scratch, NOBODY.pw_uid, NOBODY.pw_gid)


@pytest.fixture
def unprivileged():
    """Options that run a private gputrace as nobody."""
    tool("setcap", "cap_bpf,cap_perfmon+ep", copy(GPUTRACE.with_name("gputrace-helper")))
    return {"binary": copy(GPUTRACE), **AS_NOBODY}


def expect_no_capabilities(traced):
    assert [int(line.split()[1], 16) for line in traced.stdout.splitlines()] == [0] * 4


def test_under_sudo_the_command_runs_as_the_invoking_user():
    traced = trace("sh", "-c", 'id; echo "$HOME $USER $LOGNAME"', env=SUDO)
    assert traced.stdout == f"{tool('id', 'nobody')}{NOBODY.pw_dir} nobody nobody\n"


def test_under_sudo_the_command_is_traced_and_the_outputs_are_the_users():
    traced = trace(copy("threads"), "never_joined", options=["-o", "report.txt"], env=SUDO)
    assert traced.expect_one("thread-leak").stack("created").passes("never-joined")
    for output in (traced.json_path, Path("report.txt")):
        assert (output.stat().st_uid, output.stat().st_gid) == (NOBODY.pw_uid, NOBODY.pw_gid)


@pytest.mark.parametrize(("user", "env"), [("root", SUDO), ("nobody", {})])
def test_user_option_chooses_who_runs_the_command(user, env):
    assert trace("id", "-un", options=["--user", user], env=env).stdout == f"{user}\n"


def test_e_option_sets_variables_and_the_search_path():
    folder = copy("/usr/bin/printenv", "bin/show").parent
    options = ["-E", f"PATH={folder}", "-E", "LD_LIBRARY_PATH=/opt/a=b", "-E", "HOME=/elsewhere"]
    traced = trace("show", "LD_LIBRARY_PATH", "HOME", options=options, env=SUDO)
    assert traced.stdout == "/opt/a=b\n/elsewhere\n"


def test_under_sudo_the_command_has_no_capabilities():
    expect_no_capabilities(trace(*CAPABILITIES, env=SUDO))


def test_command_gets_the_callers_descriptors_and_none_of_gputraces():
    with open(os.devnull) as extra:
        passed = {"pass_fds": [extra.fileno()]}
        traced = trace(*DESCRIPTORS, options=["-o", "report.txt"], env=SUDO, **passed)
        assert traced.stdout == run(*DESCRIPTORS, **passed).stdout


@pytest.mark.classic_uprobes
def test_kernel_that_needs_more_than_the_two_capabilities_asks_for_sudo(unprivileged):
    expect_refusal(trace("echo", "ran", **unprivileged), "sudo")


@pytest.mark.uprobe_multi
class TestWithoutSudo:
    def test_command_is_traced(self, unprivileged):
        traced = trace(copy("opencl_handles"), "buffers", "leak", **unprivileged)
        assert traced.expect_one("handle-leak").stack("created").passes("buffers")
        assert traced.coverage["complete"]

    def test_command_gets_the_whole_environment(self, unprivileged, scratch):
        env = {"LD_LIBRARY_PATH": "/opt/lib", "TMPDIR": scratch, "MALLOC_ARENA_MAX": 1}
        assert trace("env", env=env, **unprivileged).stdout == run("env", env=env).stdout

    def test_command_gets_no_capability_and_no_descriptor(self, unprivileged):
        expect_no_capabilities(trace(*CAPABILITIES, **unprivileged))
        assert trace(*DESCRIPTORS, **unprivileged).stdout == run(*DESCRIPTORS).stdout

    def test_sudo_variables_are_not_believed(self, unprivileged):
        env = {"SUDO_UID": 0, "SUDO_GID": 0, "SUDO_USER": "root"}
        assert trace("id", "-un", env=env, **unprivileged).stdout == "nobody\n"

    def test_user_option_is_refused(self, unprivileged):
        expect_refusal(trace("id", options=["--user", "root"], **unprivileged), "root")

    def test_own_process_can_be_attached_to(self, unprivileged):
        target = start(copy("threads"), "leak_when_told", **AS_NOBODY).reach("ready")
        traced = attach(target, **unprivileged)
        target.resume()
        traced.wait().expect_one("thread-leak")

    def test_roots_process_is_refused(self, unprivileged):
        target = start("threads", "leak_when_told").reach("ready")
        expect_refusal(Tracer("-p", target.pid, **unprivileged).wait(), str(target.pid))
        assert not is_probed(target.pid, "libc.so")

    def test_tracing_stops_at_a_setuid_exec(self, unprivileged):
        setuid = copy("threads")
        setuid.chmod(0o4755)
        traced = trace("env", setuid, "never_joined", **unprivileged)
        traced.expect_clean()
        assert traced.findings() == []
        assert traced.threads("created") == (0,)
        assert traced.coverage["gaps"]

    def test_outputs_are_opened_with_the_callers_rights(self, unprivileged):
        roots = Path("roots.txt")
        roots.write_text("untouched")
        roots.chmod(0o644)
        expect_refusal(trace("echo", "ran", options=["-o", roots], **unprivileged), "roots.txt")
        assert roots.read_text() == "untouched"


def test_a_target_cannot_choose_the_folder_of_an_output():
    target = start("sleep", "60", env={"NAME": "../elsewhere"})
    wait_until(lambda: b"NAME=" in Path(f"/proc/{target.pid}/environ").read_bytes(), "the exec")
    expect_refusal(Tracer("-o", "%q{NAME}.txt", "-p", str(target.pid)).wait(), "NAME", "folder")


@pytest.mark.uprobe_multi
def test_the_helper_refuses_threads_and_itself_and_keeps_its_iterator(unprivileged):
    version = tool(GPUTRACE, "--version").split()[1]
    done = run(PYTHON, copy(SOURCES / "helper_client.py"), version, **AS_NOBODY)
    assert done.stdout.split() == ["own-child=0", "thread=ESRCH", "helper=EPERM", "samples=memfd"], (
        done.stderr
    )


@pytest.mark.uprobe_multi
def test_the_helpers_capabilities_do_not_reach_a_process_that_has_the_same(unprivileged):
    ids = (f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}", "--clear-groups")
    target = start("setpriv", *ids, "--inh-caps=+bpf", "--ambient-caps=+bpf", "sleep", "60")
    wait_until(lambda: Path(f"/proc/{target.pid}/comm").read_text() == "sleep\n", "the exec")
    expect_refusal(Tracer("-d", "1", "-p", str(target.pid), **unprivileged).wait(), "may not trace")
