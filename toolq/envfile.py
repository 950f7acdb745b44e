"""The `.env` file in the working folder."""

from pathlib import Path

from dotenv import load_dotenv
from dotenv.parser import parse_stream

from toolq.core.errors import SetupError


def load_env_file(path: Path = Path(".env")) -> None:
    """Add its variables to the environment, where tools and libraries see them too. Set ones win."""
    if not path.is_file():
        return
    try:
        with path.open(encoding="utf-8-sig") as file:
            for binding in parse_stream(file):
                if binding.error:
                    raise SetupError(f"{path}, line {binding.original.line}: write it as NAME=value.")
        load_dotenv(path, encoding="utf-8-sig")
    except ValueError:
        raise SetupError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from None
