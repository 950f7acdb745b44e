"""The scripted model as a provider, with no server between them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from toolq.orchestrator.providers.openai.failures import failure_from, unusable
from toolq.orchestrator.providers.openai.reading import APIS, ReplyReader
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Reply
from toolq.settings import Settings
from toolq.testing.model import ScriptedModel
from toolq.testing.server import Responder, encoded
from toolq.testing.turns import Turn

_API = APIS["chat"]


class _Response(Responder):
    status: int | None = None
    """None if the model hung up."""
    body = b""

    def send(
        self, status: int, body: Any, headers: Mapping[str, str] | None = None, cut: bool = False
    ) -> None:
        self.status, self.body = None if cut else status, encoded(body)

    async def stream(self, events: Iterable[bytes], pace: float) -> None:
        self.send(200, b"".join(events))

    def close(self) -> None:
        self.status = None


class InlineModel(ScriptedModel):
    def __init__(self, settings: Settings, skip_time: Callable[[float], None]) -> None:
        super().__init__()
        self._settings, self._skip_time = settings, skip_time
        self.script_error: BaseException | None = None
        """What a turn that is a function has raised, such as a test's assertion."""

    def encode(self, message: dict[str, Any], raw: dict[str, Any] | None, model: str) -> bytes:
        return _API.encode(message, raw, model)

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        response = _Response()
        try:
            await self.answer(response, f"/v1/{_API.path}", _API.request_body(request))
        except Exception as error:
            self.script_error = error
            raise ModelFailure(f"The script raised {error!r}") from None
        if response.status is None:
            raise unusable("hung up.")
        if response.status >= 300:
            raise failure_from(response.body.decode(errors="replace"), response.status)
        reader = ReplyReader(_API, request, self._settings.max_reply_bytes, self._settings.max_reply_values)
        reader.feed(response.body)
        return reader.reply()

    async def check(self) -> list[str]:
        return [self._settings.model]

    async def close(self) -> None:
        """It has no connection."""

    async def _hold(self, turn: Turn) -> None:
        self._skip_time(turn.delay)
        await super()._hold(replace(turn, delay=0))
