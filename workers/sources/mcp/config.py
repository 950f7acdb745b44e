"""Reads the `mcpServers` JSON that MCP clients share, with toolq's options in it."""

import difflib
import json
import os
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from toolq.core.errors import SetupError
from toolq.envfile import read_env_file
from toolq.tools.options import POLICY_RULES, InvalidTool, policy_from, suggestion
from toolq.workers.sources.failures import logger

_STDIO_KEYS = ("command", "args", "env", "envFile", "cwd")
_HTTP_KEYS = ("url", "headers")
_SERVER_KEYS = ("type", "disabled", "disabledTools", "includeTools", "prefix", "startup_timeout", "tools")
_TOOL_KEYS = ("name", "description", "disabled")
_TYPE_KEYS = ("type", "transport", "transportType")
# Other clients' keys that a shared file may have. None of them restricts a tool, so none need be obeyed.
_FOREIGN_KEYS = (
    *("alwaysAllow", "autoApprove", "trust", "description", "name", "comment", "dev", "gallery", "version"),
    *_TYPE_KEYS,
)
_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_VARIABLE = re.compile(
    r"\$\{(?:env:)?([^}]*?)(?::-([^}]*))?\}|(?<![A-Za-z0-9$])(\$\$?)([A-Za-z_]\w*)", re.ASCII
)
_KINDS = {dict: "an object, in { }", list: "a list, in [ ]", str: "a string", bool: "true or false"}


@dataclass(frozen=True, slots=True, repr=False)
class Stdio:
    command: str
    args: list[str]
    env: dict[str, str]
    cwd: str


@dataclass(frozen=True, slots=True, repr=False)
class Http:
    url: str
    headers: dict[str, str]


@dataclass(frozen=True, slots=True)
class Server:
    name: str
    transport: Stdio | Http
    prefix: str = ""
    startup_timeout: float = 60
    options: dict[str, Any] = field(default_factory=dict)
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each tool's own options, by the server's name for it."""
    disabled_tools: list[str] = field(default_factory=list)
    included_tools: list[str] = field(default_factory=lambda: ["*"])

    def serves(self, tool: str) -> bool:
        included = "*" in self.included_tools or tool in self.included_tools
        return included and tool not in self.disabled_tools and not self.tools.get(tool, {}).get("disabled")


def read_servers(path: Path) -> list[Server]:
    """The servers that are not disabled."""
    try:
        document = json.loads(_plain_json(path.read_bytes()), object_pairs_hook=_without_repeats)
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise SetupError(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}. "
            "Write JSON, with straight double quotes and a comma between entries."
        ) from None
    except UnicodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except InvalidTool as error:
        raise SetupError(f"{path}: {error}") from None

    entries = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(entries, dict):
        raise SetupError(f'{path} must have the form {{"mcpServers": {{"NAME": {{"command": ...}}}}}}.')
    for key in document:  # other clients keep their own settings here, so only toolq's are refused
        if difflib.get_close_matches(key, ["toolq", "tools", *POLICY_RULES], cutoff=0.8):
            raise SetupError(f"{path}: {key!r} does nothing at the top. Move it into a server's entry.")
    servers = []
    for name, entry in entries.items():
        try:
            if not _get(flat := _flattened(entry), "disabled", False):
                servers.append(_server(name, flat, _editor_variables(path) | dict(os.environ)))
                _ask_about_milliseconds(f"{path}: server {name!r}", entry.get("timeout"))
        except (InvalidTool, SetupError) as error:
            raise SetupError(f"{path}: server {name!r}: {error}") from None
    return servers


def _plain_json(data: bytes) -> str:
    """Editors allow comments and a last comma. They become spaces, so that an error keeps its place."""
    text = data.decode(json.detect_encoding(data))
    for extra in (_COMMENT, _LAST_COMMA):
        text = extra.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    return text


def _editor_variables(path: Path) -> dict[str, str]:
    folder = Path(os.path.abspath(path)).parent
    workspace = folder.parent if folder.name in (".vscode", ".cursor", ".roo") else folder
    return {
        "workspaceFolder": str(workspace),
        "workspaceFolderBasename": workspace.name,
        "userHome": os.path.expanduser("~"),
        "pathSeparator": os.sep,
        "/": os.sep,
    }


def _ask_about_milliseconds(place: str, timeout: float | None) -> None:
    """Warns of a timeout that looks like milliseconds, in which several other clients read the key."""
    if timeout and timeout % 1000 == 0:
        logger.warning(
            '%s: "timeout" is in seconds, so %d is %d minutes. Did you mean milliseconds? Then write %d. '
            'If not, move it under "toolq".',
            *(place, timeout, timeout / 60, timeout / 1000),
        )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON lets the last of two equal keys win, which could silently drop an approval."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result and result[key] != value:
            raise InvalidTool(f"{key!r} is set twice. Keep one.")
        if not key.startswith(("//", "_comment")):
            result[key] = value
    return result


def _flattened(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise InvalidTool(f"its entry must be {_KINDS[dict]}.")
    # Other clients list the tools to serve under "tools", where toolq has their options.
    direct = [
        ("includeTools" if key == "tools" and isinstance(value, list) else key, value)
        for key, value in entry.items()
        if key != "toolq"
    ]
    return _without_repeats([*direct, *_get(entry, "toolq", {}).items()])


def _get(entry: dict[str, Any], key: str, default: Any) -> Any:
    """The value, which must be of the same kind as its default."""
    value = entry.get(key)
    if value is not None and not isinstance(value, type(default)):
        raise InvalidTool(f"{key!r} must be {_KINDS[type(default)]}.")
    return default if value is None else value


def _check_keys(entry: dict[str, Any], known: tuple[str, ...], ignored: tuple[str, ...] = ()) -> None:
    for key in entry:
        if key not in (*known, *POLICY_RULES, *ignored):
            raise InvalidTool(f"there is no option {key!r}. {suggestion(key, (*known, *POLICY_RULES))}")


def _server(name: str, entry: dict[str, Any], variables: dict[str, str]) -> Server:
    _check_keys(entry, (*_STDIO_KEYS, *_HTTP_KEYS, *_SERVER_KEYS), _FOREIGN_KEYS)
    options = {key: value for key, value in entry.items() if key in POLICY_RULES}
    policy_from(options)
    tools = {}
    for tool, own in _get(entry, "tools", {}).items():
        try:
            tools[tool] = own = _flattened(own)
            _check_keys(own, _TOOL_KEYS)
            _get(own, "disabled", False)
            _get(own, "description", "")
        except InvalidTool as error:
            raise InvalidTool(f"tool {tool!r}: {error}") from None
    startup_timeout = entry.get("startup_timeout", 60)
    accepts, wanted = POLICY_RULES["timeout"]
    if not accepts(startup_timeout):
        raise InvalidTool(f"startup_timeout is {startup_timeout!r}. Make it {wanted}.")
    prefix, disabled = _get(entry, "prefix", ""), _get(entry, "disabledTools", [])
    included = _get(entry, "includeTools", ["*"])
    if not all(isinstance(tool, str) for tool in included):
        raise InvalidTool('a list of tools must hold only their names, or "*".')
    transport = _transport(entry, variables)
    return Server(name, transport, prefix, startup_timeout, options, tools, disabled, included)


def _transport(entry: dict[str, Any], variables: dict[str, str]) -> Stdio | Http:
    expanded = partial(_expanded, variables)
    command, url = (expanded(key, _get(entry, key, "")).strip() for key in ("command", "url"))
    if bool(command) == bool(url):
        raise InvalidTool('give either "command", to start a server, or "url", to reach a running one.')
    given, other_keys = ("command", _HTTP_KEYS) if command else ("url", _STDIO_KEYS)
    for key in other_keys:
        if entry.get(key):
            raise InvalidTool(f"{key!r} does nothing beside {given!r}. Remove it.")
    for key in _TYPE_KEYS:
        kind = re.sub("[-_]", "", _get(entry, key, "").lower())
        if kind and kind not in (("stdio", "local") if command else ("http", "streamablehttp", "remote")):
            raise InvalidTool(
                f'{key} is {entry[key]!r}, but toolq speaks "stdio" to a command and "http" '
                "(streamable HTTP) to a url. A server's streamable HTTP address usually ends in /mcp."
            )

    if command:
        env = {name: expanded(f"env.{name}", value) for name, value in _get(entry, "env", {}).items()}
        if env_file := expanded("envFile", _get(entry, "envFile", "")):
            env = read_env_file(Path(os.path.expanduser(env_file))) | env
        # The server's own variables count too, as they would in a shell that `args` start.
        args = [_expanded(env | variables, "args", each) for each in _get(entry, "args", [])]
        cwd = os.path.abspath(os.path.expanduser(expanded("cwd", _get(entry, "cwd", ""))))
        return Stdio(os.path.expanduser(command), args, env, cwd)
    if not url.lower().startswith(("http://", "https://")):
        raise InvalidTool('"url" must start with http:// or https://.')
    headers = {}
    for name, value in _get(entry, "headers", {}).items():
        headers[name] = value = expanded(f"headers.{name}", value).strip()
        if not (value.isascii() and value.isprintable()):  # the HTTP library's own error would quote it
            raise InvalidTool(f"the header {name!r} must be one line of ASCII text.")
    return Http(url, headers)


def _expanded(variables: dict[str, str], key: str, value: Any) -> str:
    def variable(match: re.Match[str]) -> str:
        name, default, dollars, bare = match.groups()
        # A lower-case word that names no variable is ordinary text, such as OData's `$top`.
        if dollars == "$$" or (bare and not bare.isupper() and bare not in variables):
            return f"${bare}"
        name = bare or name
        if default is not None:
            return variables.get(name) or str(default)
        if name.startswith("input:"):
            instead = re.sub(r"\W", "_", name.removeprefix("input:")).upper()
            raise InvalidTool(
                f"{key} uses ${{{name}}}, which an editor asks its user for. A worker cannot ask: "
                f"write ${{env:{instead}}}, and export {instead} or put it in .env."
            )
        if name not in variables:
            escape = " To pass a $ on as text, write $$." if bare else ""
            raise InvalidTool(f"{key} uses {match[0]}, which is not set. Export it, or use .env.{escape}")
        return variables[name]

    if isinstance(value, int | float):
        return json.dumps(value)
    if not isinstance(value, str):
        raise InvalidTool(f"{key} must hold only strings.")
    return _VARIABLE.sub(variable, value)
