"""The scripted model as a provider, with no server between them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from toolq.core.message import Message
from toolq.orchestrator.providers.failures import failure_from, unusable
from toolq.orchestrator.providers.openai.reading import APIS, ReplyReader
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest, Reply
from toolq.settings import Settings
from toolq.testing.model import ScriptedModel
from toolq.testing.turns import Turn

_API = APIS["chat"]


class InlineModel(ScriptedModel):
    api = "chat"

    def __init__(self, settings: Settings, skip_time: Callable[[float], None]) -> None:
        super().__init__()
        self._settings, self._skip_time = settings, skip_time
        self.script_error: BaseException | None = None
        """What a turn that is a function has raised, such as a test's assertion."""

    def encode(self, message: Message, model: str) -> bytes:
        return _API.encode(message.body, message.state, model)

    async def ask(self, request: ModelRequest, on_text: Callable[[str], None]) -> Reply:
        try:
            response = await self.answer(f"/v1/{_API.path}", _API.request_body(request))
        except Exception as error:
            self.script_error = error
            raise ModelFailure(f"The script raised {error!r}") from None
        if response is None or response.cut:
            raise unusable("hung up.")
        body = b"".join(response.pieces)
        if response.status >= 300:
            raise failure_from(body.decode(errors="replace"), response.status)
        reader = ReplyReader(_API, request, self._settings.max_reply_bytes, self._settings.max_reply_values)
        reader.feed(body)
        return reader.reply()

    async def check(self, models: Sequence[str]) -> dict[str, int | None]:
        return dict.fromkeys(models)

    async def close(self) -> None:
        """It has no connection."""

    async def _hold(self, turn: Turn) -> None:
        self._skip_time(turn.delay)
        await super()._hold(replace(turn, delay=0))
