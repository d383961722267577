"""make install, make uninstall, and a fresh clone."""

import os
from pathlib import Path

from artifacts import BUILD, files_under
from harness import tool
from processes import Process
from reports import ROOT


def make(*arguments):
    return tool("make", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments)


def test_install_stays_under_destdir_and_prefix(scratch):
    make("install", f"DESTDIR={scratch}", "PREFIX=/opt/tools")
    assert all(name.startswith("opt/tools/") for name in files_under(scratch))
    assert files_under("opt/tools") >= {
        "bin/gputrace",
        "libexec/gputrace/gputrace-helper",
        "share/man/man1/gputrace.1",
        "share/bash-completion/completions/gputrace",
        "share/doc/gputrace/docs/security.md",
    }
    unit = Path("opt/tools/lib/systemd/system/gputrace-exporter.service").read_text()
    assert "\nExecStart=/opt/tools/bin/gputrace export" in unit


def test_install_grants_no_privilege(scratch):
    make("install", f"DESTDIR={scratch}")
    assert tool("getcap", "-r", scratch) == ""
    assert {Path(name).stat().st_mode & 0o7777 for name in files_under(scratch)} == {0o644, 0o755}


def test_uninstall_removes_what_was_installed_and_nothing_else(scratch):
    make("install", f"DESTDIR={scratch}")
    others = {"usr/local/bin/other", "usr/local/share/gputrace/own-rules.yml"}
    for name in others:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    make("uninstall", f"DESTDIR={scratch}")
    assert files_under(scratch) == others
    assert not Path("usr/local/libexec/gputrace").exists()


def test_demo_finds_its_faults_in_a_fresh_clone():
    tool("git", "config", "--global", "safe.directory", "*")  # HOME is the test's folder
    tool("git", "clone", "--quiet", ROOT, "clone")
    demo = Process("make", "-C", "clone", "demo").wait(900)
    assert demo.status == 0
    for text in ("warning[handle-leak]", "render_frame", "warning[thread-leak]", "leaky_frames.c:"):
        assert text in demo.stderr
    assert tool("git", "-C", "clone", "status", "--porcelain") == ""
