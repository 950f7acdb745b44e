"""Fixtures for tests against real servers. A deployment takes seconds to start, so most tests share one."""

import gc
import os
import signal
from contextlib import ExitStack, closing

import pytest

from tests.harness import Stack
from tests.harness.preloaded import Parent
from tests.harness.processes import clean_environment
from tests.harness.services import Postgres

SLOW_FOLDERS = {"django", "docs", "examples", "local", "packaging", "pages", "store", "upgrade"}
SHARED_STACKS = {"stack", "postgres_stack", "sqlite_stack"}
FILES_PER_FAULT_FILE = 8
FEWER_RETRIES = {"TOOLQ_MODEL_RETRIES": 2}  # the default's backoffs add up to half a minute


def pytest_configure():
    # This process loads a dozen SDKs, and by default would spend a quarter of its time searching them.
    gc.set_threshold(100_000)
    # With the file, each HTTP client would read every certificate as it is made. The folder is read at need.
    if os.environ.get("SSL_CERT_DIR"):
        os.environ.pop("SSL_CERT_FILE", None)
    # LangChain brings a plugin that would add a second to each pytest that a test starts.
    os.environ["PYTEST_ADDOPTS"] = "-p no:langsmith_plugin"


def pytest_collection_finish():
    gc.freeze()


def pytest_collection_modifyitems(items):
    """Orders the files so that the cores are busy from start to end, and with tests.

    Long files go first, or one would run alone at the end. Those that use the shared stacks go last, since an
    idle stack still polls. The tests of faults mostly wait, so they are spread among the others.
    """
    sharing = {item.path for item in items if SHARED_STACKS.intersection(item.fixturenames)}
    files = list(dict.fromkeys(item.path for item in items))
    order = [file for file in files if file.parent.name != "faults"]
    order.sort(key=lambda file: (file in sharing, file.parent.name not in SLOW_FOLDERS))
    for number, file in enumerate(file for file in files if file.parent.name == "faults"):
        order.insert(number * FILES_PER_FAULT_FILE, file)
    places = {file: place for place, file in enumerate(order)}
    items.sort(key=lambda item: places[item.path])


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
