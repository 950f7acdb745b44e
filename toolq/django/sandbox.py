"""Keeps a test stack's worker on the test databases: the test's end. `sandbox_settings` is the worker's."""

import json
import os
from pathlib import Path

from django.conf import ENVIRONMENT_VARIABLE
from django.db import connections

from toolq.core.errors import SetupError
from toolq.django import conf

FOLDER = "_TOOLQ_DJANGO_SANDBOX"
"""The variable that names the folder of these files, through which the two ends talk."""
PROJECT, IN_TRANSACTION, REFUSAL = "project.json", "in_transaction.json", "refusal.txt"

_ADDRESS = ("ENGINE", "NAME", "USER", "PASSWORD", "HOST", "PORT")


class Sandbox:
    def __init__(self, folder: Path, settings_module: str | None = None) -> None:
        if not (module := settings_module or os.environ.get(ENVIRONMENT_VARIABLE)):
            raise SetupError(
                "Django was set up with settings.configure(), which a stack's worker cannot repeat, so its "
                f"tools might reach a real database. Set {ENVIRONMENT_VARIABLE}, or use run_inline."
            )
        self._folder = folder
        databases = {
            each.alias: {key: str(each.settings_dict[key] or "") for key in _ADDRESS}
            for each in connections.all()
        }
        (folder / PROJECT).write_text(json.dumps({"settings": module, "databases": databases}))
        self.env = {ENVIRONMENT_VARIABLE: "toolq.django.sandbox_settings", FOLDER: str(folder)}
        self.env |= conf.worker_variables()
        self.note_transactions()

    def note_transactions(self) -> None:
        """Tell the worker which databases the running test holds in a transaction."""
        draft = self._folder / f"{os.urandom(4).hex()}.draft"
        draft.write_text(json.dumps([each.alias for each in connections.all() if each.in_atomic_block]))
        draft.rename(self._folder / IN_TRANSACTION)

    def raise_refusal(self) -> None:
        """Fail the test if a tool was kept from a database. In the job, that is only a failed call."""
        if (file := self._folder / REFUSAL).exists():
            reason = file.read_text()
            file.unlink()
            raise SetupError(reason)
