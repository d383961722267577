"""The emulated guest itself, on which the tests under other kernels rest."""

from pathlib import Path

import pytest

from harness import tool
from processes import Process

# Each is passed by every system call, or every page fault, of the busy shell.
TRACEPOINTS = ("raw_syscalls/sys_enter", "raw_syscalls/sys_exit", "exceptions/page_fault_user")


@pytest.mark.short
@pytest.mark.guest
def test_kernel_survives_tracepoints_that_come_and_go():
    """If the emulator mishandles patched code, the guest stops here, and not by chance later."""
    Path("tracing").mkdir()
    tool("mount", "-t", "tracefs", "tracefs", "tracing")
    try:
        busy = Process("sh", "-c", "while :; do /bin/true; done")
        switches = [Path("tracing/events", name, "enable") for name in TRACEPOINTS]
        for wanted in "10" * 100:
            for switch in switches:
                switch.write_text(wanted)
                assert switch.read_text().strip() == wanted
        assert busy.status is None
    finally:
        tool("umount", "tracing")
