"""What toolq reads from Django's settings. `TOOLQ = {...}` gives defaults for its environment variables."""

import json
import os
import sys
from collections.abc import Mapping
from difflib import get_close_matches

from django.apps import apps
from django.conf import settings
from django.utils.module_loading import module_has_submodule

from toolq.core.errors import SetupError

IMPORT_PATH = "_TOOLQ_DJANGO_PATH"

_WHOLE_NAMES = ("TOOLQ_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "AWS_", "MISTRAL_")
_FOR_CLIENTS = ("TOOLQ_URL", "TOOLQ_API_KEY")
_exported: dict[str, str] = {}


def export_for_clients() -> None:
    """The others stay out of a web process, whose own OpenAI client would take them for its own."""
    _export({name: value for name, value in _variables().items() if name in _FOR_CLIENTS})


def export_for_command() -> None:
    """All of them, below the environment and `.env`. The command's child processes inherit them."""
    from toolq.envfile import load_env_file

    if found := problems():
        raise SetupError(os.linesep.join(found))
    for name, value in _exported.items():
        if os.environ.get(name) == value:
            del os.environ[name]
    load_env_file()
    _export(_variables())


def worker_variables() -> dict[str, str]:
    """With these, a worker's processes set Django up as this one has, and wrap each call."""
    path = json.dumps([os.path.abspath(folder) for folder in sys.path])
    variables = {"_TOOLQ_WORKER_HOOKS": "toolq.django.hooks", IMPORT_PATH: path}
    servers = [each for each in settings.DATABASES.values() if "sqlite" not in each.get("ENGINE", "")]
    if not (servers and all(each.get("OPTIONS", {}).get("pool") for each in servers)):
        # Each shared call holds a connection, and the site needs the rest of PostgreSQL's 100.
        variables["_TOOLQ_SHARED_CONCURRENCY"] = "20"
    return variables


def tools_modules() -> list[str]:
    return [
        f"{app.name}.tools"
        for app in apps.get_app_configs()
        if app.name != __package__ and module_has_submodule(app.module, "tools")
    ]


def problems() -> list[str]:
    from toolq.settings import OTHER_APIS, Settings, variable_of

    given = getattr(settings, "TOOLQ", {})
    if not isinstance(given, Mapping):
        return ['TOOLQ must be a dict, such as TOOLQ = {"DATABASE_URL": "postgresql://..."}.']
    known = [
        name.removeprefix("TOOLQ_") for name in (*map(variable_of, Settings.model_fields), *_FOR_CLIENTS)
    ]
    known += [name for api in OTHER_APIS.values() for name in (api.url_variable, *api.key_variables)]
    found = []
    for key, value in given.items():
        name = _variable_for(key).removeprefix("TOOLQ_")
        if name not in known:
            close = get_close_matches(name, known, n=1)
            fix = f"Did you mean {close[0]!r}?" if close else "Its keys are toolq's variables, less TOOLQ_."
            found.append(f"TOOLQ has no setting {key!r}. {fix}")
        elif isinstance(value, Mapping):
            found.append(f"TOOLQ[{key!r}] is a dict. Give it the text that its variable would have.")
    return found


def _variables() -> dict[str, str]:
    given = getattr(settings, "TOOLQ", {})
    items = given.items() if isinstance(given, Mapping) else ()
    return {_variable_for(key): _text_of(value) for key, value in items if value is not None}


def _variable_for(key: object) -> str:
    name = str(key).upper()
    return name if name.startswith(_WHOLE_NAMES) else f"TOOLQ_{name}"


def _text_of(value: object) -> str:
    if isinstance(value, list | tuple | set):
        return ",".join(map(str, value))
    return str(value)


def _export(variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if not os.environ.get(name, "").strip():  # toolq takes an empty variable as unset
            os.environ[name] = _exported[name] = value
