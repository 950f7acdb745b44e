import pytest

from toolq import ToolContext
from toolq.core.jsontext import dumps
from toolq.core.outcome import Effect, Failure, Success
from toolq.workers.sources.loading import load_tools

PARTS = """
import collections, itertools, sqlite3, types
class Reading(BaseModel):
    value: float
    note: str = "\\ud800"
@dataclasses.dataclass
class Point:
    x: float
class Size(enum.StrEnum):
    BIG = "big"
async def later(): return "later"
async def stream(): yield 1
def broken():
    yield 1
    raise ToolError("ran dry", code="dry")
async def endless():
    while True: yield "page"
async def throw(error): raise error
async def side_by_side(*errors):
    async with asyncio.TaskGroup() as group:
        for error in errors: group.create_task(throw(error))
looped = []; looped.append(looped)
"""


@pytest.fixture
def run(write):
    def run(statement):
        tools = load_tools(
            [write("shop_tools.py", f"{PARTS}\n@tool\ndef act(): {statement}")], max_result_bytes=10_000
        )
        return tools["act"].run({}, ToolContext(call_id="call_7"))

    return run


@pytest.mark.parametrize(
    ("returned", "stored"),
    [
        ("None", None),
        ("{'\\ud800': '\\0\\udfff'}", {"\ud800": "\0\udfff"}),
        ("[math.nan, (-math.inf,), {math.inf}]", [None, [None], [None]]),
        ("[Reading(value=math.nan), Point(math.inf)]", [{"value": None, "note": "\ud800"}, {"x": None}]),
        ("[decimal.Decimal('1.10'), b'text', Size.BIG, 10**30]", ["1.10", "text", "big", 10**30]),
        ("{1: 1, datetime.date(2030, 1, 1): 2, Size.BIG: 3}", {"1": 1, "2030-01-01": 2, "big": 3}),
        ("(n * n for n in range(3))", [0, 1, 4]),
        ("[{'a': 1}.keys(), range(1), collections.deque([1]), map(str, [1])]", [["a"], [0], [1], ["1"]]),
        ("[collections.Counter('aa'), types.MappingProxyType({'a': 1})]", [{"a": 2}, {"a": 1}]),
        ("later()", "later"),
        ("stream()", [1]),
    ],
)
def test_a_result_becomes_plain_json(run, returned, stored):
    outcome = run(f"return {returned}")
    assert outcome == Success(stored)
    assert dumps(outcome.value) == dumps(stored)


@pytest.mark.parametrize(
    ("returned", "named"),
    [("{'a': [object()]}", "object"), ("b'\\xff'", "bytes"), ("looped", "itself"), ("10**5000", "digits")],
)
def test_a_result_with_no_json_form_fails_without_a_retry(run, returned, named):
    failure = run(f"return {returned}")
    assert (failure.code, failure.retry, failure.effect) == ("tool_failed", False, Effect.DONE)
    assert named in failure.message and "should return" in failure.message


@pytest.mark.parametrize(
    ("statement", "failure"),
    [
        ("raise ToolError('no such order')", Failure("tool_failed", "no such order")),
        ("raise ToolError('later', code='busy', retry=True)", Failure("busy", "later", retry=True)),
        ("return broken()", Failure("dry", "ran dry")),
        (
            "sys.exit(3)",
            Failure("tool_failed", "SystemExit", retry=True, effect=Effect.UNKNOWN, detail="SystemExit: 3"),
        ),
        (
            "raise asyncio.CancelledError",
            Failure(
                "tool_failed", "CancelledError", retry=True, effect=Effect.UNKNOWN, detail="CancelledError"
            ),
        ),
    ],
)
def test_what_a_tool_raises_becomes_a_failure(run, statement, failure):
    assert run(statement) == failure


@pytest.mark.parametrize(
    ("returned", "stored"),
    [
        (
            "[np.int64(1), np.float32(0.5), np.bool_(1), np.float32('nan'), np.str_('a')]",
            [1, 0.5, True, None, "a"],
        ),
        ("{np.int64(1): np.eye(2, dtype=int)}", {"1": [[1, 0], [0, 1]]}),
        ("np.array(['2030-01-01', 'NaT'], 'datetime64[ns]')", ["2030-01-01T00:00:00", None]),
        ("Point(np.int8(3))", {"x": 3}),
        ("sales[sales.n > 1]", [{"city": "a", "n": 2}]),
        ("sales.groupby('city').sum()", [{"city": "a", "n": 3}]),
        ("[sales.n, sales.city.value_counts(), sales.columns]", [[1, 2], {"a": 2}, ["city", "n"]]),
        ("sales.set_index('city').n", [{"city": "a", "n": 1}, {"city": "a", "n": 2}]),
        ("[pd.NA, pd.NaT, pd.Timestamp(2030, 1, 1)]", [None, None, "2030-01-01T00:00:00"]),
    ],
)
def test_arrays_and_tables_are_results(run, returned, stored):
    sales = "sales = pd.DataFrame({'city': ['a', 'a'], 'n': [1, 2]})"
    outcome = run(f"import numpy as np, pandas as pd; {sales}; return {returned}")
    assert isinstance(outcome, Success), outcome
    assert dumps(outcome.value) == dumps(stored)


@pytest.mark.parametrize(
    ("statement", "effect"),
    [
        ("yield from itertools.repeat('')", Effect.UNKNOWN),
        ("return endless()", Effect.UNKNOWN),
        ("return {'rows': itertools.count()}", Effect.DONE),
        ("return Point(range(10**12))", Effect.DONE),
        ("return [[[[None] * 1000] * 1000] * 1000] * 1000", Effect.DONE),
    ],
)
def test_an_endless_result_stops_at_the_limit(run, statement, effect):
    failure = run(statement)
    assert "TOOLQ_MAX_RESULT_BYTES (10,000)" in failure.message
    assert (failure.code, failure.retry, failure.effect) == ("tool_failed", False, effect)


@pytest.mark.parametrize("returned", ["'x' * 10_000", "[1] * 3333", "(0 for _ in range(3333))"])
def test_a_result_just_within_the_limit_passes(run, returned):
    assert isinstance(run(f"return {returned}"), Success)


def test_a_tool_errors_code_and_message_are_bounded(run):
    failure = run("raise ToolError('m' * 10**6, code='c' * 10**6)")
    assert (len(failure.code), len(failure.message)) == (100, 32_000)


@pytest.mark.parametrize(
    ("errors", "told"),
    [
        ("ToolError('no', 'gone')", ("gone", "no", False)),
        ("ExceptionGroup('', [ToolError('later', 'busy', True)])", ("busy", "later", True)),
        ("ToolError('later', 'busy', True), ToolError('no', 'gone')", ("gone", "no", False)),
        ("ToolError('no', 'gone'), KeyError(1)", ("tool_failed", "KeyError", True)),
    ],
)
def test_a_tool_error_in_a_group_keeps_its_code_but_does_not_speak_for_other_tasks(run, errors, told):
    failure = run(f"return side_by_side({errors})")
    assert (failure.code, failure.message, failure.retry, failure.effect) == (*told, Effect.UNKNOWN)


@pytest.mark.parametrize(
    ("statement", "told"),
    [
        ("sqlite3.connect(':memory:').execute('select ada')", "OperationalError"),
        ("return side_by_side(ValueError('ada'))", "ValueError"),
        ("return map(int, ['ada'])", "cannot be written as JSON (ValueError)"),
    ],
)
def test_of_an_exception_the_model_learns_only_the_type(run, statement, told):
    failure = run(statement)
    assert told in failure.message and "ada" not in failure.message and "ada" in failure.detail


def test_a_call_starts_with_no_other_calls_context_variables(load):
    tools = load("""
        import contextvars
        customer = contextvars.ContextVar("customer", default="nobody")
        @tool
        def swap(name: str): return [customer.get(), customer.set(name) and None][0]
    """)
    assert [tools["swap"].run({"name": name}, ToolContext()).value for name in "ab"] == ["nobody"] * 2


def test_a_validation_error_inside_a_tool_is_not_blamed_on_the_arguments(run):
    failure = run("Reading(value='many')")
    assert (failure.code, failure.effect) == ("tool_failed", Effect.UNKNOWN)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://app:hunter2@db/shop",
        "redis://:p@ss/hunter2@db:6379",
        "https://hunter2@db/repo.git",
        "https://db/v1?q=1&api_key=hunter2",
        "https://db/services/hunter2",
    ],
)
def test_an_exception_is_logged_in_full_and_told_in_brief_without_credentials(run, caplog, url):
    failure = run(f"raise OSError('no answer from {url} ' + 'x' * 5000)")
    assert failure.detail.startswith("OSError: no answer from") and len(failure.detail) <= 1000
    assert "Traceback" in caplog.text and "call_7" in caplog.text
    assert "db" in failure.detail and "hunter2" not in failure.detail + caplog.text


def test_async_tools_share_a_loop_that_outlives_failures_and_other_loops(write):
    code = """
        @tool
        async def which(leave: bool = False):
            return sys.exit() if leave else id(asyncio.get_running_loop())
        @tool
        def own_loop(): return asyncio.run(asyncio.sleep(0, "done"))
    """
    tools, context = load_tools([write("shop_tools.py", code)]), ToolContext()
    first = tools["which"].run({}, context)
    assert tools["which"].run({"leave": True}, context).message == "SystemExit"
    assert tools["own_loop"].run({}, context) == Success("done")
    assert isinstance(first, Success) and tools["which"].run({}, context) == first
