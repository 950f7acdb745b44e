"""What `toolq doctor` says of the providers."""

import asyncio
import re
from typing import Literal

from toolq.core.errors import SetupError
from toolq.orchestrator.providers import open_provider
from toolq.orchestrator.providers.models_file import DEFAULT_PROVIDER, ModelEntry, Models, load_models
from toolq.orchestrator.providers.types import ModelFailure
from toolq.settings import OTHER_APIS, Settings

Verdict = tuple[Literal["ok", "warning", "failed"], str]

_WORST_FIRST = ("failed", "warning", "ok")
_NAMES_SHOWN = 8
_LEAST_CONTEXT = 16_000


async def check_providers(settings: Settings) -> Verdict:
    """The worst status among them, and a sentence on each."""
    try:
        models = load_models(settings)
    except SetupError as error:
        return "failed", " ".join(str(error).splitlines())
    entries = [models.entry(name) for name in dict.fromkeys([settings.model, *models.listed])]
    names = list(dict.fromkeys([*(entry.provider for entry in entries), *models.providers]))
    verdicts = await asyncio.gather(*(_check(settings, models, name, entries) for name in names))
    worst = min((status for status, _ in verdicts), key=_WORST_FIRST.index)
    if settings.models_file is None:
        return verdicts[0]
    return worst, " ".join(f"{name}: {message}" for name, (_, message) in zip(names, verdicts, strict=True))


async def _check(settings: Settings, models: Models, name: str, entries: list[ModelEntry]) -> Verdict:
    own = [entry for entry in entries if entry.provider == name]
    is_default = name == DEFAULT_PROVIDER
    if is_default and not settings.has_default_provider:
        advice = "Set OPENAI_API_KEY, or OPENAI_BASE_URL for a local server."
        if settings.models_file is None:
            return "failed", f"No model is set, so jobs will fail. {advice}"
        return "failed", f"No provider serves {own[0].name}. Give it one in TOOLQ_MODELS_FILE. Or: {advice}"
    try:
        provider = open_provider(settings, *() if is_default else (name, models.providers[name]))
    except SetupError as error:
        return "failed", str(error)
    try:
        served = await provider.check(list(dict.fromkeys(entry.model for entry in own)))
    except ModelFailure as failure:
        place = "OPENAI_BASE_URL and OPENAI_API_KEY" if is_default else "its base_url and its key"
        if is_default and (other := OTHER_APIS.get(provider.api)):
            place = f"{other.url_variable} and {other.key_variables[0]}"
        return "failed", f"Check {place}. {failure.message}"
    finally:
        await provider.close()

    for entry in own:
        # Google lists a name with a prefix, Ollama with a tag, and Anthropic with a date.
        pattern = re.compile(rf"(models/)?{re.escape(entry.model)}(:latest|-\d{{8}})?")
        if (listed := next(filter(pattern.fullmatch, served), None)) is None:
            # No failure: Azure's deployments are not in the list, and llama.cpp takes any name.
            place = f"models.{entry.name}" if entry.name in models.listed else "TOOLQ_MODEL"
            shown = ", ".join(each[:100] for each in list(served)[:_NAMES_SHOWN]) or "none"
            more = f" and {len(served) - _NAMES_SHOWN} more" if len(served) > _NAMES_SHOWN else ""
            return (
                "warning",
                f"The server answers, but does not list {place}, {entry.model}. It lists {shown}{more}.",
            )
        if (context := served[listed]) and context < _LEAST_CONTEXT:
            return (
                "warning",
                f"Ollama gives {entry.model} a context of {context:,} tokens, which is too small for tools, "
                "and it drops the rest of a request in silence. Start it with OLLAMA_CONTEXT_LENGTH=32768.",
            )
    has = ", ".join(dict.fromkeys(entry.model for entry in own))
    return "ok", f"The server answers, and has {has}." if has else "The server answers."
