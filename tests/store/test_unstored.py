"""The jobs of OpenAI requests that said `store: false`."""

import pytest
from sqlalchemy import select

from tests.store.rig import submission_of
from toolq.core.errors import Refused
from toolq.database.sql import Sql
from toolq.store.engine import tables
from toolq.store.jobs import turns
from toolq.store.openai import requests, unstored
from toolq.store.upkeep import pruning

_REQUESTS = Sql(select(tables.openai_requests))


def submit(rig, retry):
    request = requests.Request(
        fingerprint="f" * 40, waiter=f"try-{retry}", retry=retry, retry_window=600, unstored=True
    )
    return rig.run(requests.submit, submission_of(), request)


def test_a_job_stays_until_shortly_after_its_end_and_its_request_until_the_operator_prunes(rig):
    job_id = submit(rig, retry=0)
    rig.pass_time(unstored.KEPT_SECONDS)
    unstored.prune(rig.store)
    rig.run(turns.stop, job_id)
    unstored.prune(rig.store)
    assert list(rig.snapshot().jobs) == [job_id]

    rig.pass_time(unstored.KEPT_SECONDS)
    for _ in range(2):  # The second pass finds that nothing is left of it.
        unstored.prune(rig.store)
    assert not rig.snapshot().jobs and not rig.snapshot().conversations
    with pytest.raises(Refused, match=job_id):  # Nobody can tell any more whether it made a call.
        submit(rig, retry=1)

    list(pruning.prune(rig.store, 1000))
    assert len(rig.store.rows(_REQUESTS())) == 1
    list(pruning.prune(rig.store, 0))
    assert not rig.store.rows(_REQUESTS())
