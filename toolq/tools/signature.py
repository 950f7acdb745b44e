"""A function's signature as a JSON Schema, and a model's arguments as a call of that function."""

import contextlib
import copy
import inspect
import json
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Annotated, Any, NotRequired, get_args, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from typing_extensions import Unpack

from toolq.core.codes import Code
from toolq.core.files import SCHEMA_FORMAT, UnknownFile
from toolq.tools.annotations import is_context, keys_of, origin_of, resolved, support_typed_dicts, typed_dict
from toolq.tools.decorator import Declaration, ToolContext
from toolq.tools.docstrings import read_docstring
from toolq.tools.options import InvalidTool, suggestion
from toolq.tools.simplify import simplified
from toolq.tools.tasks import is_task

Bound = tuple[list[Any], dict[str, Any]]

_ANY_KEYWORDS = Parameter("keywords", Parameter.VAR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_PLAIN_TYPES = {"str", "int", "bool", "literal", "uuid", "decimal"}
_TIDYING = [prefix + name for prefix in ("", "str_") for name in ("to_lower", "to_upper", "strip_whitespace")]


class InvalidArguments(Exception):
    """The arguments do not fit the function, which was not called."""

    def __init__(self, message: str, code: Code = Code.INVALID_ARGUMENTS) -> None:
        super().__init__(message)
        self.code = code


class Signature:
    """Raises `InvalidTool` where a model could not call the function."""

    def __init__(self, function: Callable[..., Any], declaration: Declaration) -> None:
        function = function.run if is_task(function) else function  # type: ignore[attr-defined]
        self._origin, self._scope = origin_of(function), declaration.scope
        text, self._described = read_docstring(self._origin.docstring)
        self.description = text if declaration.description is None else declaration.description

        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):
            if declaration.parameters is None:
                raise InvalidTool("it has no signature to read. Give a JSON Schema in parameters=.") from None
            parameters = [_ANY_KEYWORDS]
        self._positional = [each for each in parameters if each.kind is Parameter.POSITIONAL_ONLY]
        self._contexts = [
            each.name for each in parameters if self._takes_context(each, self._origin.namespace)
        ]
        self._reserved = self._origin.fixed.union(self._contexts)
        offered = [each for each in parameters if each.name not in self._reserved]
        named = [each for each in offered if each.kind not in _VARIADIC]
        self._names = {each.name for each in named}
        self._defaults = {each.name: each.default for each in named if each.default is not Parameter.empty}
        self._required = [each.name for each in named if each.default is Parameter.empty]
        self._takes_any_keyword = any(each.kind is Parameter.VAR_KEYWORD for each in offered)

        self._adapter: TypeAdapter[dict[str, Any]] | None = None
        if declaration.parameters is None:
            self._adapter, self.schema = self._derived_schema(offered)
        else:
            self.schema = self._given_schema(declaration.parameters)
        self._fields = _fields_of(self._adapter.core_schema) if self._adapter else {}

    @property
    def takes_context(self) -> bool:
        return bool(self._contexts)

    @property
    def takes_files(self) -> bool:
        return f'"format": "{SCHEMA_FORMAT}"' in json.dumps(self.schema)

    @property
    def has_validators(self) -> bool:
        return self._adapter is not None and _changes_values(self._adapter.core_schema)

    def bind(self, arguments: dict[str, Any], context: ToolContext) -> Bound:
        """The positional and keyword arguments of the call."""
        keywords = self._validate(arguments) | dict.fromkeys(self._contexts, context)
        return [keywords.pop(each.name, each.default) for each in self._positional], keywords

    def values(self, arguments: dict[str, Any], properties: list[str]) -> dict[str, Any]:
        """The values that the tool would receive for these properties of its schema."""
        values = self._defaults | self._validate(arguments)
        return {name: values.get(self._fields.get(name, (name,))[0]) for name in properties}

    def converts(self, properties: list[str]) -> bool:
        """Whether validation may give one of them a value that cannot be told from its JSON and schema."""
        return any(self._fields[name][1] not in _PLAIN_TYPES for name in properties if name in self._fields)

    def properties_taken_by(self, function: Callable[..., Any]) -> list[str]:
        taken = inspect.signature(function).parameters
        takes_all = any(each.kind is Parameter.VAR_KEYWORD for each in taken.values())
        properties = self.schema["properties"]
        return [name for name in properties if takes_all or self._fields.get(name, (name,))[0] in taken]

    def binder_for(
        self, check: Callable[..., Any], option: str = "check"
    ) -> Callable[[dict[str, Any], ToolContext], Bound]:
        """As `bind`, for an option's function. It gets those of the tool's values that it names."""
        namespace, known = origin_of(check).namespace, self._names | self.schema.get("properties", {}).keys()
        parameters = inspect.signature(check).parameters.values()
        takes_all = any(each.kind is Parameter.VAR_KEYWORD for each in parameters)
        named = [each for each in parameters if each.kind not in _VARIADIC]
        contexts = {
            each.name
            for each in named
            # A lambda cannot annotate it.
            if self._takes_context(each, namespace) or each.name in {"ctx", *self._contexts} - known
        }
        for each in named:
            if each.name not in known | contexts and each.default is Parameter.empty:
                raise InvalidTool(
                    f"its {option} takes {each.name!r}, which is neither one of its parameters nor a "
                    f"`ToolContext`. {suggestion(each.name, sorted(known))}"
                )

        def bind(arguments: dict[str, Any], context: ToolContext) -> Bound:
            values = self._defaults | self._validate(arguments) | dict.fromkeys(contexts, context)
            own = {
                each.name: values.pop(each.name, None if each.default is Parameter.empty else each.default)
                for each in named
            }
            positional = [own.pop(each.name) for each in named if each.kind is Parameter.POSITIONAL_ONLY]
            return positional, own | values if takes_all else own

        return bind

    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        problems = [f"{name}: There is no such parameter" for name in arguments if name in self._reserved]
        keywords, code = dict(arguments), Code.INVALID_ARGUMENTS
        if self._adapter is not None:
            try:
                keywords = _validated(self._adapter, arguments)
            except ValidationError as error:
                if any(isinstance(each.get("ctx", {}).get("error"), UnknownFile) for each in error.errors()):
                    code = Code.NOT_FOUND
                problems += [
                    f"{'.'.join(map(str, each['loc']))}: {each['msg']}"
                    for each in error.errors(include_url=False, include_input=False)
                ]
        else:
            problems += [f"{name}: Field required" for name in self._required if name not in arguments]
            if not self._takes_any_keyword:
                problems += [f"{name}: There is no such parameter" for name in arguments.keys() - self._names]
        if problems:
            raise InvalidArguments("; ".join(dict.fromkeys(problems)), code)
        return keywords

    def _takes_context(self, parameter: Parameter, namespace: dict[str, Any]) -> bool:
        try:
            return is_context(resolved(parameter.annotation, namespace, self._scope))
        except Exception:
            return False  # reported later, if the type is needed at all

    def _given_schema(self, given: Mapping[str, Any]) -> dict[str, Any]:
        from toolq.schemas import schema_problem

        try:
            schema: dict[str, Any] = json.loads(json.dumps({"type": "object", **given}, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise InvalidTool(f"parameters must hold only JSON data: {error}.") from None
        if problem := schema_problem(schema):
            raise InvalidTool(f"parameters is not a usable JSON Schema: {problem}")
        if schema["type"] != "object":
            raise InvalidTool('parameters must have "type": "object", with a property for each argument.')
        properties = schema.setdefault("properties", {})
        for name in properties:
            if name in self._reserved or not (self._takes_any_keyword or name in self._names):
                raise InvalidTool(
                    f"parameters has the property {name!r}, which the function does not take from a model. "
                    "Remove it, or add a parameter of that name."
                )
        if not schema.keys() & {"$ref", "allOf", "anyOf", "oneOf"}:
            for name in self._required:
                if name not in properties and name not in schema.get("required", ()):
                    raise InvalidTool(
                        f"parameter {name!r} is missing from the schema in parameters. Add it there, "
                        "or give it a default."
                    )
        return schema

    def _derived_schema(self, offered: list[Parameter]) -> tuple[TypeAdapter[dict[str, Any]], dict[str, Any]]:
        keys: dict[str, Any] = {}
        rest: dict[str, Any] = {"closed": True}
        for parameter in offered:
            annotation = self._type_of(parameter)
            if parameter.kind is not Parameter.VAR_KEYWORD:
                keys[parameter.name] = _as_key(annotation, parameter.default)
            elif _is_unpacked(annotation):
                keys |= keys_of(get_args(annotation)[0])
            else:
                rest = {"extra_items": annotation}
        try:
            adapter, schema = _compiled(keys, rest)
        except Exception as error:
            raise _unsupported(offered, keys, error) from None

        defaults, fields = self._defaults, _fields_of(adapter.core_schema)
        for alias, entry in schema["properties"].items():
            name = fields.get(alias, (alias,))[0]
            described = self._described.get(name) or self._described.get(alias)
            if described and not _describes_itself(keys.get(name)):
                entry["description"] = described
            if name in defaults and not isinstance(defaults[name], FieldInfo):
                with contextlib.suppress(ValueError, TypeError):  # a sentinel or an infinity has no JSON form
                    entry["default"] = json.loads(
                        json.dumps(to_jsonable_python(defaults[name]), allow_nan=False)
                    )
        return adapter, schema

    def _type_of(self, parameter: Parameter) -> Any:
        name = parameter.name
        if parameter.kind is Parameter.VAR_POSITIONAL:
            raise InvalidTool(
                f"a model gives arguments by name, so it cannot fill *{name}. Use a list, as in "
                f"`{name}: list[str]`. If a decorator added *{name}, have it use functools.wraps."
            )
        if parameter.annotation is Parameter.empty:
            if parameter.kind is Parameter.VAR_KEYWORD:
                return Any
            if name in ("self", "cls"):
                raise InvalidTool(
                    f"parameter {name!r} needs an object. Remove @tool from the method, and write "
                    "`tool(instance.method)` below the class."
                )
            example = "ToolContext" if name in ("ctx", "context") else "str"
            raise InvalidTool(f"parameter {name!r} has no type. Annotate it, as in `{name}: {example}`.")
        try:
            annotation = resolved(parameter.annotation, self._origin.namespace, self._scope)
        except Exception as error:
            raise InvalidTool(
                f"the type of parameter {name!r} cannot be evaluated: {error}. Define or import it at the "
                "top of the module, outside `if TYPE_CHECKING:`."
            ) from None
        support_typed_dicts(annotation, set())
        for note in get_args(annotation)[1:] if get_origin(annotation) is Annotated else ():
            if isinstance(note, str):  # as other agent frameworks describe a parameter
                self._described[name] = note
        return annotation


def _validated(adapter: TypeAdapter[dict[str, Any]], arguments: dict[str, Any]) -> dict[str, Any]:
    """Not strict, even where a model is: in JSON, a date or a tuple has no other way to arrive."""
    try:
        return adapter.validate_python(arguments, strict=False)
    except ValidationError as error:
        bad_keys = [each["loc"][:-1] for each in error.errors() if each["loc"][-1:] == ("[key]",)]
        if not bad_keys:
            raise
    # Keys are text in JSON, and Pydantic does not take "1" for a 1 in a `Literal` or a plain `Enum`.
    arguments = copy.deepcopy(arguments)
    for *path, key in sorted(bad_keys, key=len, reverse=True):
        holder: Any = arguments
        for step in path:
            with contextlib.suppress(LookupError, TypeError):  # some steps name a branch of a union
                holder = holder[step]
        with contextlib.suppress(LookupError, TypeError, ValueError):
            parsed = json.loads(str(key))
            holder[parsed] = holder[key]
            del holder[key]
    return adapter.validate_python(arguments, strict=False)


def _fields_of(schema: Any) -> dict[str, tuple[str, str]]:
    """Each parameter's name and Pydantic core type, by the name of its property, which may be an alias."""
    found = {}
    for name, field in (schema["schema"] if schema["type"] == "definitions" else schema)["fields"].items():
        alias, kind = field.get("validation_alias"), field["schema"]
        while kind["type"] in ("default", "nullable"):
            kind = kind["schema"]
        while isinstance(alias, list):  # of several aliases, the schema shows the first
            alias = alias[0]
        found[alias or name] = name, kind["type"]
    return found


def _changes_values(schema: Any) -> bool:
    """Whether any part of a Pydantic core schema runs a validator, or changes the case or spaces of text."""
    if isinstance(schema, dict):
        if str(schema.get("type")).startswith("function-") or any(
            schema.get(key) is True for key in _TIDYING
        ):
            return True
        schema = list(schema.values())
    return isinstance(schema, list | tuple) and any(map(_changes_values, schema))


def _is_unpacked(annotation: Any) -> bool:
    return str(get_origin(annotation)) in ("typing.Unpack", str(Unpack))


def _as_key(annotation: Any, default: Any) -> Any:
    """An argument that is left out stays out, so that the function's own default applies, as it is."""
    if isinstance(default, FieldInfo):
        return Annotated[annotation, default]
    if default is Parameter.empty:
        return annotation
    if default is None and not _admits_none(annotation):  # `limit: int = None` is still often written
        annotation = annotation | None
    return NotRequired[annotation]


def _admits_none(annotation: Any) -> bool:
    if get_origin(annotation) is Annotated:
        return _admits_none(get_args(annotation)[0])
    return annotation in (Any, object, type(None))


def _describes_itself(key: Any) -> bool:
    """Whether a `Field` describes the parameter. A description that its type brings is less particular."""
    if isinstance(key, FieldInfo):
        return key.description is not None
    return get_origin(key) not in (list, set, dict, tuple) and any(map(_describes_itself, get_args(key)))


def _compiled(keys: dict[str, Any], rest: dict[str, Any]) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    adapter: TypeAdapter[Any] = TypeAdapter(typed_dict("Arguments", keys, **rest))
    schema = simplified(adapter.json_schema())
    json.dumps(schema, allow_nan=False)
    return adapter, schema


def _unsupported(offered: list[Parameter], keys: dict[str, Any], error: Exception) -> InvalidTool:
    """Pydantic does not say which parameter it stumbled on, so each is tried alone."""
    culprit = offered[-1].name
    for name, key in keys.items():
        try:
            _compiled({name: key}, {})
        except Exception as own:
            culprit, error = name, own
            break
    reason = str(error).partition("\n")[0].partition(". Set `arbitrary_types_allowed")[0].rstrip(".")
    return InvalidTool(
        f"parameter {culprit!r} has a type that a model cannot send as JSON ({reason}). Use str, int, float, "
        "bool, list, dict, an enum, a date, a dataclass or a Pydantic model, or fix the argument with "
        "functools.partial."
    )
