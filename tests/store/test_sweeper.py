"""One bad row or connection must not stop the rest."""

from contextlib import closing

import psycopg
import pytest

from tests.store.rig import Rig
from toolq.core.errors import DatabaseUnavailable
from toolq.database.sql import update_by_id
from toolq.settings import Settings
from toolq.store.engine import tables
from toolq.store.engine.version import migrate


def test_a_row_that_cannot_be_swept_holds_up_no_other(rig, caplog):
    broken, sound = rig.submit(timeout=1), rig.submit(timeout=2)
    corrupt = update_by_id(tables.jobs, "event_count")(id=broken, event_count=0)  # its next event will clash
    rig.run(lambda tx: tx.write(corrupt))
    rig.pass_time(3)
    rig.sweep()
    jobs = rig.snapshot().jobs
    assert (jobs[broken]["status"], jobs[sound]["status"]) == ("queued", "failed")
    assert broken in caplog.text


def test_a_connection_to_a_server_that_has_become_read_only_is_not_kept(postgres):
    plain = postgres.new_database()
    url = Settings(database_url=plain).database_url
    migrate(url)
    alter = f"ALTER DATABASE {plain.rpartition('/')[2]} SET default_transaction_read_only = "
    with closing(Rig(url)) as rig, psycopg.connect(postgres.url(), autocommit=True) as admin:
        admin.execute(alter + "on")
        with pytest.raises(DatabaseUnavailable, match="read-only"):
            rig.submit()
        admin.execute(alter + "off")
        assert rig.submit() in rig.snapshot().jobs
