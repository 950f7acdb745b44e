"""Files of variables, such as the `.env` in the working folder."""

import re
from io import StringIO
from pathlib import Path

from dotenv import dotenv_values, load_dotenv
from dotenv.parser import parse_stream

from toolq.core.errors import SetupError


def load_env_file(path: Path = Path(".env")) -> None:
    """Add its variables to the environment, where tools and libraries see them too. Set ones win."""
    if path.is_file():
        load_dotenv(stream=_checked(path))


def read_env_file(path: Path) -> dict[str, str]:
    return {name: value for name, value in dotenv_values(stream=_checked(path)).items() if value is not None}


def _checked(path: Path) -> StringIO:
    """python-dotenv would pass over a line that it cannot read."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        text = None
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None
    if text is None or "\0" in text:
        raise SetupError(f"{path} is not UTF-8 text. Save it again as UTF-8.")
    for binding in parse_stream(StringIO(text)):
        if binding.error or _is_garbled_setting(binding.key or ""):
            read = binding.original.string  # which starts with the blank lines above it
            line = binding.original.line + read.removesuffix(read.lstrip()).count("\n")
            raise SetupError(f"{path}, line {line}: write it as NAME=value, with nothing else in the name.")
    return StringIO(text)


def _is_garbled_setting(name: str) -> bool:
    """Such as `$env:TOOLQ_API_KEYS`, which would leave the API open. Other programs' names may be odd."""
    return ("TOOLQ_" in name or "OPENAI_" in name) and not re.fullmatch(r"[\w.-]+", name)
