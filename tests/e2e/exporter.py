"""Runs gputrace export on loopback, and reads what it serves."""

import http.client
import json
import re

from harness import GPUTRACE, start
from processes import IN_GUEST, TIME_SCALE, Process, wait_until

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\d+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def get(port, path, host="127.0.0.1", method="GET", **request):
    """The status and the body. No proxy gets between."""
    connection = http.client.HTTPConnection(host, port, timeout=20 * TIME_SCALE)
    try:
        connection.request(method, path, **request)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


class Page:
    """One scrape."""

    def __init__(self, text):
        self.text = text
        lines = [line for line in text.rstrip("\n").split("\n") if not line.startswith("#")]
        series = [line.rpartition(" ")[0] for line in lines]
        assert len(set(series)) == len(series), "a series is repeated"
        self.samples = []
        for name, labels, value in (SAMPLE.fullmatch(line).groups("") for line in lines):
            unescaped = {key: re.sub(r"\\(.)", r"\1", text) for key, text in LABEL.findall(labels)}
            self.samples.append((name.removeprefix("gputrace_"), unescaped, int(value)))

    def find(self, name, **wanted):
        """The labels and the value of each series that has these labels."""
        return [
            (labels, value)
            for found, labels, value in self.samples
            if found == name and all(labels.get(key) == str(text) for key, text in wanted.items())
        ]

    def value(self, name, **wanted):
        """Of the one series that has these labels, or None."""
        found = self.find(name, **wanted)
        assert len(found) <= 1
        return found[0][1] if found else None

    def pids(self):
        return {int(labels["pid"]) for _, labels, _ in self.samples if "pid" in labels}

    def counted(self):
        """The errors and warnings in gputrace_findings_total."""
        totals = self.find("findings_total")
        return {labels["kind"]: count for labels, count in totals if count and labels["severity"] != "note"}


class Exporter(Process):
    """Is serving when the constructor returns. Without targets it watches the machine: for the guest only."""

    def __init__(self, *targets, options=(), listen="127.0.0.1:0", under=(), **popen):
        pids = ("-p", ",".join(str(target.pid) for target in targets)) if targets else ()
        super().__init__(*under, GPUTRACE, "export", "--listen", listen, *pids, *options, **popen)
        wait_until(lambda: self.status is not None or "/metrics" in self.stderr, "the exporter to start")
        assert self.status is None, self.stderr
        self.port = int(re.search(r":(\d+)/metrics", self.stderr)[1])

    def body(self, path):
        """In the emulated guest the tracer can be busy for longer than the server waits, which is a 503."""

        def answer():
            reply = get(self.port, path)
            return (reply[0] != 503 or not IN_GUEST) and reply

        status, body = wait_until(answer, path)
        assert status == 200, body
        return body

    def scrape(self):
        return Page(self.body("/metrics"))

    def scrape_until(self, expected, name, **labels):
        """The first page on which the series has this value."""

        def matching():
            page = self.scrape()
            return page.value(name, **labels) == expected and page

        return wait_until(matching, f"{name}{labels} to be {expected}")

    def processes(self):
        """Those of /report, by PID."""
        return {process["pid"]: process for process in json.loads(self.body("/report"))["processes"]}

    def log(self, kind=None):
        lines = [json.loads(line) for line in self.stdout.split("\n")[:-1]]
        return [line for line in lines if kind in (None, line["kind"])]


def ready(scenario, *arguments, **popen):
    return start("exported", scenario, *arguments, **popen).reach("ready")


def export(scenario, *arguments, options=(), **popen):
    """A scenario of exported.c that has been let go, and the exporter that watches it."""
    target = ready(scenario, *arguments, **popen)
    exporter = Exporter(target, options=options)
    return target.resume(), exporter
