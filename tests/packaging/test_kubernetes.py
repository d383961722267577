"""The DaemonSet, as a real API server judges it. There is no node, so no pod runs."""

import json
import os
import secrets
import socket
from pathlib import Path

import pytest

from artifacts import PACKAGING
from harness import tool
from processes import Process, run, wait_until

pytestmark = pytest.mark.conda

MANIFEST = PACKAGING / "kubernetes/daemonset.yaml"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def kubectl():
    """The start of a kubectl command for an API server of our own, on loopback."""
    tools = Path(os.environ["GPUTRACE_CONDA"]) / "kubernetes/bin"
    store, port, token = f"http://127.0.0.1:{free_port()}", free_port(), secrets.token_hex()
    Process(
        *(tools / "etcd", f"--listen-client-urls={store}", f"--advertise-client-urls={store}"),
        f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
    )
    tool("openssl", "genrsa", "-out", "key.pem", 2048)
    Path("tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    server = Process(
        *(tools / "kube-apiserver", f"--etcd-servers={store}", "--cert-dir=certificates"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"),
        *("--endpoint-reconciler-type=none", "--token-auth-file=tokens.csv", "--anonymous-auth=false"),
        *("--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem"),
        "--service-account-issuer=test",
    )
    command = (tools / "kubectl", f"--server=https://127.0.0.1:{port}", f"--token={token}")
    command += ("--certificate-authority=certificates/apiserver.crt",)
    wait_until(
        lambda: server.status is not None or run(*command, "get", "--raw=/readyz").status == 0, "it", 180
    )
    assert server.status is None
    return command


def test_api_server_accepts_the_daemonset_and_admits_its_pod(kubectl):
    apply = (*kubectl, "apply", "--validate=strict", "--warnings-as-errors", "-f")
    tool(*apply, MANIFEST)

    daemonset = json.loads(
        tool(*kubectl, "get", "-n", "gputrace", "daemonset/gputrace-exporter", "-o", "json")
    )
    pod = {"apiVersion": "v1", "kind": "Pod", **daemonset["spec"]["template"]}
    pod["metadata"] |= {"name": "exporter", "namespace": "gputrace"}
    Path("pod.json").write_text(json.dumps(pod))
    tool(*kubectl, "create", "-n", "gputrace", "serviceaccount", "default")
    tool(*apply, "pod.json")

    Path("mistyped.yaml").write_text(MANIFEST.read_text().replace("hostPID", "hostPid"))
    assert "hostPid" in run(*apply, "mistyped.yaml").stderr
