"""A real Kubernetes API server on loopback. It has no nodes, so it checks objects and runs none."""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager

import httpx2

from tests.harness import free_port, until


@contextmanager
def cluster(folder):
    """Gives a client of its API. `folder` gets a `kubeconfig` for it."""
    token, key, certificate = secrets.token_hex(16), folder / "key.pem", folder / "certificate.pem"
    etcd, peers, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    making = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*making, *subject], check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{token},tester,1,system:masters\n")
    servers = {
        "etcd": {
            "data-dir": folder / "etcd",
            **dict.fromkeys(("listen-client-urls", "advertise-client-urls"), etcd),
            **dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peers),
            "initial-cluster": f"default={peers}",
        },
        "kube-apiserver": {
            "etcd-servers": etcd,
            **dict.fromkeys(("bind-address", "advertise-address"), "127.0.0.1"),
            "endpoint-reconciler-type": "none",  # or it would refuse a loopback address
            "secure-port": port,
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "token-auth-file": folder / "tokens.csv",
            "service-account-issuer": "https://127.0.0.1",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.0.0.0/24",
            "disable-admission-plugins": "ServiceAccount",  # no controller makes the default one
        },
    }
    url = f"https://127.0.0.1:{port}"
    config = {
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": str(certificate)}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(config))
    with ExitStack() as running:
        for name, options in servers.items():
            log = running.enter_context((folder / f"{name}.log").open("w"))
            flags = [f"--{option}={value}" for option, value in options.items()]
            process = running.enter_context(subprocess.Popen([name, *flags], stdout=log, stderr=log))
            running.callback(process.kill)
        trusted, headers = (
            ssl.create_default_context(cafile=certificate),
            {"authorization": f"Bearer {token}"},
        )
        api = running.enter_context(
            httpx2.Client(base_url=url, verify=trusted, headers=headers, timeout=60, trust_env=False)
        )
        until(lambda: _is_ready(api), 120)
        yield api


def _is_ready(api):
    try:
        return api.get("/readyz").is_success
    except httpx2.TransportError:
        return False
