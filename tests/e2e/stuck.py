"""Watches programs that never end by themselves."""

import signal
import time

import pytest

from harness import launch
from processes import TIME_SCALE, wait_until

HANG_AFTER = 0.5 * TIME_SCALE
IMPATIENT = ("--hang-after", HANG_AFTER)
ENDED = -signal.SIGTERM

# Most machines lack libc's debug file, and libc then names only its exports.
WITHOUT_DEBUG_FILES = (
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs none /usr/lib/debug && exec "$@"',
    "sh",
)
either_libc = pytest.mark.parametrize("under", [(), WITHOUT_DEBUG_FILES], ids=["debug-libc", "bare-libc"])


def watch(*command, **options):
    return launch(*command, options=IMPATIENT, **options)


def await_text(tracer, words):
    """Waits for gputrace to print this while the program still runs."""
    wait_until(lambda: words in tracer.text or tracer.status is not None, repr(words), 15)
    assert tracer.status is None
    return tracer


def outlast_hang_after():
    """Time must pass for silence to mean anything."""
    time.sleep(3 * HANG_AFTER)


def stop(tracer):
    return tracer.signal(signal.SIGTERM).wait()


def find(kind, *command, **options):
    """The one finding of a program that gets stuck."""
    return stop(await_text(watch(*command, **options), f"[{kind}]")).expect_one(kind, status=ENDED)


def expect_no_wait_findings(tracer, status=ENDED):
    """Not even a note, which a false alarm would have become."""
    tracer.expect_clean(status=status)
    assert tracer.findings("hang") + tracer.findings("deadlock") == []


def expect_quiet(*command, **options):
    tracer = watch(*command, **options).reach("ready")
    outlast_hang_after()
    expect_no_wait_findings(stop(tracer))


def roles(finding):
    return [stack["role"] for stack in finding["stacks"]]
