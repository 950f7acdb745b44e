"""The pytest plugin. Every test run where toolq is installed imports it, so it does nothing until used."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from toolq.testing.stack import Stack

_STACKS = pytest.StashKey["dict[str, Stack]"]()


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Django's flush reuses ids, so one test's hold on order 1 would stop the next test's refund."""
    for stack in item.session.stash.get(_STACKS, {}).values():
        stack.forget_effects()


@pytest.fixture(scope="session")
def toolq_stack(request: pytest.FixtureRequest) -> "Iterator[Callable[..., Stack]]":
    """Gives a running `toolq.testing.Stack`: `toolq_stack("my_tools.py").run(call("add", a=1, b=2))`.

    Tests that pass the same arguments share one, which stops when the session ends.
    """
    from toolq.testing.frameworks import uses_django
    from toolq.testing.stack import Stack

    if uses_django() and request.config.pluginmanager.has_plugin("django"):
        request.getfixturevalue("django_db_setup")  # made before any stack starts, and dropped after all stop
    running = request.session.stash[_STACKS] = {}
    with ExitStack() as cleanup:

        def stack_of(*tools: Any, **options: Any) -> Stack:
            key = repr((os.getcwd(), tools, sorted(options.items())))
            if key not in running:
                running[key] = cleanup.enter_context(Stack(*tools, **options))
            running[key].begin_test()
            return running[key]

        yield stack_of
