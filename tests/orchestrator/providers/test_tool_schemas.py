import copy

from toolq.core.definition import Policy, ToolDefinition
from toolq.orchestrator.providers.tool_schemas import offered_schema

TEXT = {"type": "string"}


def offered(schema):
    before = copy.deepcopy(schema)
    shown = offered_schema(ToolDefinition("tool", "", schema))
    assert schema == before
    return shown


def test_a_schema_that_openai_takes_is_left_alone():
    schema = {
        "type": "object",
        "properties": {"type": {"const": {"type": "array"}}, "items": TEXT, "x": True},
    }
    assert offered(schema) == schema


def test_every_array_gets_items():
    properties = {
        "tags": {"anyOf": [{"type": ["array", "null"]}]},
        "pair": {"type": "array", "items": [TEXT]},
    }
    shown = offered({"properties": properties, "$defs": {"row": {"type": "array"}}})
    assert shown["properties"] == {
        "tags": {"anyOf": [{"type": ["array", "null"], "items": {}}]},
        "pair": {"type": "array", "prefixItems": [TEXT], "items": {}},
    }
    assert shown["$defs"]["row"]["items"] == {}


def test_choices_at_the_top_become_properties_and_a_note():
    by_id = {"properties": {"by": {"const": "id"}, "id": TEXT}, "required": ["id"]}
    by_mail = {"properties": {"by": {"const": "mail"}, "mail": TEXT}}
    shown = offered({"oneOf": [by_id, {"$ref": "#/$defs/mail"}], "$defs": {"mail": by_mail}})
    assert set(shown) == {"type", "properties", "description", "$defs"}
    by = {"anyOf": [{"const": "id"}, {"const": "mail"}]}
    assert shown["properties"] == {"by": by, "id": TEXT, "mail": TEXT}
    assert '"required": ["id"]' in shown["description"]


def test_a_pattern_that_openai_cannot_read_moves_to_the_description():
    properties = {"name": {"type": "string", "pattern": r"^\p{L}+$"}, "pattern": {"pattern": r"^\d+$"}}
    tool = ToolDefinition("greet", "", {"type": "object", "properties": properties}, Policy())
    name, plain = offered_schema(tool)["properties"].values()
    assert "pattern" not in name and r"^\p{L}+$" in name["description"] and plain == properties["pattern"]
