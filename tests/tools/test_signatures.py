import json

import jsonschema
import pytest

from toolq import ToolContext
from toolq.core.errors import SetupError
from toolq.core.outcome import Effect, Success

CONTEXT = ToolContext(user="ada")

TYPES = """
class Colour(enum.Enum):
    RED = "red"
class Shift(enum.IntEnum):
    LATE = 2
class Floor(enum.Enum):
    TOP = 9
class Rota(BaseModel):
    hours: dict[Floor, dict[Literal[1, 2], int]] | int
class Book(BaseModel):
    title: str
    colour: Colour = Colour.RED
class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    day: datetime.date
class Line(TypedDict):
    day: datetime.date
    note: NotRequired[str]
    parts: NotRequired[list["Line"]]
@dataclasses.dataclass
class Order:
    lines: list[Line]
class Node(BaseModel):
    children: list["Node"] = []
class Cat(BaseModel):
    kind: Literal["cat"]
class Dog(BaseModel):
    kind: Literal["dog"]
"""


def call(runnable, **arguments):
    """Runs it as a worker would, after the arguments have passed its published schema."""
    jsonschema.validate(arguments, runnable.definition.parameters)
    outcome = runnable.run(arguments, CONTEXT)
    assert isinstance(outcome, Success), outcome
    return outcome.value


@pytest.mark.parametrize(
    ("annotation", "sent", "arrives"),
    [
        ("Colour", "red", "<Colour.RED: 'red'>"),
        ("Book | None", {"title": "Emma"}, "Book(title='Emma', colour=<Colour.RED: 'red'>)"),
        ("Strict", {"day": "2024-02-29"}, "Strict(day=datetime.date(2024, 2, 29))"),
        ("Order", {"lines": [{"day": "2024-02-29"}]}, "Order(lines=[{'day': datetime.date(2024, 2, 29)}])"),
        ("Node", {"children": [{}]}, "Node(children=[Node(children=[])])"),
        ("Annotated[Cat | Dog, Field(discriminator='kind')]", {"kind": "dog"}, "Dog(kind='dog')"),
        ("decimal.Decimal", 19.99, "Decimal('19.99')"),
        ("uuid.UUID", "0" * 32, "UUID('00000000-0000-0000-0000-000000000000')"),
        ("tuple[int, str]", [1, "a"], "(1, 'a')"),
        ("set[int]", [1], "{1}"),
        ("dict[int, float]", {"1": 2}, "{1: 2.0}"),
        ("dict[Shift, float]", {"2": 1}, "{<Shift.LATE: 2>: 1.0}"),
        ("dict[Colour, int]", {"red": 1}, "{<Colour.RED: 'red'>: 1}"),
        ("dict[Literal[1, 'a'], int]", {"1": 1}, "{1: 1}"),
        ("dict[Annotated[int, Field(gt=0)], int]", {"1": 1}, "{1: 1}"),
        ("dict[Shift | None, int]", {"2": 1}, "{<Shift.LATE: 2>: 1}"),
        ("list[Rota]", [{"hours": {"9": {"2": 5}}}], "[Rota(hours={<Floor.TOP: 9>: {2: 5}})]"),
        ("int", 2.0, "2"),
        ("str", "\0\ud800", r"'\x00\ud800'"),
        ("Any", [None], "[None]"),
    ],
)
def test_an_argument_arrives_as_its_declared_type(load, annotation, sent, arrives):
    show = load(f"{TYPES}\n@tool\ndef show(value: {annotation}): return repr(value)")["show"]
    assert call(show, value=sent) == arrives
    assert ("$ref" in json.dumps(show.definition.parameters)) == (annotation in ("Node", "Order"))


def test_the_schema_is_plain_and_complete(load):
    code = '''
@tool
def shelve(book: Book, title: Annotated[str, Field(description="Own.")] = "x", *,
           ctx: ToolContext | None = None, copies: int = Field(1, ge=1),
           extra: dict = {"title": 1}, most: Annotated[float, "Noted."] = math.inf):
    """Shelve a book.

    Args:
        book: Which
            one.
        title: Overruled.
    """
    return [copies, ctx.user, most > 1e300]
'''
    shelve = load(TYPES + code)["shelve"]
    colour = {"type": "string", "enum": ["red"], "default": "red"}
    book = {"type": "object", "properties": {"title": {"type": "string"}, "colour": colour}}
    assert shelve.definition.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["book"],
        "properties": {
            "book": book | {"required": ["title"], "description": "Which one."},
            "title": {"type": "string", "description": "Own.", "default": "x"},
            "copies": {"type": "integer", "minimum": 1, "default": 1},
            "extra": {"type": "object", "additionalProperties": True, "default": {"title": 1}},
            "most": {"type": "number", "description": "Noted."},
        },
    }
    assert call(shelve, book={"title": "Emma"}) == [1, "ada", True]


@pytest.mark.parametrize(
    ("section", "rest"),
    [
        ("Args:\n    city (str): Its name.\n", "Returns:\n    Degrees."),
        ("Args:\n    city: Its\n        name.\n", "Use it rarely."),
        ("Parameters\n----------\ncity : str\n    Its name.\n", "Returns\n-------\nfloat\n    Degrees."),
        (":param city: Its\n    name.\n:type city: str", ":returns: Degrees."),
    ],
)
def test_docstrings_of_each_style_describe_the_parameters(load, section, rest):
    docstring = f"The weather.\n\nNote: slow.\n\n{section}\n{rest}"
    definition = load(f"@tool\ndef weather(city: str): {docstring!r}")["weather"].definition
    assert definition.description == f"The weather.\n\nNote: slow.\n\n{rest}"
    assert definition.parameters["properties"]["city"]["description"] == "Its name."


@pytest.mark.parametrize(
    ("docstring", "description"),
    [
        ("Args:\n        city: Its\n            name.\n    ", ""),
        ("\n    Args:\n        city: Its name.\n    ", ""),
        ("Args:\n        city: Its name.\n\n    Returns:\n        Degrees.", "Returns:\n    Degrees."),
        ("\n    Parameters\n    ----------\n    city : str\n        Its name.\n    ", ""),
        ("\n    :param city: Its\n        name.\n    ", ""),
    ],
)
def test_a_docstring_may_open_with_its_parameters(load, docstring, description):
    definition = load(f"@tool\ndef weather(city: str): {docstring!r}")["weather"].definition
    assert definition.description == description
    assert definition.parameters["properties"]["city"]["description"] == "Its name."


def test_parameters_of_every_kind_and_name_are_passed(load):
    tools = load("""
        @tool
        def odd(ctx: ToolContext, schema: int = 1, json: int = 2, /, _x: int = None, *, model_config: str,
                sender: Annotated[str, Field(alias="from")] = "", **days: datetime.date):
            return [ctx.user, schema, json, _x, model_config, sender, {k: v.year for k, v in days.items()}]
        class Paging(TypedDict, total=False):
            page: int
        @tool
        def paged(**paging: Unpack[Paging]): return paging
        @tool
        def anything(ctx: ToolContext, **rest): return rest
    """)
    sent = {"json": 5, "_x": None, "model_config": "m", "from": "me", "due": "2030-01-01"}
    assert call(tools["odd"], **sent) == ["ada", 1, 5, None, "m", "me", {"due": 2030}]
    assert call(tools["paged"], page=2) == {"page": 2}
    assert call(tools["anything"], a=[1]) == {"a": [1]}
    assert tools["anything"].run({"ctx": "forged"}, CONTEXT).code == "invalid_arguments"


def test_an_alias_keeps_its_parameters_description_and_default(load):
    tools = load('''
        @tool
        def mail(to: str = Field(alias="recipient"), sender: Annotated[str, Field(alias="from")] = "shop"):
            """Send it.

            Args:
                to: Who gets it.
                sender: Who sends it.
            """
    ''')
    assert tools["mail"].definition.parameters["properties"] == {
        "recipient": {"type": "string", "description": "Who gets it."},
        "from": {"type": "string", "description": "Who sends it.", "default": "shop"},
    }


def test_any_callable_can_be_a_tool(load):
    tools = load('''
        class Shop:
            def stock(self, item: str): return item
            async def __call__(self, day: datetime.date):
                """The year."""
                return day.year
        def logged(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs): return ["logged", function(*args, **kwargs)]
            return wrapper
        @logged
        @tool
        @logged
        def wrapped(day: datetime.date) -> "OnlyForTypeCheckers": return day.year
        def make():
            class Local(BaseModel):
                size: int
            @tool
            def local(value: Local): return value.size
        make()
        for name in ("stock", "stock_again"):
            tool(Shop().stock, name=name)
        tool(Shop(), name="year")
        @tool
        class Note(BaseModel):
            text: str
        tool(math.sqrt, parameters={"type": "object", "properties": {"x": {"type": "number"}}})
        tool(dict, parameters={"type": "object"})
    ''')
    assert call(tools["stock"], item="tea") == call(tools["stock_again"], item="tea") == "tea"
    assert call(tools["year"], day="2030-01-01") == 2030
    assert tools["year"].definition.description == "The year."
    assert call(tools["wrapped"], day="2030-01-01") == ["logged", ["logged", 2030]]
    assert call(tools["local"], value={"size": 3}) == 3
    assert call(tools["Note"], text="hi") == {"text": "hi"}
    assert call(tools["sqrt"], x=9) == 3
    assert call(tools["dict"], a=1) == {"a": 1}


def test_what_a_partial_fixes_is_hidden_from_the_model_and_stays_fixed(load):
    send = load('''
        def send(client, to: str, key: str, **headers: str):
            """Send mail."""
            return [client, to, key]
        tool(functools.partial(send, "smtp", key="s3cret"))
    ''')["send"]
    assert send.definition.description == "Send mail."
    assert list(send.definition.parameters["properties"]) == ["to"]
    assert call(send, to="ada") == ["smtp", "ada", "s3cret"]
    assert send.run({"to": "ada", "key": "other"}, CONTEXT).code == "invalid_arguments"


def test_an_explicit_schema_is_published_as_it_is_and_its_arguments_are_not_converted(load):
    schema = {"type": "object", "title": "Kept", "properties": {"day": {"type": "string"}}}
    echo = load(f"@tool(parameters={schema})\ndef echo(day, ctx: ToolContext): return [day, ctx.user]")[
        "echo"
    ]
    assert echo.definition.parameters == schema
    assert call(echo, day="2030-01-01") == ["2030-01-01", "ada"]
    assert echo.run({"other": 1}, CONTEXT).message == "day: Field required; other: There is no such parameter"


def test_invalid_arguments_name_each_bad_field(load):
    show = load(f"{TYPES}\n@tool\ndef show(books: list[Book], day: datetime.date): ...")["show"]
    failure = show.run({"books": [{"title": 1}], "day": "2023-02-29"}, CONTEXT)
    assert (failure.code, failure.retry, failure.effect) == ("invalid_arguments", False, Effect.NONE)
    assert "books.0.title: " in failure.message and "day: " in failure.message


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("@tool\ndef bad(a: int, b): ...", ["'b'", "Annotate"]),
        ("@tool\ndef bad(*items: str): ...", ["*items", "list[str]"]),
        ("class Db: ...\n@tool\ndef bad(db: Db, a: int): ...", ["'db'", "Pydantic model"]),
        ("@tool\ndef bad(then: Callable, a: int): ...", ["'then'", "Pydantic model"]),
        ("@tool\ndef bad(a: 'Missing'): ...", ["'a'", "Missing", "TYPE_CHECKING"]),
        ("class Shop:\n @tool\n def bad(self): ...", ["'self'", "tool(instance.method)"]),
        ("@tool(once_per=['order'])\ndef bad(order_id: str): ...", ["Did you mean 'order_id'?"]),
        ("@tool(timeout=-1)\ndef bad(): ...", ["timeout"]),
        ("@tool(parameters={'properties': {'a': {'type': 'text'}}})\ndef bad(a): ...", ["JSON Schema"]),
        ("@tool(parameters={'properties': {'b': {}}})\ndef bad(a=1): ...", ["'b'", "add a parameter"]),
        ("@tool(parameters={})\ndef bad(a): ...", ["'a'", "missing from the schema"]),
    ],
)
def test_a_tool_that_cannot_be_served_names_the_file_the_parameter_and_the_fix(load, code, words):
    with pytest.raises(SetupError, match=r"shop_tools\.py, line \d+: tool 'bad'") as raised:
        load(code)
    assert all(word in str(raised.value) for word in words), raised.value
