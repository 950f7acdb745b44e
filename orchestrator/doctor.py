"""`toolq doctor`: looks at each thing that a job needs, and says what to do about any that is wrong."""

import asyncio
import difflib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from pydantic import ValidationError
from sqlalchemy import make_url

from toolq.broker.address import RedisAddress, broker_name
from toolq.broker.messages import Delivery, Notice
from toolq.broker.publishers import BrokerUnavailable, open_broker
from toolq.core.errors import DatabaseUnavailable, SetupError
from toolq.orchestrator.providers.checks import check_providers
from toolq.settings import Settings, load_settings, variable_of
from toolq.store.engine import version
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.store.queries import health

_ORDER = ("settings", "database", "schema", "broker", "model", "workers", "loops")
_MODEL_SECONDS = 5
_SERVER_SECONDS = 10
_VARIABLES = [*map(variable_of, Settings.model_fields), "TOOLQ_URL", "TOOLQ_API_KEY"]
_MODEL_VARIABLES = {"OPENAI_API_KEY", "OPENAI_BASE_URL"}


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    message: str


def examine() -> list[Finding]:
    """Return one finding for each check. The checks run side by side, so the slowest sets the time."""
    settings, wrong, first = _check_settings()
    found = {"settings": first}

    def note(check: Callable[[Settings], Iterator[Finding]], name: str, variables: set[str]) -> None:
        # The default stands in for a wrong value, and is not an address that the user meant.
        if unusable := variables & wrong:
            found[name] = Finding(name, "skipped", f"Mend {' and '.join(sorted(unusable))} first.")
            return
        try:
            for finding in check(settings):
                found[finding.check] = finding
        except Exception as error:
            # A library's own words for a value that it cannot use may quote the value.
            message = f"{' or '.join(sorted(variables))} cannot be used ({type(error).__name__})."
            found[name] = Finding(name, "failed", message)

    broker = None if "TOOLQ_BROKER_URL" in wrong else broker_name(settings.broker_url)
    servers: dict[str, tuple[Callable[[Settings], Iterator[Finding]], str]] = {
        "database": (partial(_check_store, broker=broker), "TOOLQ_DATABASE_URL"),
        "broker": (_check_broker, "TOOLQ_BROKER_URL"),
    }
    threads = [
        threading.Thread(target=note, args=(check, name, {variable}), daemon=True)
        for name, (check, variable) in servers.items()
    ]
    for thread in threads:
        thread.start()
    note(_check_model, "model", _MODEL_VARIABLES)
    give_up_at = time.monotonic() + _SERVER_SECONDS
    for (name, (_, variable)), thread in zip(servers.items(), threads, strict=True):
        thread.join(max(0, give_up_at - time.monotonic()))
        if thread.is_alive():
            found[name] = Finding(name, "failed", f"{variable}: no answer in {_SERVER_SECONDS} seconds.")

    skipped = "It needs a working database with the current schema."
    findings = [found.get(name) or Finding(name, "skipped", skipped) for name in _ORDER]
    return [replace(finding, message=_masked(finding.message, settings)) for finding in findings]


def _check_settings() -> tuple[Settings, set[str], Finding]:
    """Return the settings with defaults in place of the wrong ones, and the wrong ones' names."""
    try:
        settings = load_settings()
    except SetupError as error:
        problems = " ".join(f"{line.rstrip('.')}." for line in str(error).splitlines())
        return *_usable_settings(), Finding("settings", "failed", problems)
    misspelt = [
        f"{name} is not a setting. Did you mean {close[0]}?"
        for name in sorted(os.environ)
        if name.startswith("TOOLQ_") and name not in _VARIABLES
        if (close := difflib.get_close_matches(name, _VARIABLES, cutoff=0.8))
    ]
    if misspelt:
        return settings, set(), Finding("settings", "warning", " ".join(misspelt))
    return settings, set(), Finding("settings", "ok", "All are valid.")


def _usable_settings() -> tuple[Settings, set[str]]:
    defaults: dict[str, Any] = {"webhook_url": None}  # it is checked with its secret, and not needed here
    try:
        return Settings(**defaults), set()
    except ValidationError as error:
        wrong = {variable_of(str(problem["loc"][0])) for problem in error.errors()}
    for name, field in Settings.model_fields.items():
        if variable_of(name) in wrong:
            defaults[str(field.validation_alias or name)] = field.default
    return Settings(**defaults), wrong


def _check_store(settings: Settings, broker: str | None) -> Iterator[Finding]:
    url = make_url(settings.database_url)
    on_file = url.get_backend_name() == "sqlite"
    try:
        revision = version.stored_revision(settings.database_url)
    except SetupError as error:
        yield Finding("database", "failed", str(error))
        return
    if on_file and not os.path.exists(url.database or ""):
        message = f"There is no {url.database}. Set TOOLQ_DATABASE_URL, or make it with `toolq migrate`."
        yield Finding("database", "failed", message)
        return
    yield Finding("database", "ok", f"{version.place_of(settings.database_url)}.")
    try:
        version.require_current(settings.database_url, revision)
    except SetupError as error:
        yield Finding("schema", "failed", str(error))
        return
    yield Finding("schema", "ok", f"At {revision}.")
    try:
        with closing(Store(settings.database_url, 1, _NoPublisher(broker), {})) as store:
            health.require_writes(store)
            fleet = registry.read_fleet(store, {})
    except DatabaseUnavailable as error:
        yield Finding("database", "failed", f"TOOLQ_DATABASE_URL: the database cannot be used: {error}")
        return
    yield _check_workers(fleet)
    if loops := fleet.processes["loop"]:
        yield Finding("loops", "ok", f"{loops} alive.")
    else:
        message = (
            "No model loop is alive, so no job will start. Run `toolq orchestrator`, without `--only api`."
        )
        yield Finding("loops", "failed", message)


def _check_workers(fleet: registry.Fleet) -> Finding:
    if losses := [tool.loss for tool in fleet.tools.values() if tool.loss]:
        return Finding("workers", "failed", " ".join(losses))
    if fleet.other_brokers:
        message = (
            f"Workers that listen on {_some(sorted(fleet.other_brokers))} get no calls from here. "
            "Give every process the same TOOLQ_BROKER_URL."
        )
        return Finding("workers", "warning" if fleet.processes["worker"] else "failed", message)
    if not (workers := fleet.processes["worker"]):
        return Finding(
            "workers", "failed", "No worker is alive, so no tool will run. Run `toolq worker TOOLS`."
        )
    if unserved := [name for name, tool in fleet.tools.items() if not tool.workers]:
        message = (
            f"{workers} alive, but none serves {_some(unserved)}. "
            "Run `toolq worker TOOLS` for each, or `toolq tools --remove NAME`."
        )
        return Finding("workers", "warning", message)
    return Finding("workers", "ok", f"{workers} alive, serving {_some(list(fleet.tools)) or 'no tools'}.")


def _check_broker(settings: Settings) -> Iterator[Finding]:
    url = settings.broker_url
    on_files = url.startswith("filesystem://")
    place = f"Files in {url.removeprefix('filesystem://')}" if on_files else RedisAddress.parse(url)
    try:
        open_broker(url).check(thoroughly=True)
    except (BrokerUnavailable, OSError) as error:
        yield Finding("broker", "failed", f"TOOLQ_BROKER_URL: {place} cannot be used: {error}")
    else:
        yield Finding("broker", "ok", f"{place}.")


def _check_model(settings: Settings) -> Iterator[Finding]:
    brief = settings.model_copy(update={"model_timeout": min(settings.model_timeout, _MODEL_SECONDS)})
    yield Finding("model", *asyncio.run(check_providers(brief)))


@dataclass
class _NoPublisher:
    """So that the database can be read whatever is wrong with the broker."""

    name: str | None

    def publish(self, deliveries: list[Delivery], notices: list[Notice]) -> None:
        pass


def _some(names: list[str], most: int = 8) -> str:
    shown = ", ".join(name[:100] for name in names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def _masked(message: str, settings: Settings) -> str:
    """A server may quote what it was sent. A short password such as `toolq` is also a word of the advice."""
    secrets = [urlsplit(settings.database_url).password or "", *settings.broker_passwords]
    secrets.append(settings.openai_api_key.get_secret_value() if settings.openai_api_key else "")
    hidden = sorted(
        {form for s in secrets for form in (s, unquote(s)) if len(form) >= 8}, key=len, reverse=True
    )
    return re.sub("|".join(map(re.escape, hidden)), "***", message) if hidden else message
