"""A transaction that runs on an event loop never holds that loop up while it waits."""

import asyncio
import socket
import threading
from contextlib import closing

import pytest
import uvloop

from tests.store.rig import Queues
from toolq.core.errors import DatabaseUnavailable
from toolq.database.sql import CLOCK
from toolq.greenlets import off_loop
from toolq.settings import Settings
from toolq.store.engine.locks import lock_job
from toolq.store.engine.store import Store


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
