"""Finds out what a callable's parameters are, and gives their types in a form that Pydantic accepts."""

import dataclasses
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin

import typing_extensions

from toolq.tools.decorator import ToolContext

# The functional form takes any text as a key, so no parameter's name can clash with Pydantic's own.
typed_dict: Callable[..., Any] = typing_extensions.TypedDict  # type: ignore[assignment]


@dataclasses.dataclass(frozen=True, slots=True)
class Origin:
    """What lies under a callable's decorators and partials."""

    docstring: str
    namespace: dict[str, Any]
    fixed: frozenset[str]
    """The keywords that a partial has set. They are the author's, and often secret."""


def origin_of(function: Any) -> Origin:
    fixed: set[str] = set()
    docstring = None
    while True:
        if isinstance(function, functools.partial):
            fixed.update(function.keywords)
            docstring = docstring or vars(function).get("__doc__")
            function = function.func
        elif hasattr(function, "__wrapped__"):
            if function.__doc__ != functools.partial.__doc__:
                docstring = docstring or function.__doc__
            function = function.__wrapped__
        else:
            break
    if not (inspect.isroutine(function) or inspect.isclass(function)):
        docstring = function.__call__.__doc__ or docstring or function.__doc__
        function = inspect.unwrap(function.__call__)
    module = sys.modules.get(getattr(function, "__module__", ""))
    namespace = getattr(function, "__globals__", None) or getattr(module, "__dict__", {})
    text = inspect.cleandoc(docstring) if docstring else inspect.getdoc(function)
    return Origin(text or "", namespace, frozenset(fixed))


def resolved(annotation: Any, namespace: dict[str, Any], scope: Mapping[str, Any]) -> Any:
    """One annotation, evaluated alone, so that the others may name what only type checkers import."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    names = {"ToolContext": ToolContext, **namespace}
    return typing.get_type_hints(holder, names, dict(scope), include_extras=True)["value"]


def is_context(annotation: Any) -> bool:
    if get_origin(annotation) is Annotated:
        return is_context(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return any(is_context(member) for member in get_args(annotation))
    return annotation is ToolContext


def keys_of(dictionary: Any) -> dict[str, Any]:
    """A TypedDict's keys, each with a type that says whether it is required."""
    return {
        key: hint
        if get_origin(hint) in (Required, NotRequired)
        else (Required if key in dictionary.__required_keys__ else NotRequired)[hint]
        for key, hint in typing.get_type_hints(dictionary, include_extras=True).items()
    }


def support_typed_dicts(annotation: Any, seen: set[type]) -> None:
    """On Python 3.11 Pydantic refuses `typing.TypedDict`, so each one is pointed at a copy that it takes."""
    if sys.version_info >= (3, 12):
        return
    members = list(get_args(annotation))
    is_record = typing_extensions.is_typeddict(annotation) or dataclasses.is_dataclass(annotation)
    if isinstance(annotation, type) and is_record and annotation not in seen:
        seen.add(annotation)
        try:
            members += typing.get_type_hints(annotation).values()
        except NameError:
            return  # Pydantic has more places to look, and reports the name if it finds it in none
        if typing.is_typeddict(annotation):
            copy = typed_dict(annotation.__name__, keys_of(annotation))
            copy.__doc__ = annotation.__doc__
            hook = staticmethod(lambda _source, handler: handler.generate_schema(copy))
            annotation.__get_pydantic_core_schema__ = hook  # type: ignore[attr-defined]
    for member in members:
        support_typed_dicts(member, seen)
