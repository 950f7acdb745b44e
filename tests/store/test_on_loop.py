"""A transaction that runs on an event loop never holds that loop up while it waits."""

import asyncio
import socket
import struct
import threading
from contextlib import closing
from functools import partial

import pytest
import uvloop

from tests.store.rig import Queues
from toolq.core.errors import DatabaseUnavailable
from toolq.database.sql import CLOCK
from toolq.greenlets import Greenlets, off_loop, wait_for_socket
from toolq.orchestrator.runtime import Runtime
from toolq.settings import Settings
from toolq.store.engine.locks import lock_job
from toolq.store.engine.store import Store
from toolq.store.fleet import registry


def run(main):
    return uvloop.run(asyncio.wait_for(main, 30))


async def hold(store, job_id):
    """Starts a transaction that keeps the job's lock until the event is set."""
    loop, has_lock, let_go = asyncio.get_running_loop(), asyncio.Event(), threading.Event()

    def transition(tx):
        lock_job(tx, job_id).update(repairs=1)
        loop.call_soon_threadsafe(has_lock.set)
        off_loop(let_go.wait, 30)

    holder = store.on_loop(lambda: store.run(transition))
    await has_lock.wait()
    return holder, let_go


def test_more_transactions_than_connections_wait_for_a_lock_that_one_of_them_holds(rig):
    job_id, store = rig.submit(), rig.store

    def add_one(tx):
        job = lock_job(tx, job_id)
        job.update(repairs=job.repairs + 1)

    async def main():
        holder, let_go = await hold(store, job_id)
        waiting = asyncio.gather(*(store.on_loop(lambda: store.run(add_one)) for _ in range(20)))
        await asyncio.to_thread(let_go.set)  # by then, each of them has begun to wait
        await asyncio.gather(holder, waiting)

    run(main())
    assert rig.run(lock_job, job_id).repairs == 21


def test_a_transaction_commits_though_its_caller_is_cancelled(rig):
    job_id, store = rig.submit(), rig.store

    async def main():
        holder, let_go = await hold(store, job_id)
        holder.cancel()
        await asyncio.to_thread(let_go.set)
        return await store.on_loop(lambda: store.run(lock_job, job_id))

    assert run(main()).repairs == 1


def test_a_value_larger_than_the_sockets_buffers_is_sent_and_read(rig):
    job_id, store, text = rig.submit(), rig.store, "x" * 12_000_000

    def read(tx):
        return tx.large(lock_job(tx, job_id), "output")

    async def main():
        await store.on_loop(lambda: store.run(lambda tx: lock_job(tx, job_id).update(output=text)))
        return await store.on_loop(lambda: store.run(read))

    assert run(main()) == text


def test_the_loop_runs_while_a_connection_is_being_made():
    async def main(server):
        url = f"postgresql://user@127.0.0.1:{server.getsockname()[1]}/db?sslmode=disable&connect_timeout=60"
        with closing(Store(Settings(database_url=url).database_url, 1, Queues(), {})) as store:
            reading = store.on_loop(lambda: store.rows(CLOCK))
            connection, _ = await asyncio.to_thread(server.accept)
            server.close()
            connection.close()
            await reading

    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(DatabaseUnavailable):
        run(main(server))


@pytest.mark.parametrize("or_writable", [False, True])
def test_a_reset_ends_the_wait_and_its_descriptor_can_be_used_again(or_writable):
    async def main(server):
        for _ in range(3):
            with socket.create_connection(server.getsockname()) as client, server.accept()[0] as peer:
                peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                wait = partial(wait_for_socket, client.fileno(), 20, or_writable=or_writable)
                waiting = Greenlets().run(wait)
                await asyncio.sleep(0)
                peer.close()
                assert await waiting

    with socket.create_server(("127.0.0.1", 0)) as server:
        run(main(server))


@pytest.mark.parametrize("size", [5, 10])
def test_an_orchestrators_heartbeat_has_a_connection_while_all_its_other_parts_are_stuck(rig, size):
    let_go, holding = threading.Event(), threading.Semaphore(0)

    def keep_connection(store):
        with store.pool.connection():
            holding.release()
            off_loop(let_go.wait, 30)

    async def main():
        settings = Settings.model_construct(database_url=rig.url, database_pool_size=size)
        with closing(Runtime(settings, Queues())) as runtime:
            store, parts = runtime.store, (runtime.for_api, runtime.for_loop, runtime.for_sweeper)
            calls = [call for part in parts for call in (part.call, part.call_on_loop)]
            stuck = [asyncio.create_task(call(keep_connection)) for _ in range(size) for call in calls]
            stuck.append(store.on_loop(lambda: keep_connection(store)))
            try:
                await asyncio.to_thread(lambda: [holding.acquire() for _ in range(size - 1)])
                await asyncio.to_thread(store.run, registry.beat, runtime.id, "loop", 10)
                assert not holding.acquire(blocking=False)
            finally:
                let_go.set()
                await asyncio.gather(*stuck)

    run(main())
