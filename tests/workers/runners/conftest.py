from contextlib import closing
from pathlib import Path

import pytest

from tests.harness import Stack


@pytest.fixture(scope="package")
def app(postgres, tmp_path_factory):
    """One worker, with two isolated slots and twenty shared ones."""
    with closing(Stack(tmp_path_factory.mktemp("app"), postgres.new_database())) as stack:
        stack.start(workers=0)
        options = ["--shared-concurrency", 20, "--max-memory", 300]
        stack.start_worker(Path(__file__).with_name("tools.py"), *options, concurrency=2)
        stack.await_workers(1, "alone")
        yield stack
