"""The Celery application of workers and Flower."""

from pathlib import Path
from typing import Any

from celery import Celery

from toolq.broker.address import RedisAddress


class _App(Celery):  # type: ignore[misc]
    """Connects to `url`, whereas the setting `broker_url` gives way to a user's CELERY_BROKER_URL.

    `broker_read_url` would do the same, but Celery 5.5 shows its password to Flower.
    """

    url: str

    def connection(self, hostname: str | None = None, *args: Any, **options: Any) -> Any:
        return super().connection(hostname or self.url, *args, **options)

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(url or self.url, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(url or self.url, **options)


def create_app(broker_url: str) -> Celery:
    # Users' tools import their own Celery applications and shared tasks, which must stay theirs.
    app = _App("toolq", set_as_current=False, fixups=[], backend="celery.backends.base:DisabledBackend")
    app.backend_cls = "celery.backends.base:DisabledBackend"
    on_files = broker_url.startswith("filesystem://")
    app.url, transport = _on_files(broker_url) if on_files else _on_redis(RedisAddress.parse(broker_url))
    app.conf.update(
        broker_url=app.url,
        **transport,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        control_exchange="toolq",
        event_exchange="toolqev",
        accept_content=["json"],
        task_ignore_result=True,
        worker_enable_prefetch_count_reduction=False,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_send_task_events=True,
    )
    return app


def _on_redis(address: RedisAddress) -> tuple[str, dict[str, Any]]:
    """Returns Kombu's URL, and the Celery settings that go with it."""
    options: dict[str, Any] = {
        "ack_emulation": False,
        "priority_steps": [0],
        "socket_timeout": 5,
        "socket_connect_timeout": 2,
        "socket_keepalive": True,
    }
    if address.master:
        options |= {"master_name": address.master, "sentinel_kwargs": address.sentinel_options}
    return ";".join(address.urls()), {
        "broker_use_ssl": address.tls or None,
        "broker_transport_options": options,
    }


def _on_files(broker_url: str) -> tuple[str, dict[str, Any]]:
    root = Path(broker_url.removeprefix("filesystem://"))
    for folder in ("messages", "control"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    options = {
        "data_folder_in": str(root / "messages"),
        "data_folder_out": str(root / "messages"),
        "control_folder": str(root / "control"),
        "polling_interval": 0.05,
    }
    return "filesystem://localhost/", {"broker_transport_options": options}
