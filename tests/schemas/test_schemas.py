import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Annotated, Literal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field

from toolq.schemas import schema_for, schema_problem
from toolq.schemas.patterns import compile_pattern

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
BACKTRACKS, BAIT = "^(a|aa)+$", "a" * 80 + "!"


class Card(BaseModel, extra="forbid"):
    kind: Literal["card"]
    number: str = Field(pattern=r"^\d{4}$")


class Transfer(BaseModel):
    kind: Literal["transfer"]
    iban: str


class Order(BaseModel, extra="forbid"):
    payment: Annotated[Card | Transfer, Field(discriminator="kind")]
    size: Literal["S", "M"] | None = None
    counts: list[Annotated[int, Field(gt=0)]] = []
    total: Decimal = Field(Decimal(0), max_digits=8, decimal_places=2)
    due: date | None = None
    name: str = Field("x", pattern=r"^\p{L}+$", max_length=5)
    parts: list["Order"] = []


CARD = {"kind": "card", "number": "1234"}


@pytest.mark.parametrize(
    ("fields", "lines"),
    [
        ({"total": "12.50", "name": "Łódź", "due": "formats are not asserted", "counts": [1.0]}, []),
        ({"payment": {"kind": "transfer"}}, ["payment.iban: is required, but missing"]),
        ({"payment": {"kind": "cash"}}, ['payment.kind: must be one of "card", "transfer", not "cash"']),
        ({"payment": CARD | {"a b": 1}}, ['payment["a b"]: is not allowed; the fields are "kind", "number"']),
        (
            {"parts": [{"payment": CARD, "total": 0.1 + 0.2}]},
            ["parts[0].total: has more than 15 digits, so it could be rounded; send it as a string"],
        ),
        ({"size": "XL"}, ['size: must be one of "S", "M", not "XL"']),
        ({"due": 3}, ["due: must be of type string or null, not 3"]),
        (
            {"counts": [1, 0, True]},
            ["counts[1]: must be greater than 0, not 0", "counts[2]: must be of type integer, not true"],
        ),
        ({"name": "abcdef"}, ["name: must have at most 5 characters, not 6"]),
        (
            {"parts": [{"payment": CARD | {"number": "1234\n"}}]},
            [r'parts[0].payment.number: must match the pattern ^\d{4}$, which "1234\n" does not'],
        ),
    ],
)
def test_each_bad_field_is_named_with_what_is_wrong(fields, lines):
    assert schema_for(Order.model_json_schema()).problems({"payment": CARD} | fields) == lines


def test_problems_are_few_short_and_printable():
    schema = schema_for({"additionalProperties": {"enum": [f"choice {n}" for n in range(1000)]}})
    lines = schema.problems({f"{n}\x1b\ud800" + "k" * 1000: "\0" * 1000 for n in range(1000)})
    assert len(lines) == 21
    assert all(len(line) <= 500 and line.isprintable() for line in lines)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"$schema": DRAFT_7, "items": [{"type": "string"}], "additionalItems": False}, ["a"], ["a", 1]),
        ({"$schema": DRAFT_7, "dependencies": {"a": {}, "b": ["c"]}}, {"a": 1}, {"b": 1}),
        ({"$schema": DRAFT_7, "$ref": "#/$defs/a", "type": "null", "$defs": {"a": {"minimum": 1}}}, 1, 0),
        ({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"$id": "urn:a", "$ref": "#n", "$defs": {"a": {"$anchor": "n", "type": "null"}}}, None, 1),
        ({"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": {"type": "null"}}}, None, 1),
        ({"$dynamicAnchor": "n", "type": "array", "items": {"$dynamicRef": "#n"}}, [[]], [[1]]),
        ({"properties": {"$ref": {"const": {"$ref": "x"}}}}, {"$ref": {"$ref": "x"}}, {"$ref": 1}),
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"multipleOf": 3e-308}, 3 * 10**400, 10**400),
        ({"multipleOf": 2}, 4, float("nan")),
        ({"uniqueItems": True}, [1, True, "1", [0], [False]], [{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]),
        ({"pattern": r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@"}, "a.b@c", "a..b@c"),
        ({"pattern": r"^(\p{Extended_Pictographic}|\p{Emoji_Component})+$"}, "😀", "a"),
        ({"pattern": r"^\u{1F600}[^](?<x>[$a])\k<x>\cJ\$$"}, "😀\n$$\n$", "😀\n$a\n$"),
        ({"pattern": "(?xi) ^ [ #]{2} # a comment\n a(?#another) $"}, " #A", " # a"),
        ({"pattern": r"^[[:alpha:][]{e}[]\u{41}]x{,2}$"}, "[{e}A", "1{e}A"),
        ({"pattern": r"(?i)^[a-z]{1,100000}$"}, "Ab", "1"),
    ],
)
def test_schemas_mean_what_their_writers_meant(schema, good, bad):
    assert schema_problem(schema) is None
    assert schema_for(schema).problems(good) == []
    assert schema_for(schema).problems(bad) != []


def nested(depth, wrap, core):
    for _ in range(depth):
        core = wrap(core)
    return core


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ([], "must be a JSON object"),
        ({"default": {1}}, "not JSON"),
        ({"properties": {"a": {"type": "dict"}}}, 'At #/properties/a/type: must be one of "array"'),
        ({"properties": {"a": {"required": True}}}, "At #/properties/a/required: must be of type array"),
        ({"items": {"pattern": "("}}, "At #/items/pattern: "),
        ({"$schema": DRAFT_4, "patternProperties": {"[": {}}}, "At #/patternProperties: "),
        ({"pattern": "((a{1000}){1000}){1000}"}, "too large"),
        ({"pattern": "(?x)(a{1 000}) #\n {1 000}"}, "too large"),
        ({"pattern": "(" * 30 + "a" + ")+" * 30}, "too large"),
        ({"anyOf": [{"pattern": f"a{{{20_000 + n}}}"} for n in range(20)]}, "too large in all"),
        ({"pattern": "(a{1000}[)(]\\))(?i)(?#){1000}"}, "too large"),
        ({"pattern": "(a{1000}[[:alpha:])]){1000,}"}, "too large"),
        ({"pattern": "(?V1)[[a]]"}, "flags"),
        ({"pattern": "(?R)"}, "recursion"),
        ({"not": {"$ref": "#/$defs/a"}}, 'At #/not/$ref: "#/$defs/a" does not lead to a schema'),
        ({"$ref": "#/title", "title": "a"}, "does not lead to a schema"),
        ({"$ref": "#/x", "x": {"minimum": "1"}}, "At #/x/minimum: "),
        ({"$ref": "#"}, "At #/$ref: the reference is in a cycle"),
        ({"$defs": {"a": {"anyOf": [{"$ref": "#/$defs/b"}]}, "b": {"not": {"$ref": "#/$defs/a"}}}}, "cycle"),
        ({"$dynamicAnchor": "a", "$dynamicRef": "#a"}, "cycle"),
        (
            {"$dynamicRef": "a#n", "$defs": {name: {"$id": name, "$dynamicAnchor": "n"} for name in "ab"}},
            "several anchors",
        ),
        (nested(5000, lambda inner: {"not": inner}, {}), "nested too deeply"),
        ({"description": "a" * 1_000_001}, "longer than"),
    ],
)
def test_an_unusable_schema_is_refused_with_its_place(schema, words):
    assert words in schema_problem(schema)
    assert words in schema_for(schema).problems({})[0]


def test_no_reference_is_fetched(tmp_path):
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    (tmp_path / "schema.json").write_text("{}")
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/schema.json"
        try:
            for schema in (
                {"$ref": url},
                {"$dynamicRef": url},
                {"$id": url, "$ref": "other.json"},
                {"allOf": [{"$schema": DRAFT_7, "$ref": url}]},
                {"$ref": (tmp_path / "schema.json").as_uri()},
            ):
                assert "never fetched" in schema_problem(schema)
                assert "never fetched" in schema_for(schema).problems(1)[0]
            assert schema_for({"$schema": url, "$id": url}).problems(1) == []
        finally:
            server.shutdown()
    assert requests == []


def fan_out(keyword, leaf):
    levels = {str(n): {keyword: [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    return {"$ref": "#/$defs/0", "$defs": levels | {"40": leaf}}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": BACKTRACKS}, BAIT),
        ({"not": {"$schema": DRAFT_7, "pattern": BACKTRACKS}}, BAIT),
        ({"propertyNames": {"pattern": BACKTRACKS}}, {BAIT: 1}),
        ({"patternProperties": {BACKTRACKS: {}}}, {BAIT: 1}),
        ({"additionalProperties": False, "patternProperties": {BACKTRACKS: {}}}, {BAIT: 1}),
        ({"unevaluatedProperties": False, "allOf": [{"patternProperties": {BACKTRACKS: {}}}]}, {BAIT: 1}),
        (fan_out("allOf", {}), 1),
        (fan_out("anyOf", False), 1),
        ({"unevaluatedItems": False} | fan_out("anyOf", {}), []),
    ],
)
def test_a_check_that_would_spin_is_stopped(schema, value):
    assert "took too long" in schema_for(schema).problems(value)[-1]


def test_a_value_that_is_too_deep_gets_a_line():
    lines = schema_for({"items": {"$ref": "#"}}).problems(nested(5000, lambda inner: [inner], []))
    assert lines == ["The value or its schema is nested too deeply to check."]


def test_honest_values_of_megabytes_pass():
    row = {
        "properties": {"id": {"type": "integer"}, "text": {"anyOf": [{"type": "null"}, {"pattern": "^a"}]}}
    }
    rows = [{"id": n, "text": "a" * 50} for n in range(50_000)]
    assert schema_for({"uniqueItems": True, "items": row}).problems(rows) == []
    assert schema_for({"pattern": "^(?:[A-Za-z0-9+/]{4})*$"}).problems("QUJD" * 750_000) == []


def test_a_deep_recursive_union_is_not_mistaken_for_an_attack():
    schema = {"oneOf": [{"properties": {"of": {"$ref": "#"}, "op": {"const": op}}} for op in "abcd"]}
    assert schema_for(schema).problems(nested(40, lambda inner: {"op": "d", "of": inner}, {"op": "a"})) == []


def test_a_costly_check_does_not_spend_the_time_of_other_threads():
    schema = schema_for({"items": {"pattern": BACKTRACKS}})
    with ThreadPoolExecutor(4) as pool:
        costly, *honest = pool.map(schema.problems, [[BAIT], *[["a" * 100_000] * 3] * 3])
    assert "took too long" in costly[0]
    assert honest == [[], [], []]


def test_schemas_are_cached_by_their_text_within_a_bound():
    source = {"enum": [1]}
    first = schema_for(source)
    source["enum"][0] = True
    assert schema_for({"enum": [1]}) is first
    assert (first.problems(1), schema_for(source).problems(1)) == ([], ["the value: must be true, not 1"])
    for n in range(10):
        schema_for({"title": str(n) * 900_000})
    assert schema_for({"enum": [1]}) is not first


PIECES = ["(", ")", "(?:", "(?i)", "(?#", "[", "]", "[^", "[:alpha:]", "[:", "\\", "\\p", "a", "|", "{", "+"]


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_no_spelling_hides_a_large_repeat(middle):
    try:
        pattern, size = compile_pattern(f"(a{{100}}{middle}){{100}}")
    except ValueError:
        return
    assert sys.getsizeof(pattern) < 10_000 + 500 * size


NAMES, COUNTS = st.sampled_from("abc"), st.integers(0, 2)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0, 2.5, "", "a", "bc"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)


def schemas_around(inner):
    shapes = {
        "type": st.sampled_from(["object", "array", "string", "integer", "number", "null"]),
        "const": VALUES,
        "pattern": NAMES,
        "required": st.lists(NAMES, unique=True),
        "minimum maxLength minItems maxProperties maxContains": COUNTS,
        "allOf anyOf oneOf prefixItems": st.lists(inner, min_size=1, max_size=2),
        "properties patternProperties dependentSchemas": st.dictionaries(NAMES, inner, max_size=2),
        "items contains not if then else propertyNames additionalProperties unevaluatedProperties": inner,
    }
    pairs = [st.tuples(st.sampled_from(names.split()), shape) for names, shape in shapes.items()]
    return st.lists(st.one_of(pairs), min_size=1, max_size=3).map(dict)


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    schemas_around(st.recursive(st.booleans(), schemas_around, max_leaves=4)), st.lists(VALUES, min_size=3)
)
def test_verdicts_agree_with_the_plain_library(schema, values):
    for value in values:
        lines = schema_for(schema).problems(value)
        assert (lines == []) == Draft202012Validator(schema).is_valid(value)
        assert all(": " in line for line in lines[:20])
