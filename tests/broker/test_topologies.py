"""Redis as more than one plain server."""

import re
from contextlib import ExitStack, closing

import httpx2
import pytest
import redis

from tests.harness import Stack, free_port, told, until
from tests.harness.processes import Process
from tests.harness.services import program
from toolq.broker.publishers import BrokerUnavailable, open_broker, refuse_wrong_broker
from toolq.core.errors import SetupError
from toolq.testing import RESULTS, call

PASSWORD = "open;sesame"


@pytest.fixture
def start(tmp_path):
    """Starts a server with these lines of configuration."""

    def start(*lines, arguments=()):
        port = free_port()
        file = tmp_path / f"{port}.conf"
        common = ["bind 127.0.0.1", f"port {port}", f"requirepass {PASSWORD}"]
        file.write_text("\n".join([*common, *lines]))
        command = [program("redis-server", "valkey-server"), str(file), *arguments]
        server = Process(command, tmp_path / f"{port}.log", cwd=tmp_path)
        cleanup.callback(server.destroy)
        server.port, server.url = port, f"redis://:{PASSWORD}@127.0.0.1:{port}"
        server.client = cleanup.enter_context(redis.Redis.from_url(server.url, protocol=2))
        until(lambda: re.search("Ready to accept|Sentinel ID", server.log()))
        return server

    with ExitStack() as cleanup:
        yield start


def test_every_process_follows_a_failover_by_sentinel(start, tmp_path):
    primary = start("repl-diskless-sync-delay 0")
    replica = start(f"replicaof 127.0.0.1 {primary.port}", f"masterauth {PASSWORD}")
    until(lambda: replica.client.info("replication")["master_link_status"] == "up")
    sentinel = start(
        f"sentinel monitor main 127.0.0.1 {primary.port} 1",
        f"sentinel auth-pass main {PASSWORD}",
        "sentinel down-after-milliseconds main 500",
        arguments=["--sentinel"],
    )
    sentinels = f"127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}"  # the first is down
    url = f"redis+sentinel://:{PASSWORD}@{sentinels}/main/2"
    with pytest.raises(BrokerUnavailable, match="sentinel_password"):
        open_broker(url).check()

    with closing(
        Stack(tmp_path, redis=False, TOOLQ_BROKER_URL=f"{url}?sentinel_password={PASSWORD}")
    ) as stack:
        port = free_port()
        stack.spawn("flower", "--port", port)
        stack.start()
        assert told(stack.run(call("add", a=1, b=2), RESULTS)) == ["3"]
        until(lambda: sentinel.client.sentinel_slaves("main"))

        primary.destroy()
        assert told(stack.run(call("add", a=2, b=2), RESULTS)) == ["4"]
        until(lambda: replica.client.pubsub_numsub("toolq.notices.2")[0][1] == 1)
        assert re.search("ok +broker", stack.command("doctor").stdout)
        flower = f"http://127.0.0.1:{port}"

        def sees_workers():  # which also makes it ask them for their queues again
            return httpx2.get(f"{flower}/workers?json=1&refresh=1").json()["data"]

        until(sees_workers)
        until(lambda: sees_workers() and "tool.add" in httpx2.get(f"{flower}/broker").text)
        worker_page = f"{flower}/worker/{sees_workers()[0]['hostname']}"
        until(lambda: "Broker options" in httpx2.get(worker_page).text)
        sentinel.destroy()
        for page in (worker_page, f"{flower}/broker"):
            assert "sesame" not in httpx2.get(page, timeout=60).text
        stack.assert_running(*stack.processes)
        assert "sesame" not in "".join(process.log() for process in stack.processes)


@pytest.mark.parametrize("database", [0, 1])
def test_a_cluster_stops_a_process_by_name(start, database):
    # By default its second port is 10,000 higher, where an outgoing connection may have taken it.
    server = start("cluster-enabled yes", f"cluster-port {free_port()}")
    with pytest.raises(SetupError, match="Redis Cluster is not supported"):
        refuse_wrong_broker(f"{server.url}/{database}")


def test_a_thorough_check_finds_a_user_with_no_channels_and_a_replica(start):
    server = start()
    broker = open_broker(f"redis://ann:secret@127.0.0.1:{server.port}")
    for channels in (["resetchannels"], ["&toolq.notices.0"]):
        server.client.execute_command("ACL", "SETUSER", "ann", "on", ">secret", "~*", "+@all", *channels)
        broker.check()
        with pytest.raises(BrokerUnavailable, match="allchannels"):
            broker.check(thoroughly=True)
    server.client.execute_command("ACL", "SETUSER", "ann", "allchannels")
    broker.check(thoroughly=True)
    server.client.execute_command("REPLICAOF", "127.0.0.1", free_port())
    with pytest.raises(BrokerUnavailable, match="read only"):
        broker.check(thoroughly=True)
