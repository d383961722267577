"""What `make test-packaging` built, and the questions that several tests ask of it."""

import json
import re
from pathlib import Path

from harness import GPUTRACE, tool
from reports import ROOT

BUILD = GPUTRACE.parent
PACKAGING = ROOT / "packaging"
COMMANDS = {"trace": (), "export": ("export",), "report": ("report",), "doctor": ("doctor",)}


def built(pattern):
    found = list(BUILD.glob(pattern))
    assert len(found) == 1, f"{len(found)} files match {BUILD}/{pattern}: run make test-packaging"
    return found[0]


def version():
    return tool(GPUTRACE, "--version").split()[1]


def files_under(folder):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if not path.is_dir()}


def options_in_help(command):
    """The short and long names in the option lines of --help."""
    lines = re.findall(r"^ +(-\w,? )?(--[\w.-]+)?", tool(GPUTRACE, *COMMANDS[command], "--help"), re.M)
    options = {name.rstrip(", ") for line in lines for name in line if name}
    assert options > {"-h", "--help", "--version"}
    return options


def unit_capabilities():
    unit = (PACKAGING / "systemd/gputrace-exporter.service").read_text()
    return set(re.search("^AmbientCapabilities=(.*)", unit, re.M)[1].replace("CAP_", "").split())


def expect_the_examples_faults(report_path):
    """The two faults of examples/leaky_frames.c, each in its function and with a line."""
    findings = json.loads(Path(report_path).read_text())["processes"][0]["findings"]
    places = {
        (finding["kind"], frame["function"])
        for finding in findings
        if finding["severity"] == "warning"
        for frame in finding["stacks"][0]["frames"]
        if frame.get("file", "").endswith("leaky_frames.c") and frame.get("line")
    }
    assert places >= {("handle-leak", "render_frame"), ("thread-leak", "start_banner")}
