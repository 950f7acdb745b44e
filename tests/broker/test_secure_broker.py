"""Redis with TLS and a password, as it is in production."""

import subprocess
from contextlib import closing

import httpx2
import pytest

from tests.harness import Stack, free_port, told, until
from tests.harness.processes import Process
from tests.harness.services import program
from toolq.testing import RESULTS, call


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("secured"), free_port()
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([program("openssl"), *make.split(), *names], cwd=folder, check=True, capture_output=True)
    options = f"--bind 127.0.0.1 --port 0 --tls-port {port} --tls-cert-file cert --tls-key-file key"
    options += " --tls-auth-clients no --requirepass open-sesame"
    url = f"rediss://:open-sesame@127.0.0.1:{port}/1?ssl_ca_certs={folder}/cert"
    with closing(Stack(folder, redis=False, TOOLQ_BROKER_URL=url)) as stack:
        server = Process(
            [program("redis-server", "valkey-server"), *options.split()], folder / "redis.log", cwd=folder
        )
        stack.processes.append(server)
        until(lambda: server.poll() is not None or "Ready to accept" in server.log())
        if server.poll() is not None:
            pytest.skip("this Redis was built without TLS")
        yield stack.start()


def test_a_job_runs_and_flower_reads_the_queues(secured):
    assert told(secured.run(call("add", a=1, b=2), RESULTS)) == ["3"]
    port = free_port()
    secured.spawn("flower", "--port", port)
    page = until(lambda: "tool.add" in (text := httpx2.get(f"http://127.0.0.1:{port}/broker").text) and text)
    assert "open-sesame" not in page + "".join(process.log() for process in secured.processes)


@pytest.mark.parametrize(
    ("command", "right", "wrong", "named"),
    [
        ("worker", "open-sesame", "open-barley", "password"),
        ("flower", "/1?", "/99?", "DB index"),
        ("orchestrator", "ssl_ca_certs=", "ssl_cert_reqs=CERT_REQUIRED&ssl_ca_path=", "ssl_ca_certs"),
        ("worker", "/cert", "/missing", "no file"),
    ],
)
def test_a_process_that_the_broker_will_never_let_in_stops_and_says_why(
    secured, command, right, wrong, named
):
    url = secured.env["TOOLQ_BROKER_URL"].replace(right, wrong)
    port = ["--port", free_port()] if command != "worker" else []
    done = secured.command(command, *port, TOOLQ_BROKER_URL=url)
    assert done.returncode == 2 and "TOOLQ_BROKER_URL" in done.stderr and named in done.stderr
    assert not any(word in done.stderr for word in ("sesame", "barley", "Traceback"))
