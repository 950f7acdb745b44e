"""Imports a user's file or module, whatever it is called, without displacing a module that toolq needs."""

import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType

import toolq.workers
from toolq.core.errors import SetupError
from toolq.tools.options import InvalidTool
from toolq.workers.sources.failures import describe


def import_source(source: str) -> ModuleType:
    path = Path(os.path.abspath(os.path.expanduser(source)))
    is_name = not source.endswith(".py") and all(part.isidentifier() for part in source.split("."))
    if not is_name:
        path = path / "__init__.py" if path.is_dir() else path
        path = path if path.suffix else path.with_suffix(".py")
        if not (path.suffix == ".py" and path.is_file()):
            raise SetupError(f"There is no Python file {path}. Give a .py file's path, or a module's name.")
    importlib.invalidate_caches()
    try:
        return _import_name(source) if is_name else _import_file(path)
    except (Exception, SystemExit) as error:
        raise SetupError(_explained(source, error)) from error


def _import_name(name: str) -> ModuleType:
    top, *below = name.split(".")
    _search(Path.cwd())
    for local in (Path.cwd() / top / "__init__.py", Path.cwd() / f"{top}.py"):
        if top != "toolq" and local.is_file():
            top = _import_top(top, local).__name__
            break
    return importlib.import_module(".".join([top, *below]))


def _import_file(path: Path) -> ModuleType:
    top, names = path, [] if path.name == "__init__.py" else [path.stem]
    folder = path.parent
    while (folder / "__init__.py").is_file() and "." not in folder.name + path.stem:
        top, names, folder = folder / "__init__.py", [folder.name, *names], folder.parent
    for place in (folder, path.parent, Path.cwd()):
        _search(place)
    return importlib.import_module(".".join([_import_top(names[0], top).__name__, *names[1:]]))


def _search(folder: Path) -> None:
    # Last, so that a user's email.py or queue.py hides nothing that is installed.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _import_top(name: str, file: Path) -> ModuleType:
    """Imports the file under its own name, or under an alias if another module has that name."""
    if "." not in name and name != "__main__":
        found = importlib.util.find_spec(name)
        if found and found.origin and Path(found.origin).resolve() == file.resolve():
            return importlib.import_module(name)
    alias = f"{name.replace('.', '_')}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"
    if alias not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, file)
        assert spec is not None and spec.loader is not None  # the file's name ends in .py
        sys.modules[alias] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[alias]
            raise
    return sys.modules[alias]


def _explained(source: str, error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: {type(error).__name__}: {error.msg}. Mend that line."
    place = _place_of(error) or source
    if isinstance(error, InvalidTool):
        return f"{place}: {error}"
    if isinstance(error, SystemExit):
        return (
            f"{place}: the module exits as it is imported ({describe(error)}). "
            'Put code that runs it as a script under `if __name__ == "__main__":`.'
        )
    fix = "It must import without an error, as its tools are loaded."
    if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
        fix = f"Give a .py file's path, or the name of a module that can be imported from {Path.cwd()}."
    elif isinstance(error, ModuleNotFoundError):
        fix = f"Install it for {sys.executable}, or correct the import."
    elif isinstance(error, ImportError) and "relative import" in str(error):
        fix = "Add an __init__.py to each folder of its package, or give the module's dotted name."
    return f"{place}: {describe(error).rstrip('.')}. {fix}"


def _place_of(error: BaseException) -> str | None:
    """The innermost line of the user's own code, which is neither toolq's nor an installed library's."""
    ours = (
        os.path.dirname(toolq.__file__),
        os.path.dirname(os.path.dirname(__file__)),
        os.path.dirname(os.__file__),
    )
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(("<", *(each + os.sep for each in ours))) and (
            "site-packages" not in frame.filename
        ):
            return f"{frame.filename}, line {frame.lineno}"
    return None
