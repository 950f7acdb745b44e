"""The part of reading a reply that is the same for both APIs."""

import secrets
import string
from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple

from toolq.core.jsontext import well_formed
from toolq.core.usage import Usage
from toolq.orchestrator.providers.openai.arguments import (
    UnreadableArguments,
    as_sent,
    for_replay,
    read_arguments,
)
from toolq.orchestrator.providers.openai.portable_messages import PORTABLE_ID, function_call, valid_name
from toolq.orchestrator.providers.openai.wire import TooDeep, as_dict, as_text, cleaned, joined
from toolq.orchestrator.providers.types import Bill, RequestedCall

FILTERED = "The provider's content filter stopped the reply."
_MAX_TOKENS = 100_000_000
_MAX_DOLLARS = 100_000


class SentCall(NamedTuple):
    id: Any
    name: Any
    arguments: Any


def read_turn(
    text: str, sent_calls: Iterable[SentCall], used_ids: Container[str]
) -> tuple[dict[str, Any], list[RequestedCall]]:
    """The assistant's message, valid to replay, and the calls that it asks for."""
    calls: list[RequestedCall] = []
    replayed: dict[str, dict[str, Any]] = {}
    for call_id, sent_name, sent in sent_calls:
        while not (
            isinstance(call_id, str)
            and PORTABLE_ID.fullmatch(call_id)
            and call_id not in replayed
            and call_id not in used_ids
        ):
            call_id = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))
        name = well_formed(as_text(sent_name).strip())
        try:
            arguments = read_arguments(sent)
        except UnreadableArguments as problem:
            calls.append(RequestedCall(call_id, name, None, as_sent(sent), str(problem)))
            replayed[call_id] = function_call(call_id, valid_name(name), "{}")
        else:
            calls.append(RequestedCall(call_id, name, arguments))
            replayed[call_id] = function_call(call_id, valid_name(name), for_replay(sent, arguments))
    if not calls:
        return {"role": "assistant", "content": text}, calls
    return {"role": "assistant", "content": text or None, "tool_calls": list(replayed.values())}, calls


def raw_of(api: str, model: str, **parts: Any) -> dict[str, Any] | None:
    """What to echo to the model, marked as its own."""
    if not any(parts.values()):
        return None
    try:
        return {"api": api, "model": model, **cleaned(parts)}
    except TooDeep:
        return None


def read_bill(body: dict[str, Any]) -> Bill:
    usage = as_dict(body.get("usage"))
    read = _count(usage.get("prompt_tokens") or usage.get("input_tokens"))
    written = _count(usage.get("completion_tokens") or usage.get("output_tokens"))
    # Some providers count thinking only in the total, and bill it as output.
    written = max(written, _count(usage.get("total_tokens")) - read)
    of_input = as_dict(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    of_output = as_dict(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    cached = min(_count(of_input.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")), read)
    stored = _count(of_input.get("cache_write_tokens") or usage.get("cache_creation_input_tokens"))
    thought = min(_count(of_output.get("reasoning_tokens")), written)
    tokens = Usage(read, written, cached, thought, cache_write_tokens=min(stored, read - cached))
    dollars = _dollars(usage.get("cost"))
    if dollars is not None and usage.get("is_byok"):  # OpenRouter's `cost` is then only its own fee
        dollars += _dollars(as_dict(usage.get("cost_details")).get("upstream_inference_cost")) or 0
    return Bill(tokens, as_text(body.get("service_tier"))[:50] or None, dollars)


def _dollars(sent: Any) -> float | None:
    cost = as_dict(sent).get("total_cost", sent)  # Perplexity lists the parts too
    return cost if type(cost) in (int, float) and 0 <= cost <= _MAX_DOLLARS else None


def _count(sent: Any) -> int:
    try:
        count = 0 if isinstance(sent, bool) else int(sent)
    except (TypeError, ValueError, OverflowError):
        return 0
    return count if 0 <= count <= _MAX_TOKENS else 0


class LiveText:
    """Streamed text, passed on in well-formed pieces and kept whole."""

    def __init__(self, on_text: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._pieces: list[str] = []
        self._half_pair = ""

    def add(self, piece: str) -> None:
        piece, self._half_pair = self._half_pair + piece, ""
        if "\ud800" <= piece[-1:] <= "\udbff":
            piece, self._half_pair = piece[:-1], piece[-1]
        if piece:
            self._pieces.append(piece if piece.isascii() else joined([piece]))
            self._on_text(self._pieces[-1])

    def whole(self) -> str:
        return "".join(self._pieces)
