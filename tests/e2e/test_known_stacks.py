"""A stack that the BPF programs recognise is exactly the one that unwinding a copy gives."""

import signal

from harness import KIB, launch
from processes import state, wait_until

ROUNDS, PATHS = 6, 256
COPY_EVERY_STACK = {"GPUTRACE_COPY_EVERY_STACK": "1"}


def run_every_path(**options):
    run = launch("paths", "every_path", **options)
    for done in range(1, ROUNDS + 1):
        wait_until(lambda done=done: run.stdout.count("round") == done, "a round")
        run.resume()
    return run.wait()


def buffers_by_stack(run):
    leaks = [finding for finding in run.findings("handle-leak") if finding["type"] == "mem"]
    return {repr(leak.stack("created")["frames"]): leak["count"] for leak in leaks}


def test_recognised_stacks_are_those_of_the_slow_path():
    slow = buffers_by_stack(run_every_path(env=COPY_EVERY_STACK))
    assert (len(slow), set(slow.values())) == (PATHS, {4 * ROUNDS})
    assert buffers_by_stack(run_every_path()) == slow


def gaps_of_an_unread_round(**popen):
    """gputrace reads a short round of calls, and is stopped during a long one with the same stacks.

    The ring has 2 KiB for each call of the long round: less than a copy, and seven times a call's events.
    """
    short, long = 256, 16384
    options = ["--events", "--ring-size", long * 2 * KIB]
    run = launch("paths", "short_round_then_long", short, long, options=options, **popen).reach("first round")
    wait_until(lambda: run.stderr.count("clCreateBuffer(") >= short, "gputrace to read the first round")
    run.signal(signal.SIGSTOP)
    wait_until(lambda: state(run.pid) == "T", "gputrace to stop")
    run.resume().reach("second round").signal(signal.SIGCONT)
    return run.resume().wait().coverage["gaps"]


def test_a_known_stack_is_not_copied_again():
    assert any("the ring was nearly full" in gap for gap in gaps_of_an_unread_round(env=COPY_EVERY_STACK))
    assert gaps_of_an_unread_round() == []
