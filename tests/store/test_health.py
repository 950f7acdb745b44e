from contextlib import closing

import pytest

from tests.store.rig import Rig
from toolq.core.errors import DatabaseUnavailable
from toolq.store.engine.version import migrate
from toolq.store.queries import health


def test_a_full_database_is_not_ready_until_it_has_room(tmp_path):
    migrate(url := f"sqlite:///{tmp_path}/toolq.db")
    with closing(Rig(url)) as rig:
        connections = []
        rig.store.pool.on_connect = connections.append
        health.require_writes(rig.store)
        connections[0].execute("PRAGMA max_page_count = 1")  # which SQLite raises to the present size
        with pytest.raises(DatabaseUnavailable, match="full"):
            rig.submit(metadata={"large": "x" * 200_000})
        with pytest.raises(DatabaseUnavailable, match="full"):
            health.require_writes(rig.store)
        connections[0].execute("PRAGMA max_page_count = 100000")
        health.require_writes(rig.store)
        assert not rig.store.pool.saw_full_disk
