"""The settings of a test stack's worker: the project's own, on its test databases, and sending no mail.

A database that the test cannot share is refused when a tool first asks for it, and not at the start, so
that tools which use none work in any test.
"""

import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db.backends.signals import connection_created

from toolq.django import sandbox

_folder = Path(os.environ[sandbox.FOLDER])
_project = json.loads((_folder / sandbox.PROJECT).read_text())
_own = import_module(_project["settings"])
_unshared: dict[str, str] = {}
_MARK = "Mark the test with @pytest.mark.django_db(transaction=True)"


def _for_tests(alias: str, real: dict[str, Any]) -> dict[str, Any]:
    in_test: dict[str, Any] = _project["databases"].get(alias, {})
    name = in_test.get("NAME", "")
    if name == ":memory:" or "mode=memory" in name:
        _unshared[alias] = (
            "its test database is in the test's memory, where a worker cannot see it. "
            f'Give it a file: DATABASES["{alias}"]["TEST"] = {{"NAME": "test.db"}}'
        )
    elif not name or (name == str(real.get("NAME")) and name != str(real.get("TEST", {}).get("NAME"))):
        _unshared[alias] = (
            f"it has no test database. {_MARK}, naming any other than the default in `databases`"
        )
    else:
        return real | in_test | {"CONN_MAX_AGE": 0}  # or it could not be dropped, nor refused, later
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}


def _refuse_unshared(connection: Any, **_: Any) -> None:
    reason = _unshared.get(connection.alias)
    if not reason and connection.alias in json.loads((_folder / sandbox.IN_TRANSACTION).read_text()):
        reason = f"the test holds it in a transaction, whose rows a worker cannot see. {_MARK}"
    if reason:
        message = f"A tool was kept from the database {connection.alias!r}: {reason}, or use run_inline."
        (_folder / sandbox.REFUSAL).write_text(message)
        connection.connection.close()  # Django's own `close` leaves one in memory open
        connection.connection = None
        raise ImproperlyConfigured(message)


globals().update({name: getattr(_own, name) for name in dir(_own) if name.isupper()})
DATABASES = {alias: _for_tests(alias, real) for alias, real in getattr(_own, "DATABASES", {}).items()}
EMAIL_BACKEND = "django.core.mail.backends.locmem.EmailBackend"
connection_created.connect(_refuse_unshared)
