"""A stack that the BPF programs recognise is exactly the one that unwinding a copy gives."""

import signal

from harness import launch
from processes import state, wait_until

ROUNDS, PATHS = 6, 256


def run_paths(*, stall_last_round=False, **options):
    run = launch("paths", "long_last_round" if stall_last_round else "every_path", **options)
    for done in range(1, ROUNDS + 1):
        wait_until(lambda done=done: run.stdout.count("round") == done, "a round")
        if stall_last_round and done == ROUNDS - 1:
            run.signal(signal.SIGSTOP)
            wait_until(lambda: state(run.pid) == "T", "gputrace to stop")
        if done == ROUNDS:
            run.signal(signal.SIGCONT)
        run.resume()
    return run.wait()


def buffers_by_stack(run):
    leaks = [finding for finding in run.findings("handle-leak") if finding["type"] == "mem"]
    return {repr(leak.stack("created")["frames"]): leak["count"] for leak in leaks}


def test_recognised_stacks_are_those_of_the_slow_path():
    slow = buffers_by_stack(run_paths(env={"GPUTRACE_COPY_EVERY_STACK": "1"}))
    assert (len(slow), set(slow.values())) == (PATHS, {4 * ROUNDS})
    assert buffers_by_stack(run_paths()) == slow


def test_a_known_stack_is_not_copied_again():
    """With the reader stopped, a round's events fit into this ring only without their copies.

    The round is long and the ring large, so that neither the rounds before nor a heap burst can fill it.
    """
    small = {"stall_last_round": True, "options": ["--ring-size", "32M"]}
    assert run_paths(**small, env={"GPUTRACE_COPY_EVERY_STACK": "1"}).coverage["gaps"]
    assert run_paths(**small).coverage["gaps"] == []
