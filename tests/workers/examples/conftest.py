import pytest

from toolq import ToolContext
from toolq.schemas import schema_for
from toolq.workers.sources.loading import load_tools


@pytest.fixture(scope="session")
def examples():
    return load_tools(["toolq.workers.examples"])


@pytest.fixture
def call(examples):
    """Runs a tool as a worker does, with JSON arguments that its schema accepts."""

    def run(name, **arguments):
        assert schema_for(examples[name].definition.parameters).problems(arguments) == []
        return examples[name].run(arguments, ToolContext())

    return run
