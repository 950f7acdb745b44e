"""Writes that PostgreSQL gets as one statement have the effect of separate ones."""

import random

import pytest
from sqlalchemy import delete, select

from toolq.database.merging import merged_statements
from toolq.database.sql import Arg, Sql, insert_into, update_by_id
from toolq.store.engine.tables import events, facts

ADD, CHANGE, MOVE = insert_into(facts), update_by_id(facts, "items"), update_by_id(facts, "at", "items")
DROP = Sql(delete(facts).where(facts.c.id == Arg("id")))
ADD_ELSEWHERE = insert_into(events, "job_id", "last", "at", "items")
ALL = Sql(select(facts))
VALUES = ["it's", "\0", "\ud800", "$1", [1.5, None], {"é": "\\"}, 0, False]


@pytest.mark.parametrize("seed", range(5))
def test_any_order_of_writes_gives_the_rows_that_one_at_a_time_would(rig, seed):
    choose, expected, writes = random.Random(seed), {}, []
    for _ in range(40):
        sql = choose.choice([ADD, ADD, CHANGE, MOVE, DROP, ADD_ELSEWHERE])
        for _ in range(choose.choice([1, 2, 7, 19])):
            key, at, items = f"fact_{choose.randrange(60)}", choose.random(), choose.choice(VALUES)
            if sql is ADD and key in expected:
                continue
            writes.append(sql(id=key, job_id=key, last=len(writes), at=at, items=items))
            if sql is ADD or (sql is MOVE and key in expected):
                expected[key] = {"id": key, "at": at, "items": items}
            elif sql is CHANGE and key in expected:
                expected[key]["items"] = items
            elif sql is DROP:
                expected.pop(key, None)

    def write_and_read(tx):
        for each in writes:
            tx.write(each)
        return tx.rows(ALL())

    assert {row["id"]: row for row in rig.run(write_and_read)} == expected


def test_writes_to_two_tables_in_turn_take_a_few_statements():
    writes = [
        sql(id=str(n), job_id="job", last=n, at=0, items=[])
        for n in range(20)
        for sql in (ADD, ADD_ELSEWHERE)
    ]
    assert [len(parameters) for _, parameters in merged_statements(writes)] == [48, 12, 64, 16]
