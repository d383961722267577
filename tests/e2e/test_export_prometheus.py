"""The alert rules and the dashboard, against the real Prometheus."""

import json
import re
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import pytest

from exporter import Exporter, get, ready
from harness import tool
from processes import Process, wait_until
from reports import ROOT

pytestmark = pytest.mark.heavy
RULES = ROOT / "packaging/prometheus/alerts.yml"
DASHBOARD = json.loads((ROOT / "packaging/grafana/dashboard.json").read_text())
GRAFANA_VARIABLES = {"$instance": ".*", "$__range": "5m", "$__rate_interval": "1m"}


class Prometheus(Process):
    """Scrapes one exporter. Its rules are the packaged ones, with each `for` cut to a second."""

    def __init__(self, exporter):
        Path("rules.yml").write_text(re.sub(r"for: \d+m", "for: 1s", RULES.read_text()))
        scraped = {"job_name": "gputrace", "static_configs": [{"targets": [f"127.0.0.1:{exporter.port}"]}]}
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [scraped],
        }
        Path("prometheus.yml").write_text(json.dumps(settings))
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self.port = free.getsockname()[1]
        super().__init__(
            "prometheus",
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{self.port}",
        )
        wait_until(self.is_ready, "Prometheus to start", 60)

    def is_ready(self):
        assert self.status is None, self.stderr
        with suppress(ConnectionError):
            return get(self.port, "/-/ready")[0] == 200

    def api(self, path, **parameters):
        status, body = get(self.port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]

    def firing(self):
        alerts = [alert["labels"] for alert in self.api("alerts")["alerts"] if alert["state"] == "firing"]
        return {(labels["alertname"], labels.get("pid"), labels.get("slurm_job_id")) for labels in alerts}


def test_the_alert_rules_pass_their_own_tests_and_each_has_one():
    tests = RULES.with_name("alerts_test.yml")
    tool("promtool", "check", "rules", RULES)
    tool("promtool", "test", "rules", tests)
    assert set(re.findall(r"alert: (\w+)", RULES.read_text())) == set(
        re.findall(r"alertname: (\w+)", tests.read_text())
    )


def test_rules_and_dashboard_name_only_metrics_that_exist():
    families = set(re.findall(r"# TYPE (\w+)", Exporter(ready("crashes")).scrape().text))
    assert set(re.findall(r"gputrace_\w+", RULES.read_text() + json.dumps(DASHBOARD))) <= families


def test_a_leak_a_deadlock_and_a_single_crash_fire_their_alerts_and_fill_every_panel():
    leaking = ready("leaks_by_retaining", env={"SLURM_JOB_ID": 81})
    crashing, stuck, correct = ready("crashes"), ready("deadlocks"), ready("holds_buffers")
    prometheus = Prometheus(Exporter(leaking, crashing, stuck, correct, options=("--hang-after", 1)))
    correct.resume().reach("holding")
    wait_until(lambda: prometheus.query(f'gputrace_handles_live{{pid="{correct.pid}"}}'), "a scrape", 60)
    assert prometheus.firing() == set()

    for target in (leaking, crashing, stuck):
        target.resume()
    expected = {
        ("GputraceLeak", str(leaking.pid), "81"),
        ("GputraceCrash", None, None),
        ("GputraceStuck", str(stuck.pid), None),
    }
    wait_until(lambda: prometheus.firing() >= expected, "the alerts", 60)
    assert prometheus.firing() == expected
    rules = [rule for group in prometheus.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}

    for panel in DASHBOARD["panels"]:
        (query,) = panel["targets"]
        expression = re.sub(r"\$\w+", lambda name: GRAFANA_VARIABLES[name[0]], query["expr"])
        results = prometheus.query(expression)
        assert results, panel["title"]
        in_legend = set(re.findall(r"{{(\w+)}}", query.get("legendFormat", "")))
        assert all(in_legend <= set(result["metric"]) for result in results), panel["title"]
