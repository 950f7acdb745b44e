"""`TOOLQ_MODELS_FILE`: the providers, and the models that jobs may name."""

import os
import re
import tomllib
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from toolq.core.errors import SetupError
from toolq.settings import OTHER_APIS, ModelApi, Seconds, Settings, check_web_address

DEFAULT_PROVIDER = "(default)"
"""The provider that `TOOLQ_MODEL_API` and its variables name."""

Dollars = Annotated[Decimal, Field(ge=0, le=1_000_000, allow_inf_nan=False)]
Text = Annotated[str, Field(min_length=1)]

_NAME = re.compile(r"[\w@][\w.:/@+-]{0,199}")
# Narrower than a shell's rule, so that a key which is pasted here is not repeated in an error.
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


def _variable(name: str) -> str:
    if not _VARIABLE.fullmatch(name):
        raise ValueError("must be a variable's name in capitals, such as OPENAI_API_KEY, and never the key")
    return name


def _in_any_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


class ProviderEntry(_Table):
    api: Annotated[ModelApi | None, BeforeValidator(_in_any_case)] = None
    base_url: Annotated[str | None, Field(repr=False, validate_default=True)] = None
    api_key_env: Annotated[str, AfterValidator(_variable)] | None = None
    timeout: Seconds | None = None

    @field_validator("base_url")
    @classmethod
    def _has_an_address(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url is None and "api" in info.data and info.data["api"] not in OTHER_APIS:
            raise ValueError(f"it is missing. Add it, or set `api` to one of: {', '.join(OTHER_APIS)}")
        return url if url is None else check_web_address(url)


class Price(_Table):
    """US dollars for a million tokens."""

    input: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None
    output: Dollars


class _ModelTable(_Table):
    provider: Text | None = None
    model: Text | None = None
    fallback: list[Text] = []
    price: Price | None = None


class _File(_Table):
    providers: dict[str, ProviderEntry] = {}
    models: dict[str, _ModelTable] = {}


@dataclass(frozen=True, slots=True)
class ModelEntry:
    name: str
    """As a job names it."""
    provider: str
    model: str
    """As its provider names it."""
    fallback: tuple[str, ...] = ()
    price: Price | None = None


@dataclass(frozen=True, slots=True)
class Models:
    providers: dict[str, ProviderEntry] = field(default_factory=dict)
    listed: dict[str, ModelEntry] = field(default_factory=dict)
    unlisted_price: Price | None = None

    def entry(self, name: str) -> ModelEntry:
        return self.listed.get(name) or ModelEntry(name, DEFAULT_PROVIDER, name, price=self.unlisted_price)

    def with_fallbacks(self, name: str) -> list[ModelEntry]:
        first = self.entry(name)
        return [first, *map(self.entry, first.fallback)]


def load_models(settings: Settings) -> Models:
    """Raises a `SetupError` that names each wrong entry. No value is quoted, since one may be a key."""
    if settings.models_file is None:
        return Models()
    path = Path(settings.models_file).expanduser()
    try:
        file = _File.model_validate(tomllib.loads(path.read_text("utf-8-sig"), parse_float=Decimal))
        problems = _wrong_names(file)
    except OSError as error:
        problems = [f"it cannot be read: {error.strerror}. Mend the path, or unset the variable."]
    except UnicodeDecodeError:
        problems = ["it is not UTF-8. Save it as that."]
    except tomllib.TOMLDecodeError as error:
        problems = [f"it is not TOML: {error}."]
    except ValidationError as error:
        problems = [_explained(problem) for problem in error.errors()]
    if problems:
        raise SetupError(os.linesep.join(f"TOOLQ_MODELS_FILE ({path}): {problem}" for problem in problems))
    listed = {
        name: ModelEntry(
            name, each.provider or DEFAULT_PROVIDER, each.model or name, tuple(each.fallback), each.price
        )
        for name, each in file.models.items()
    }
    return Models(file.providers, listed)


def _wrong_names(file: _File) -> list[str]:
    problems = [
        f"{kind}: {name[:50]!r} cannot be a name. Use letters, digits and . : / @ + - _"
        for kind, names in (("providers", file.providers), ("models", file.models))
        for name in names
        if not _NAME.fullmatch(name)
    ]
    for name, entry in file.models.items():
        if name.startswith("agent/"):
            problems.append(f"models.{name}: `agent/` names an agent. Choose another name.")
        if entry.provider and entry.provider not in file.providers:
            known = ", ".join(file.providers) or "none"
            problems.append(
                f"models.{name}.provider: add [providers.{entry.provider}], or name one of: {known}."
            )
        for position, other in enumerate(entry.fallback):
            if other not in file.models:
                known = ", ".join(each for each in file.models if each != name) or "none"
                problems.append(f"models.{name}.fallback: add [models.{other}], or name one of: {known}.")
            elif other in (name, *entry.fallback[:position]):
                problems.append(f"models.{name}.fallback: {other} would be tried twice. Take it out.")
    return problems


def _explained(problem: Any) -> str:
    place = [str(part) for part in problem["loc"]]
    tables: dict[str, type[_Table]] = {"providers": ProviderEntry, "models": _ModelTable}
    advice = problem["msg"].removeprefix("Value error, ") + "."
    if problem["type"] == "missing":
        advice = "it is missing. Add it."
    elif problem["type"] == "list_type":
        advice = 'it must be a list, such as ["spare"].'
    elif problem["type"] in ("model_type", "dict_type"):
        advice = "it must be a table, such as [models.smart] or price = { input = 2.0, output = 8.0 }."
    elif problem["type"] == "extra_forbidden":
        table = _File if len(place) == 1 else tables[place[0]] if len(place) == 3 else Price
        advice = f"there is no such field. Use: {', '.join(table.model_fields)}."
        if place[-1] in ("api_key", "key"):
            advice = "a key does not belong in this file. Put it in a variable, and name that in api_key_env."
        elif len(place) == 3 and isinstance(problem["input"], dict):
            advice += f' A name with a dot needs quotes: [{place[0]}."{place[1]}.{place[2]}"].'
    return f"{'.'.join(place)}: {advice}"
