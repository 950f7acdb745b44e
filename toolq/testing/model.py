"""A model server that follows scripts."""

import asyncio
import os
import re
import threading
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

from toolq.testing import other_apis, replies, rules
from toolq.testing.server import Response, Server
from toolq.testing.turns import AnyTurn, Call, Disconnect, HttpError, Turn, resolve

_GATE_POLL_SECONDS = 0.005
_CHAT, _RESPONSES = "/v1/chat/completions", "/v1/responses"
# The pattern of each API's path, with the writers of its whole reply and of its stream.
_APIS = {
    _CHAT: (replies.chat_reply, replies.chat_events),
    _RESPONSES: (replies.responses_reply, replies.responses_events),
    "/v1/messages": (other_apis.anthropic_reply, other_apis.anthropic_events),
    r"/v1beta/models/.+:(streamG|g)enerateContent": (other_apis.google_reply, other_apis.google_events),
    r"/model/.+/converse(-stream)?": (other_apis.bedrock_reply, other_apis.bedrock_events),
}


@dataclass(frozen=True, slots=True)
class Request:
    body: dict[str, Any]
    at: float
    """When it arrived, by `time.time()`."""
    path: str


@dataclass(slots=True)
class _Script:
    turns: tuple[AnyTurn, ...]
    requests: list[Request] = field(default_factory=list)
    failures_sent: Counter[int] = field(default_factory=Counter)

    def next_turn(self, position: int, results: list[str]) -> Turn | HttpError | Disconnect:
        turn = resolve(self.turns[min(position, len(self.turns) - 1)], results)
        if isinstance(turn, Turn) and (sent := self.failures_sent[position]) < len(turn.failures):
            self.failures_sent[position] += 1
            return resolve(turn.failures[sent], results)
        return turn


class ScriptedModel:
    """A real server on a loopback port, for every API that toolq speaks, streamed or not.

        with ScriptedModel() as model:
            prompt = model.script(call("add", a=1, b=2), "It is 3.")

    Point `OPENAI_BASE_URL` at `model.url`, and give `prompt` as a job's input.
    """

    def __init__(self, port: int = 0) -> None:
        self.refused: list[str] = []
        """Why each request that a real provider would refuse got its 400."""
        self._port = port
        self._server: Server | None = None
        self._scripts: dict[str, _Script] = {}
        self._gates: dict[threading.Event, asyncio.Task[None]] = {}

    def __enter__(self) -> Self:
        self._server = Server(self.answer, self._port)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._server:
            self._server.stop()
        self._server = None

    @property
    def url(self) -> str:
        """The base URL, ending in `/v1`."""
        if self._server is None:
            raise RuntimeError("The model is not running. Use it as: with ScriptedModel() as model: ...")
        return f"http://127.0.0.1:{self._server.port}/v1"

    def script(self, *turns: AnyTurn, prompt: str | None = None) -> str:
        """The prompt to which the model replies with these turns in order, the last one repeating.

        A turn is a `call(...)`, a list of calls, the answer as a `str`, a `Turn`, an `HttpError` or a
        `Disconnect`. It may also be a function that makes one from the list of tool results so far, which
        runs in the server's thread and must not block.
        """
        if not turns:
            raise ValueError("A script needs at least one turn.")
        for turn in turns:
            if not callable(turn):
                resolve(turn, [])  # a mistake is raised here, in the test that made it
        if prompt is None:
            prompt = f"Follow script {os.urandom(8).hex()}."
        self._scripts[prompt] = _Script(turns)
        return prompt

    def requests(self, prompt: str) -> list[Request]:
        """The requests received for this script so far, oldest first."""
        return list(self._scripts[prompt].requests)

    async def answer(self, path: str, content: bytes) -> Response | None:
        """Answers one request, or returns None to hang up. It needs no running server."""
        if path in ("/v1/models", "/v1beta/models"):
            model = {"id": "scripted", "object": "model", "created": 0, "owned_by": "toolq"}
            return Response.of(200, {"object": "list", "data": [model]})
        if (api := next((each for each in _APIS if re.fullmatch(each, path)), None)) is None:
            return Response.error(404, f"The scripted model has no route {path}.")
        try:
            body = rules.strict_json(content.decode())
            read = rules.messages_of_responses if api == _RESPONSES else other_apis.messages_of
            messages = body["messages"] if api == _CHAT else read(body)
            script, later = self._find_script(messages)
            if script:
                script.requests.append(Request(body, time.time(), path))
            if api == _CHAT:
                rules.check_chat(body)
            elif api == _RESPONSES:
                rules.check_responses(body, messages)
            else:
                rules.check_history(messages)
        except (rules.BadRequest, ValueError, LookupError, TypeError, AttributeError) as error:
            malformed = f"The request is malformed: {type(error).__name__}: {error}"
            self.refused.append(str(error) if isinstance(error, rules.BadRequest) else malformed)
            return Response.error(400, self.refused[-1])
        if script is None:
            advice = "No user message is a scripted prompt. Send the one that model.script(...) returns."
            return Response.error(400, advice)

        results = [rules.text_of(message["content"]) for message in later if message["role"] == "tool"]
        turn = script.next_turn(sum(message["role"] == "assistant" for message in later), results)
        if isinstance(turn, Disconnect):
            return None
        if isinstance(turn, HttpError):
            if turn.body is None:
                return Response.error(turn.status, f"A scripted {turn.status}.", turn.headers)
            return Response.of(turn.status, turn.body, turn.headers)
        await self._hold(turn)
        turn = self._with_childrens_scripts(turn)
        whole, events = _APIS[api]
        reply = whole(body, turn, replies.message_of(turn, results))
        if body.get("stream") or path.endswith((":streamGenerateContent", "-stream")):
            return Response.stream(events(body, turn, reply), turn.pace)
        return Response.of(200, reply, cut=turn.cut)

    def _with_childrens_scripts(self, turn: Turn) -> Turn:
        calls = [
            Call(each.name, {"input": self.script(*each.childs_turns)}) if each.childs_turns else each
            for each in ([turn.calls] if isinstance(turn.calls, Call) else turn.calls)
        ]
        return replace(turn, calls=calls)

    def _find_script(self, messages: list[dict[str, Any]]) -> tuple[_Script | None, list[dict[str, Any]]]:
        """The script of the newest scripted prompt, and the messages after that prompt."""
        for index in reversed(range(len(messages))):
            if messages[index]["role"] in ("user", "system"):
                content = messages[index].get("content")
                parts = content if isinstance(content, list) else []
                for text in (rules.text_of(content), *(rules.text_of([part]) for part in parts)):
                    if script := self._scripts.get(text):
                        return script, messages[index + 1 :]
        return None, []

    async def _hold(self, turn: Turn) -> None:
        if turn.gate and not turn.gate.is_set():
            # One watcher for each gate, however many requests wait at it.
            if turn.gate not in self._gates:
                self._gates[turn.gate] = asyncio.create_task(self._watch(turn.gate))
            await asyncio.shield(self._gates[turn.gate])
        if turn.delay:
            await asyncio.sleep(turn.delay)

    async def _watch(self, gate: threading.Event) -> None:
        try:
            while not gate.is_set():
                await asyncio.sleep(_GATE_POLL_SECONDS)
        finally:
            del self._gates[gate]
