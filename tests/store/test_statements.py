"""Every statement of the store, as the installed SQLAlchemy compiles it."""

import importlib
import pkgutil
import re

import pytest

import toolq.store
from toolq.database.sql import Sql


@pytest.mark.parametrize("dialect", ["postgresql", "sqlite"])
def test_each_value_is_written_into_the_statement_or_is_one_of_its_arguments(dialect):
    modules = pkgutil.walk_packages(toolq.store.__path__, "toolq.store.")
    values = [value for each in modules for value in vars(importlib.import_module(each.name)).values()]
    texts = [value.compiled(dialect).text for value in values if isinstance(value, Sql)]
    assert len(texts) > 100
    assert [text for text in texts if re.search(r" :\d", text)] == []
