"""The exporter's address and options, and clients that misbehave."""

import signal
import socket
from contextlib import ExitStack, suppress

import pytest

from exporter import Exporter, get, ready
from harness import GPUTRACE, expect_refusal
from processes import TIME_SCALE, run, wait_until


@pytest.fixture
def target():
    return ready("crashes")


@pytest.fixture
def exporter(target):
    return Exporter(target)


def connect(exporter):
    return socket.create_connection(("127.0.0.1", exporter.port), timeout=20 * TIME_SCALE)


def reply_to(exporter, request):
    with connect(exporter) as client, suppress(ConnectionError):
        client.sendall(request)
        return client.recv(4096)
    return b""


def test_each_path_and_method_gets_its_status(exporter):
    assert get(exporter.port, "/healthz") == (200, "ok\n")
    assert get(exporter.port, "/metrics?x=1", method="HEAD") == (200, "")
    assert "/metrics" in exporter.body("/")
    assert get(exporter.port, "/../etc/passwd")[0] == 404
    assert get(exporter.port, "/metrics", method="POST")[0] == 405
    assert get(exporter.port, "/metrics", headers={"Content-Length": str(1 << 40)})[0] == 413


def test_oversized_and_malformed_requests_are_refused(exporter):
    for request in (
        b"GET /metrics?" + b"x" * 100_000 + b" HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n" + b"X: y\r\n" * 20_000 + b"\r\n",
        b"GET /metrics HTTP/9.9\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\nno colon\r\n\r\n",
        bytes(range(256)) + b"\r\n\r\n",
    ):
        assert reply_to(exporter, request)[:10] in (b"", b"HTTP/1.1 4", b"HTTP/1.1 5")
    assert reply_to(exporter, b"GET /metrics HTTP/1.0\r\n\r\n").startswith(b"HTTP/1.1 200")


def test_a_client_that_drips_its_request_is_hung_up_on(exporter):
    with connect(exporter) as client:
        client.sendall(b"GET /metrics HTTP/1.1\r\nX: ")

        def drip_fails():
            with suppress(ConnectionError):
                return not client.send(b"y")
            return True

        wait_until(drip_fails, "the hang-up", 20)


def test_a_crowd_of_idle_clients_stops_neither_tracing_nor_a_scrape_nor_the_exit(target, exporter):
    with ExitStack() as stack:
        crowd = [stack.enter_context(connect(exporter)) for _ in range(300)]
        for client in crowd[-30:]:
            client.sendall(b"GET /report HTTP/1.1\r\nHost: loc")
        target.resume()
        exporter.scrape_until(1, "findings_total", kind="crash", severity="error")
        assert crowd[0].recv(1) == b""
        assert exporter.signal(signal.SIGTERM).wait().status == 0


def test_reports_are_refused_to_a_foreign_host_name(exporter):
    def status(path, host):
        return get(exporter.port, path, headers={"Host": host})[0]

    for host in ("rebound.example", "localhost.example:80", "127.0.0.1.example", "[::1].example", ""):
        assert (status("/report", host), status("/metrics", host)) == (403, 200)
    for host in ("localhost", "LOCALHOST:9839", "127.0.0.1:1", "[::1]:9839"):
        assert status("/report", host) == 200


def test_a_busy_port_is_a_clear_error_and_is_free_again_after_the_exit(target, exporter):
    address = f"127.0.0.1:{exporter.port}"
    exporter.scrape()
    second = run(GPUTRACE, "export", "--web.listen-address", address, "-p", target.pid)
    expect_refusal(second, address, "already in use", "--listen")
    exporter.signal(signal.SIGTERM).wait()
    assert Exporter(target, listen=address).scrape().pids() == {target.pid}


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        (("--listen", "9839"), "ADDR:PORT"),
        (("--listen", "127.0.0.1:65536"), "ADDR:PORT"),
        (("--listen", "::1:9839"), "[::1]:9839"),
        (("--cgroup", "system.slice"), "/system.slice"),
        (("--cgroup", "/system.slice"), "not both"),
        (("--report-dir-size", "1M"), "--report-dir DIR"),
        (("--report-dir", "missing/reports"), "No such file"),
        (("--max-series", "-1"), "a number"),
        (("--", "true"), "runs no command"),
        (("-p", "1000000000"), "no process"),
    ],
)
def test_bad_options_are_refused_with_the_remedy(target, options, remedy):
    expect_refusal(run(GPUTRACE, "export", "--listen", "127.0.0.1:0", "-p", target.pid, *options), remedy)


@pytest.mark.guest
@pytest.mark.parametrize("address", [":0", "0.0.0.0:0"])
def test_beyond_loopback_reports_are_off_until_asked_for(target, address):
    closed = Exporter(target, listen=address)
    status, body = get(closed.port, "/report")
    assert (status, "--serve-reports" in body) == (403, True)
    assert closed.scrape().pids() == {target.pid}
    opened = Exporter(target, listen=address, options=["--serve-reports"])
    assert get(opened.port, "/report", headers={"Host": "node7"})[0] == 200
