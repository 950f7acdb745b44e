"""Who wrote in a conversation is known for as long as their words are stored."""

import pytest
from sqlalchemy import select

from tests.store.rig import TENANT
from toolq.core.errors import Refused
from toolq.database.sql import Sql
from toolq.store.engine import tables
from toolq.store.jobs import turns
from toolq.store.upkeep import erasure, pruning


def ended(rig, conversation, **fields):
    rig.store.run(turns.cancel, TENANT, rig.submit(conversation, **fields))


def count(rig, table):
    return len(rig.store.rows(Sql(select(table))()))


def test_a_user_whose_jobs_were_pruned_is_still_a_writer(rig):
    ended(rig, "shared", user="ada", private=False)
    ended(rig, "gone", user="ada")
    rig.pass_time(1000)
    ended(rig, "shared", user="bob")
    ended(rig, "kept", user="bob")
    assert list(pruning.prune(rig.store, 500))[-1].jobs == 2
    with pytest.raises(Refused, match="cannot be made private"):
        ended(rig, "shared", user="bob", private=True)

    list(erasure.erase_user(rig.store, "another tenant", "ada"))
    assert (count(rig, tables.conversations), count(rig, tables.writers)) == (2, 1)
    list(erasure.erase_user(rig.store, TENANT, "ada"))
    assert (count(rig, tables.conversations), count(rig, tables.writers)) == (1, 0)


def test_erasure_goes_on_past_a_batch_and_past_what_must_stay(rig):
    rig.submit("open", user="ada")
    for number in range(25):
        ended(rig, str(number), user="ada")
    with pytest.raises(Refused, match="except for 1"):
        list(erasure.erase_user(rig.store, TENANT, "ada"))
    assert count(rig, tables.jobs) == 1
