from importlib import import_module
from typing import Any

from django.apps import AppConfig
from django.core import checks

from toolq.django import conf


class ToolqConfig(AppConfig):  # type: ignore[misc]
    name = "toolq.django"
    label = "toolq"
    verbose_name = "toolq"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # Before `ready`, since importing another app's models may already make a `Client`.
        conf.export_for_clients()

    def ready(self) -> None:
        import_module("toolq.django.transactions")  # the clients look for it
        checks.register(_check_settings)


def _check_settings(**_: Any) -> list[checks.Error]:
    return [checks.Error(problem, id="toolq.E001") for problem in conf.problems()]
