"""Fixtures for tests against real servers. A deployment takes seconds to start, so most tests share one."""

import signal
from contextlib import ExitStack, closing

import pytest

from tests.harness import Stack
from tests.harness.preloaded import Parent
from tests.harness.processes import clean_environment
from tests.harness.services import Postgres

SLOW_FOLDERS = {"faults", "local", "packaging", "store"}
FEWER_RETRIES = {"TOOLQ_MODEL_RETRIES": 2}  # the default's backoffs add up to half a minute


def pytest_collection_modifyitems(items):
    """Long files go first, so that none is left to run alone at the end."""
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


@pytest.fixture(scope="session", autouse=True)
def signals_reach_children():
    """`nohup` and a shell's `&` ignore these. Children would inherit that, but do not inherit a handler."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def preloaded():
    with closing(Parent(clean_environment())) as Stack.preloaded:
        yield


@pytest.fixture(scope="session")
def postgres():
    """A server on which each test may make databases. A test that crashes one makes its own."""
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def postgres_stack(postgres, tmp_path_factory):
    """As in production: PostgreSQL, Redis and two workers, here on Chat Completions."""
    with closing(Stack(tmp_path_factory.mktemp("stack"), postgres.new_database(), **FEWER_RETRIES)) as stack:
        yield stack.start(workers=2)


@pytest.fixture(scope="session")
def sqlite_stack(tmp_path_factory):
    """What runs anywhere: SQLite, the filesystem broker and two workers, here on Responses."""
    settings = FEWER_RETRIES | {"TOOLQ_MODEL_API": "responses"}
    with closing(Stack(tmp_path_factory.mktemp("stack"), redis=False, **settings)) as stack:
        yield stack.start(workers=2)


@pytest.fixture(params=["postgres", "sqlite"])
def stack(request):
    """Each of the two shared deployments. A test must leave it working, with no call running."""
    return request.getfixturevalue(f"{request.param}_stack")


@pytest.fixture
def deploy(tmp_path_factory):
    """Makes deployments that the test may break: `deploy(database_url, workers=2, TOOLQ_LEASE_SECONDS=3)`."""
    with ExitStack() as cleanup:

        def make(*arguments, workers=1, **options):
            stack = cleanup.enter_context(
                closing(Stack(tmp_path_factory.mktemp("stack"), *arguments, **options))
            )
            return stack.start(workers)

        yield make
