"""The mpirun commands of docs/jobs.md, as they are written there."""

import json
import re
from pathlib import Path

from harness import GPUTRACE, MPIRUN, copy
from processes import run
from reports import ROOT


def follow(heading, app):
    """Runs the first example under the heading, with a script as ./app."""
    section = (ROOT / "docs/jobs.md").read_text().split(f"## {heading}\n")[1]
    example = re.search(r"```sh\n(.*?)```", section, re.S)[1].replace("sudo ", "")
    copy("leaky_frames")
    Path("app").write_text(f"#!/bin/sh\n{app}\n")
    Path("app").chmod(0o755)
    script = example.replace("mpirun", " ".join(MPIRUN))
    return run("sh", "-ec", script, env={"PATH": f"{GPUTRACE.parent}:/usr/bin:/bin"})


def test_one_gputrace_around_mpirun_sees_every_rank():
    done = follow("On one node", "exec ./leaky_frames")
    processes = json.loads(Path("job.json").read_text())["processes"]
    leaky = [p for p in processes if any(finding["kind"] == "handle-leak" for finding in p["findings"])]
    assert done.status == 0
    assert sorted(process["labels"]["rank"] for process in leaky) == ["0", "1", "2", "3"]


def test_merged_report_names_a_fault_once_with_its_ranks():
    done = follow("On many nodes", "[ $OMPI_COMM_WORLD_RANK = 0 ] || exec ./leaky_frames")
    assert done.status == 0
    assert len(list(Path().glob("rank*.gputrace"))) == 4
    assert done.stderr.count("warning[handle-leak]") == 1
    assert "ranks 1-3" in done.stderr
