"""What PostgreSQL reads to find open work, in a database so young that it has no statistics."""

from contextlib import closing

import psycopg
import pytest
from sqlalchemy import func, select

from tests.harness import until
from tests.store.rig import TENANT, Rig
from toolq.database.sql import Sql, update_by_id
from toolq.settings import Settings
from toolq.store.engine import tables
from toolq.store.engine.version import migrate
from toolq.store.jobs import claims, turns
from toolq.store.queries import end_users, reads

JOBS = 400
RELATIONS = ["toolq_jobs", "toolq_jobs_pkey", *(str(index.name) for index in tables.jobs.indexes)]
ENTRIES_READ = Sql(
    select(*(func.pg_stat_get_xact_tuples_returned(func.to_regclass(name)).label(name) for name in RELATIONS))
)


@pytest.fixture(scope="module")
def store(postgres):
    """Its jobs are neither ready nor claimed, and have been both many times."""
    plain_url = postgres.new_database()
    url = Settings(database_url=plain_url).database_url
    migrate(url)
    with psycopg.connect(plain_url, autocommit=True) as database, closing(Rig(url)) as rig:
        database.execute("ALTER TABLE toolq_jobs SET (autovacuum_enabled = false)")
        for _ in range(JOBS):
            rig.submit()
        for _ in range(JOBS):
            rig.run(turns.cancel, TENANT, rig.submit("long", user="bo", agent="desk", private=True))
        for turn in range(4):
            database.execute("UPDATE toolq_jobs SET ready_at = %s, owner = 'loop'", [turn])
        database.execute("UPDATE toolq_jobs SET ready_at = NULL, owner = NULL")
        yield rig.store


def entries_read(tx, search):
    [before] = tx.rows(ENTRIES_READ())
    assert search(tx) == []
    [after] = tx.rows(ENTRIES_READ())
    return sum(after.values()) - sum(before.values())


@pytest.mark.parametrize(
    "search",
    [
        lambda tx: tx.rows(claims.ready("", 32)),
        lambda tx: tx.rows(claims.CLAIMED_BY(owner="loop")),
    ],
    ids=["ready", "claimed"],
)
def test_a_search_for_open_work_stops_reading_the_jobs_that_have_none(store, search):
    # The first to meet a dead entry marks it, once no transaction on the server is older than it.
    assert until(lambda: store.run(entries_read, search) == 0, seconds=20)


def test_under_an_old_snapshot_a_claim_reads_no_job_that_was_ready_before(postgres):
    plain_url = postgres.new_database()
    migrate(url := Settings(database_url=plain_url).database_url)
    with psycopg.connect(plain_url) as backup, closing(Rig(url)) as rig:
        backup.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        for _ in range(20):
            rig.submit()
            rig.claim()
        [last] = backup.execute("SELECT date_part('epoch', clock_timestamp())").fetchone()
        since = until(lambda: (found := rig.store.rows(claims.READY_SINCE(after=0))[0]) > last and found)
        assert rig.run(entries_read, lambda tx: tx.rows(claims.ready("", 32))) >= 20
        assert rig.run(entries_read, lambda tx: tx.rows(claims.ready("", 32, since))) == 0

        late = rig.submit()
        rig.pass_time(30)
        [since] = rig.store.rows(claims.READY_SINCE(after=0))
        assert [job["id"] for job in rig.run(lambda tx: tx.rows(claims.ready("", 32, since)))] == [late]


@pytest.mark.parametrize("filters", [{}, {"status": "queued"}, {"tool": "plain"}])
def test_a_users_list_reads_no_other_jobs(store, filters):
    def search(tx):
        return list(reads.list_jobs(tx, TENANT, filters | {"user": "ada"}, None, 100, False))

    assert store.run(entries_read, search) == 0


@pytest.mark.parametrize("filters", [{}, {"status": "queued"}, {"tool": "plain"}])
@pytest.mark.parametrize("whose", [{"agent": "clerk"}, {"replay_of": "job_1"}], ids=["agent", "replays"])
def test_a_list_of_an_agents_jobs_or_of_replays_reads_no_other_jobs(store, whose, filters):
    def search(tx):
        return list(reads.list_jobs(tx, TENANT, filters | whose, None, 100, False))

    assert store.run(entries_read, search) == 0


def test_a_tokens_message_reads_none_of_its_users_finished_jobs(store):
    who = end_users.EndUser(TENANT, "bo", "desk")

    def search(tx):
        assert end_users.count_open_jobs(tx, who) == 0
        return end_users.open_jobs_in(tx, who, "long")

    assert until(lambda: store.run(entries_read, search) == 0, seconds=20)


def test_a_merged_update_reads_only_its_own_rows(store):
    touch, ids = update_by_id(tables.jobs, "repairs"), store.rows(Sql(select(tables.jobs.c.id).limit(16))())

    def touch_all(tx):
        for job in ids:
            tx.write(touch(id=job["id"], repairs=0))
        return []

    # PostgreSQL keeps one plan from the sixth run on. A row has an index entry for each earlier version.
    assert max(store.run(entries_read, touch_all) for _ in range(8)) < JOBS
