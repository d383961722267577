"""A JSON report, and the questions that tests ask of it."""

import re
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@cache
def marked_line(marker):
    """The file name and line number of the comment `// @marker` in tests/programs."""
    places = [
        (path.name, number)
        for path in (ROOT / "tests/programs").rglob("*.[ch]*")
        if not path.name.startswith(".")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if re.search(f"// @{re.escape(marker)}$", line)
    ]
    assert len(places) == 1, f"@{marker} must mark one line"
    return places[0]


class Stack(dict):
    @property
    def functions(self):
        return [frame.get("function") or "" for frame in self["frames"]]

    @property
    def lines(self):
        return [
            (Path(frame["file"]).name, frame.get("line")) for frame in self["frames"] if frame.get("file")
        ]

    def passes(self, *markers):
        """Whether the stack holds these marked lines, innermost first."""
        rest = iter(self.lines)
        return all(marked_line(marker) in rest for marker in markers)


class Finding(dict):
    def stack(self, role):
        stacks = [Stack(stack) for stack in self["stacks"] if stack["role"] == role]
        assert stacks, f"the {self['kind']} has no {role} stack"
        return stacks[0]

    def pick(self, *fields):
        return tuple(self.get(field) for field in fields)


class Findings(list):
    def total(self, field):
        return sum(finding[field] for finding in self)

    def at(self, marker):
        """The one finding that has the marked line in a stack."""
        found = [f for f in self if any(Stack(stack).passes(marker) for stack in f["stacks"])]
        assert len(found) == 1, f"{len(found)} findings at @{marker}"
        return found[0]


class Report:
    """Needs `report`, the parsed JSON."""

    @property
    def processes(self):
        return self.report["processes"]

    @property
    def process(self):
        return self.processes[0]

    @property
    def coverage(self):
        return self.process["coverage"]

    def named(self, program):
        return [p for p in self.processes if p["command"] and Path(p["command"][0]).name == program]

    def findings(self, kind=None):
        """Of every process and every severity."""
        every = (Finding(finding) for process in self.processes for finding in process["findings"])
        return Findings(finding for finding in every if kind in (None, finding["kind"]))

    def expect(self, kind=None, *, allow=(), status=0, lossy=False):
        """The errors and warnings of this kind. Fails on none, on any other kind, and on a lost event."""
        assert self.status == status
        assert self.processes
        serious = [finding for finding in self.findings() if finding["severity"] != "note"]
        assert [f"{f['kind']}: {f['message']}" for f in serious if f["kind"] not in (kind, *allow)] == []
        assert lossy or not any(process["coverage"]["lost_events"] for process in self.processes)
        wanted = Findings(finding for finding in serious if finding["kind"] == kind)
        assert wanted or kind is None, f"no {kind} was reported as an error or a warning"
        return wanted

    def expect_one(self, kind, **options):
        found = self.expect(kind, **options)
        assert len(found) == 1
        return found[0]

    def expect_clean(self, **options):
        self.expect(None, **options)

    def expect_all_released(self):
        self.expect_clean()
        assert [h for h in self.process["handles"] if h["owner"] == "program" and h["live"]] == []

    def handles(self, api, type, owner="program"):
        rows = [h for h in self.process["handles"] if (h["api"], h["type"], h["owner"]) == (api, type, owner)]
        assert len(rows) == 1, f"{len(rows)} rows for the {owner}'s {api} {type}"
        return rows[0]

    def threads(self, *fields):
        return tuple(self.process["threads"][field] for field in fields)
