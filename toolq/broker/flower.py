"""`toolq flower`: Celery's dashboard, read-only, on toolq's own exchanges."""

import logging
import os
import re
import signal
from typing import Any, NoReturn

from flower import command, urls
from flower.app import Flower
from redis import RedisError
from tornado.httpserver import HTTPServer
from tornado.options import options
from tornado.web import HTTPError

from toolq.broker.celery_app import create_app
from toolq.broker.publishers import BrokerUnavailable, RedisBroker, open_broker, refuse_wrong_broker
from toolq.core.errors import SetupError
from toolq.network import bind, is_loopback

log = logging.getLogger("toolq.flower")

# Kubernetes sets FLOWER_PORT=tcp://... wherever a service is called "flower".
_IGNORED_VARIABLES = ("FLOWER_PORT", "FLOWER_ADDRESS", "FLOWER_UNIX_SOCKET", "FLOWER_READ_ONLY")


class _FlowerBySentinel(Flower):  # type: ignore[misc]
    """For queues' lengths, Flower itself would ask only the first Sentinel, and read only database 0."""

    def __init__(self, broker: RedisBroker, **settings: Any) -> None:
        super().__init__(**settings)
        self._redis_broker = broker

    @property
    def broker_uri_with_password(self) -> str:
        try:
            return self._redis_broker.primary().urls()[0]
        except RedisError as error:  # whose text may hold the Sentinels' password
            raise HTTPError(503, "%s", f"The broker is away: {BrokerUnavailable(error)}") from None


def run_flower(broker_url: str, host: str, port: int) -> NoReturn:
    _read_options()
    if not options.basic_auth and not is_loopback(host):
        raise SetupError(
            f"Listening on {host} would show Flower to anyone who can reach it. "
            "Set FLOWER_BASIC_AUTH (as user:password), or leave out --host."
        )
    refuse_wrong_broker(broker_url)
    listener = bind(host, port)
    listener.listen(128)
    listener.setblocking(False)

    logging.getLogger("tornado.access").setLevel(logging.ERROR)
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)  # it warns while there is no worker
    settings = {"capp": create_app(broker_url), "options": options, **urls.settings}
    if isinstance(broker := open_broker(broker_url), RedisBroker) and broker.address.master:
        flower = _FlowerBySentinel(broker, **settings)
    else:
        flower = Flower(**settings)
    HTTPServer(flower, ssl_options=flower.ssl_options, xheaders=options.xheaders).add_socket(listener)
    for number in (signal.SIGTERM, signal.SIGINT):
        flower.io_loop.asyncio_loop.add_signal_handler(number, flower.stop)
    log.info("Flower is at %s, port %d.", host, port)
    flower.start()
    os._exit(0)  # a normal exit would join threads that wait for ever for a broker that is away


def _read_options() -> None:
    """Reads Flower's FLOWER_ variables, except those that say where it listens and what it may do."""
    for name, value in list(os.environ.items()):
        if name in _IGNORED_VARIABLES or (name.startswith("FLOWER_") and not value.strip()):
            del os.environ[name]
    try:
        command.apply_env_options()
    except ValueError as error:
        raise SetupError(f"A FLOWER_ variable has a value that Flower cannot read: {error}") from None
    options.read_only = True
    options.enable_events = False  # toolq's workers always send them
    if options.basic_auth:
        options.basic_auth = [entry.strip() for entry in options.basic_auth]
        if not all(re.fullmatch(r"[!-9;-~]+:[ -~]+", entry) for entry in options.basic_auth):
            raise SetupError("FLOWER_BASIC_AUTH must be user:password, in ASCII, with commas between users.")
    command.extract_settings()
