"""Runs gputrace report."""

import tempfile
from pathlib import Path

from harness import GPUTRACE, Tracer
from processes import Process
from reports import ROOT

KEPT = ROOT / "tests/recordings"


class Replay(Tracer):
    def __init__(self, *arguments, under=(), **popen):
        self.json_path = Path(tempfile.mkdtemp(dir=".")).absolute() / "report.json"
        Process.__init__(self, *under, GPUTRACE, "report", "--json", self.json_path, *arguments, **popen)


def replay(*arguments, **options):
    """Runs it to its end. The result answers the same questions as a traced run."""
    return Replay(*arguments, **options).wait()
