"""Real reports against docs/report.schema.json."""

import json
import re
import signal
from pathlib import Path

import jsonschema
import pytest

from harness import GPUTRACE, Tracer, attach, program, start, trace
from processes import run, wait_until
from reports import ROOT

SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())


def validate(report):
    jsonschema.validate(report, SCHEMA)


@pytest.mark.parametrize(
    "command",
    [
        ("threads", "never_joined"),
        ("opencl_faults", "double_release_thrice"),
        ("opencl_faults", "failed_creations"),
        ("protect", "unaligned"),
        ("stacks", "then_crash"),
    ],
    ids=lambda command: command[1],
)
def test_report_fits_the_schema(command):
    traced = trace(*command, env={"PMI_RANK": 2})
    assert traced.findings()
    validate(traced.report)


def test_report_with_children_exact_heap_and_suppressions_fits_the_schema():
    Path("known.supp").write_text("suppress thread-leak\nsuppress hang\n")
    script = f"{program('threads')} never_joined; true"
    traced = trace("sh", "-c", script, options=["--heap", "--suppressions", "known.supp"])
    assert traced.processes[1]["suppressed"]
    validate(traced.report)


def test_reports_of_an_attach_fit_the_schema():
    target = start("opencl_server", "leaky").reach("ready")
    traced = attach(target)
    wait_until(lambda: "keeps growing" in traced.text, "the warning")
    validate(traced.signal(signal.SIGINT).wait().report)
    snapshot = Tracer("--snapshot", "-p", target.pid).wait()
    assert snapshot.process["snapshot"]
    validate(snapshot.report)


def test_merged_report_fits_the_schema():
    ranks = [trace("stacks", "then_crash", env={"PMI_RANK": rank}).json_path for rank in range(2)]
    run(GPUTRACE, "report", "--json", "job.json", *ranks)
    report = json.loads(Path("job.json").read_text())
    assert report["job"]["failed"]["ranks"] == ["0", "1"]
    validate(report)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda process: process.pop("coverage"),
        lambda process: process.update(end={}),
        lambda process: process["findings"][0].update(severity="fatal"),
        lambda process: process["findings"][0]["stacks"][0]["frames"][0].update(offset="0x10"),
    ],
    ids=["coverage", "end", "severity", "offset"],
)
def test_schema_refuses_a_spoilt_report(spoil):
    report = trace("threads", "never_joined").report
    spoil(report["processes"][0])
    with pytest.raises(jsonschema.ValidationError):
        validate(report)


def test_schema_and_manual_know_every_kind():
    Path("wrong.supp").write_text("suppress nothing")
    listed = re.search("one of (.*), or", run(GPUTRACE, "--suppressions", "wrong.supp", "true").stderr)
    kinds = listed[1].split(", ")
    assert SCHEMA["$defs"]["finding"]["properties"]["kind"]["enum"] == kinds
    assert [kind for kind in kinds if f"`{kind}`" not in (ROOT / "docs/report.md").read_text()] == []
