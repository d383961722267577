"""The Debian and RPM packages. They are unpacked here; only a guest installs one."""

import os
import pwd
import re
from pathlib import Path

import pytest

from artifacts import PACKAGING, built, expect_the_examples_faults, files_under, version
from harness import copy, tool
from processes import Process, run
from reports import ROOT

NOBODY = pwd.getpwnam("nobody")
BUILD_TOOLS = ("/usr/include", "/usr/src", "/usr/lib/gcc", "/lib/modules")


def without_the_build(*argv):
    """Runs a command in a mount namespace where the checkout, the compilers and all headers are gone."""
    hidden = [
        path
        for path in (ROOT, *map(Path, BUILD_TOOLS), *Path("/usr/lib").glob("llvm-*/bin"))
        if path.is_dir()
    ]
    hide = "".join(f"mount -t tmpfs none '{path}' && " for path in hidden)
    check = f"! clang --version 2>/dev/null && ! test -e '{ROOT}/Makefile' && "
    return run("unshare", "--mount", "sh", "-c", f'{hide}{check}exec "$@"', "sh", *argv)


def expect_tracing_works(gputrace, *under):
    done = without_the_build(*under, gputrace, "--json", "report.json", "--", copy("leaky_frames"))
    assert done.status == 0
    expect_the_examples_faults("report.json")


def test_deb_has_no_lintian_error():
    assert Process("lintian", "--fail-on", "error", built("gputrace_*.deb")).wait(600).status == 0


def test_deb_depends_on_its_libraries_and_on_no_build_tool(unpacked):
    depends = re.findall(
        r"(?:^|, )([^ ,\n]+)", tool("dpkg-deb", "--field", built("gputrace_*.deb"), "Depends")
    )
    needed = re.findall(r"NEEDED +(\S+)", tool("objdump", "-p", unpacked / "usr/bin/gputrace"))
    owners = {tool("dpkg", "--search", f"*/x86_64-linux-gnu/{name}").split(":")[0] for name in needed}
    assert set(depends) == owners


def test_deb_traces_without_the_checkout_or_a_compiler(unpacked):
    expect_tracing_works(unpacked / "usr/bin/gputrace")


@pytest.mark.uprobe_multi
def test_deb_traces_without_sudo_once_its_helper_has_capabilities(unpacked, scratch):
    os.chown(scratch, NOBODY.pw_uid, NOBODY.pw_gid)
    as_nobody = ("setpriv", "--reuid", NOBODY.pw_uid, "--regid", NOBODY.pw_gid, "--clear-groups")
    assert run(*as_nobody, unpacked / "usr/bin/gputrace", "--", "true").status == 125
    tool("setcap", "cap_bpf,cap_perfmon+ep", unpacked / "usr/libexec/gputrace/gputrace-helper")
    expect_tracing_works(unpacked / "usr/bin/gputrace", *as_nobody)


def test_deb_holds_the_alert_rules_and_the_dashboard(unpacked):
    (rules,) = (unpacked / "usr/share/gputrace/prometheus").glob("*")
    tool("promtool", "check", "rules", rules)
    assert list((unpacked / "usr/share/gputrace/grafana").glob("*.json"))


def test_rpm_traces_without_the_checkout_or_a_compiler(scratch):
    tool("sh", "-c", 'rpm2cpio "$0" | cpio -id', built("gputrace-*.rpm"))
    assert "usr/libexec/gputrace/gputrace-helper" in files_under(scratch)
    expect_tracing_works(scratch / "usr/bin/gputrace")


def test_every_package_has_the_programs_version():
    assert tool("dpkg-deb", "--field", built("gputrace_*.deb"), "Version") == f"{version()}\n"
    assert tool("rpm", "--query", "--queryformat", "%{VERSION}", built("gputrace-*.rpm")) == version()
    assert f"/gputrace:{version()}\n" in (PACKAGING / "kubernetes/daemonset.yaml").read_text()
