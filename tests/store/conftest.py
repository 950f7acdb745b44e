from contextlib import closing

import pytest

from tests.harness.services import new_sqlite
from tests.store.rig import Deadlocks, Rig
from toolq.settings import Settings


def new_database(request, kind):
    if kind == "sqlite":
        return f"sqlite:///{request.getfixturevalue('tmp_path_factory').mktemp('store')}/toolq.db"
    return Settings(database_url=request.getfixturevalue("postgres").empty_database()).database_url


@pytest.fixture(params=["postgres", "sqlite"])
def empty_database(request):
    return new_database(request, request.param)


@pytest.fixture(scope="module", params=["postgres", "sqlite"])
def shared_rig(request, tmp_path_factory):
    if request.param == "sqlite":
        url = new_sqlite(tmp_path_factory.mktemp("store") / "toolq.db")
    else:
        url = Settings(database_url=request.getfixturevalue("postgres").new_database()).database_url
    with closing(Rig(url)) as made:
        yield made


@pytest.fixture
def rig(shared_rig, monkeypatch):
    """The store on each database, with no rows. A deadlock fails the test."""
    shared_rig.reset()
    deadlocks = Deadlocks(monkeypatch)
    yield shared_rig
    assert not deadlocks.seen, deadlocks.seen[0]
