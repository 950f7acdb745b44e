import sys

import pytest

from toolq import ToolContext
from toolq.core.errors import SetupError
from toolq.core.outcome import Success
from toolq.workers.sources.loading import load_tools

PING = "@tool\ndef ping(): return 'pong'\n"


@pytest.mark.parametrize(
    "name", ["tools", "workers", "email", "toolq", "wave", "my tools", "v1.2-tools", "__main__"]
)
def test_a_file_loads_whatever_it_is_called_and_displaces_no_module(write, name):
    before = dict(sys.modules)
    assert list(load_tools([write(f"app/{name}.py", PING)])) == ["ping"]
    assert all(sys.modules[known] is module for known, module in before.items())


def test_a_file_shares_its_module_with_the_siblings_that_it_imports(write):
    write("app/shop_prices.py", "def price():\n import shop_tools\n return shop_tools.CALLS")
    code = "import shop_prices\nCALLS = []\n@tool\ndef price(): CALLS.append(1); return shop_prices.price()"
    assert load_tools([write("app/shop_tools.py", code)])["price"].run({}, ToolContext()) == Success([1])


@pytest.mark.parametrize("package", ["shop", "email"])
@pytest.mark.parametrize("source", ["{}/api/tools.py", "{}.api.tools", "{}/api/", "{}.api", "{}/api/tools"])
def test_a_module_in_a_package_can_use_relative_imports(write, package, source):
    write(f"{package}/__init__.py", "ANSWER = 42")
    write(f"{package}/api/__init__.py", "from .tools import answer")
    write(f"{package}/api/tools.py", "from .. import ANSWER\n@tool\ndef answer(): return ANSWER")
    assert load_tools([source.format(package)])["answer"].run({}, ToolContext()) == Success(42)


def test_a_tool_that_is_reached_twice_is_served_once(write):
    write("shop_base.py", PING)
    write("shop_more.py", "from shop_base import ping, ping as alias")
    assert list(load_tools(["shop_base.py", "shop_more", "./shop_base.py"])) == ["ping"]


def test_files_of_one_name_in_two_folders_both_load(write):
    sources = [write("a/tools.py", PING), write("b/tools.py", "@tool\ndef other(): ...")]
    assert list(load_tools(sources)) == ["ping", "other"]


def test_lazy_proxies_among_a_modules_variables_are_left_alone(write):
    code = "class Proxy:\n def __getattr__(self, name): raise RuntimeError\nrequest = Proxy()\n"
    assert list(load_tools([write("shop_tools.py", code + PING)])) == ["ping"]


def test_only_picks_tools_and_refuses_an_unknown_name(write):
    source = write("shop_tools.py", PING + "@tool\ndef other(): ...")
    assert list(load_tools([source], only=["other"])) == ["other"]
    with pytest.raises(SetupError, match=r"'pign'.*Did you mean 'ping'"):
        load_tools([source], only=["pign"])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def broken(:", r"shop_tools\.py, line 5: SyntaxError"),
        ("import not_installed_anywhere", r"shop_tools\.py, line 5: .*not_installed_anywhere.*Install"),
        ("from . import sibling", r"shop_tools\.py, line 5: .*__init__\.py"),
        ("import os; os.environ['NOT_SET_ANYWHERE']", r"shop_tools\.py, line 5: KeyError"),
        ("sys.exit(0)", r"shop_tools\.py, line 5: .*__main__"),
        ("def undecorated(): ...", r"shop_tools\.py has no tools.*@tool"),
        (PING + PING, r"Two tools are called 'ping'.*line 7.*line 5"),
    ],
)
def test_a_file_that_cannot_be_loaded_says_where_and_why(write, code, message):
    with pytest.raises(SetupError, match=message):
        load_tools([write("shop_tools.py", code)])


@pytest.mark.parametrize("source", ["missing.py", "missing", "missing.tools", "notes/", "", "/"])
def test_a_source_that_does_not_exist_is_explained(write, source):
    with pytest.raises(SetupError, match=r"Give a \.py file's path"):
        load_tools([source])
