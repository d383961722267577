"""The capabilities that the unit and the DaemonSet ask for are enough, and each is needed."""

import json
import os
import pwd
from pathlib import Path

import pytest
import yaml

from artifacts import PACKAGING, unit_capabilities
from harness import GPUTRACE, OPENCL_LOADER, copy, start
from processes import Process, is_probed, wait_until
from reports import Stack

pytestmark = pytest.mark.uprobe_multi

NOBODY = pwd.getpwnam("nobody")
SERVICE_ID = pwd.getpwnam("daemon").pw_uid
EVERYTHING = {"starts", "other user", "rank", "deleted runtime", "real-time"}
LOST_WITHOUT = {
    "BPF": "starts",
    "PERFMON": "starts",
    "SYS_PTRACE": "other user",
    "DAC_READ_SEARCH": "rank",
    "CHECKPOINT_RESTORE": "deleted runtime",
    "SYS_NICE": "real-time",
}


def start_private_target():
    """Another user's process, in a private folder, whose runtime has since been deleted."""
    loader, server = copy(OPENCL_LOADER, "private/libOpenCL.so.1"), copy("opencl_server", "private/server")
    os.chown("private", NOBODY.pw_uid, NOBODY.pw_gid)
    os.chmod("private", 0o700)
    env = {"LD_LIBRARY_PATH": loader.parent, "HOME": loader.parent, "PMIX_RANK": 7}
    target = start(server, "leaky", env=env, user=NOBODY.pw_uid, group=NOBODY.pw_gid).reach("ready")
    loader.unlink()
    return target


def what_works(capabilities):
    Path().chmod(0o755)
    target = start_private_target()
    names = ",".join(f"+{name.lower()}" for name in capabilities)
    as_service = (f"--reuid={SERVICE_ID}", f"--regid={SERVICE_ID}", "--clear-groups", "--no-new-privs")
    tracer = Process(
        *("setpriv", *as_service, f"--inh-caps={names}", f"--ambient-caps={names}"),
        *(copy(GPUTRACE), "--json", "-", "--duration", 2, "-p", target.pid),
    )
    wait_until(lambda: tracer.status is not None or is_probed(target.pid, "libc.so"), "probes or a refusal")
    if tracer.status == 125:
        return {"starts"} if str(target.pid) in tracer.stderr else set()
    policy = os.sched_getscheduler(tracer.descendant("gputrace-helper")) & ~os.SCHED_RESET_ON_FORK
    process = json.loads(tracer.wait().stdout)["processes"][0]
    stacks = [Stack(stack) for finding in process["findings"] for stack in finding["stacks"]]
    outcomes = {
        "rank": process["labels"].get("rank") == "7",
        "deleted runtime": any(stack.passes("each-request") for stack in stacks),
        "real-time": policy == os.SCHED_FIFO,
    }
    return {"starts", "other user"} | {name for name, works in outcomes.items() if works}


def test_unit_and_daemonset_ask_for_these_capabilities():
    _, daemonset = yaml.safe_load_all((PACKAGING / "kubernetes/daemonset.yaml").read_text())
    asked = daemonset["spec"]["template"]["spec"]["containers"][0]["securityContext"]["capabilities"]
    assert asked["drop"] == ["ALL"]
    assert set(asked["add"]) == unit_capabilities() - {"SYS_ADMIN"} == set(LOST_WITHOUT)


def test_the_capabilities_are_enough():
    assert what_works(LOST_WITHOUT) == EVERYTHING


@pytest.mark.parametrize("dropped", LOST_WITHOUT)
def test_each_capability_is_needed(dropped):
    assert LOST_WITHOUT[dropped] not in what_works(set(LOST_WITHOUT) - {dropped})
