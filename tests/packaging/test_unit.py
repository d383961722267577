"""The systemd unit. A guest installs the package and runs it under a real systemd."""

import http.client
import pwd
import re
from contextlib import suppress
from pathlib import Path

import pytest

from artifacts import PACKAGING, built
from harness import copy, start, tool
from processes import Process, run, wait_until
from reports import ROOT

NAME = "gputrace-exporter.service"
NOBODY = pwd.getpwnam("nobody")


def documented_drop_in(word):
    """The one example of `systemctl edit` in docs/install.md that holds the word."""
    examples = re.findall(r"```ini\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.S)
    (example,) = (example for example in examples if word in example)
    return example


@pytest.mark.parametrize("change", [None, "--listen", "--report-dir", "~CAP_SYS_ADMIN"])
def test_systemd_has_no_complaint(unpacked, change):
    unit = (PACKAGING / "systemd" / NAME).read_text() + (documented_drop_in(change) if change else "")
    Path(NAME).write_text(unit.replace("=/usr/bin/gputrace ", f"={unpacked}/usr/bin/gputrace "))
    done = run("systemd-analyze", "verify", "--man=no", f"./{NAME}")
    assert (done.status, done.stderr) == (0, "")


def test_exposure_is_at_most_3_of_10():
    tool("systemd-analyze", "security", "--offline=true", "--threshold=30", PACKAGING / "systemd" / NAME)


def boot_with_the_package(drop_ins):
    """Starts a systemd that knows the package's unit alone. Returns a command that runs others beside it."""
    # With an empty database, since reading the host's takes a guest minutes.
    Path("dpkg").mkdir()
    dpkg = ("dpkg", f"--admindir={Path('dpkg').absolute()}", "--force-depends", "--force-unsafe-io")
    tool(*dpkg, "--install", built("gputrace_*.deb"))
    assert not list(Path("/etc/systemd/system").glob(f"*/{NAME}")), "the unit must not be enabled"
    units = Path("units").absolute()
    (units / f"{NAME}.d").mkdir(parents=True)
    (units / NAME).write_text(Path("/lib/systemd/system", NAME).read_text())
    for target in ("sysinit", "basic"):
        (units / f"{target}.target").write_text("[Unit]\nDefaultDependencies=no\n")
    log = Path("exporter.log").absolute()
    for number, text in enumerate([f"[Service]\nStandardOutput=append:{log}\n", *drop_ins]):
        (units / f"{NAME}.d/{number}.conf").write_text(text)
    unshare = Process(
        *("unshare", "--pid", "--fork", "--mount-proc", "/lib/systemd/systemd", "--unit=basic.target"),
        env={"SYSTEMD_UNIT_PATH": units, "container": "test"},
    )
    beside = ("nsenter", "--pid", "--mount", "--target", unshare.descendant("systemd"))
    wait_until(lambda: run(*beside, "systemctl", "is-active", "basic.target").status == 0, "systemd")
    return beside


def metrics():
    with suppress(ConnectionError):
        connection = http.client.HTTPConnection("127.0.0.1", 9839)
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()
    return ""


def run_the_exporter_on_a_leak(*drop_ins):
    beside = boot_with_the_package(drop_ins)
    try:
        tool(*beside, "systemctl", "start", NAME)
        wait_until(metrics, "the exporter")
        home = copy("opencl_server", "home/opencl_server").parent
        tool("chown", "nobody", Path(), home)
        as_nobody = (f"--setuid={NOBODY.pw_uid}", f"--setgid={NOBODY.pw_gid}")
        target = start(*beside, *as_nobody, home / "opencl_server", "leaky", env={"HOME": home})
        leak = re.compile(
            r'^gputrace_findings_active{.*kind="handle-leak".*warning.*module="opencl_server"', re.M
        )
        target.reach("ready")
        wait_until(lambda: leak.search(metrics()), "the leak")
        target.resume().wait()
        tool(*beside, "systemctl", "stop", NAME)
        state = tool(*beside, "systemctl", "show", "--property=Result,NRestarts", NAME)
        assert set(state.split()) == {"Result=success", "NRestarts=0"}
    finally:
        print(run(*beside, "systemctl", "status", NAME).stdout, run("cat", "exporter.log").stdout)


@pytest.mark.guest
def test_unit_finds_another_users_leak():
    run_the_exporter_on_a_leak()


@pytest.mark.guest
def test_documented_change_keeps_reports_for_their_users():
    run_the_exporter_on_a_leak(documented_drop_in("--report-dir"))
    (report,) = Path("/var/lib/gputrace").glob("**/*.json")
    assert "handle-leak" in tool("setpriv", f"--reuid={NOBODY.pw_uid}", "cat", report)


@pytest.mark.guest
@pytest.mark.uprobe_multi
def test_newer_kernel_needs_no_sys_admin():
    run_the_exporter_on_a_leak(documented_drop_in("~CAP_SYS_ADMIN"))
