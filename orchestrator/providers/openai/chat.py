"""The Chat Completions API: its requests, and its whole replies."""

import re
from typing import Any

from toolq.core.jsontext import well_formed
from toolq.core.model_failure import FailureKind
from toolq.orchestrator.providers.failures import failure_from, unusable
from toolq.orchestrator.providers.openai import output
from toolq.orchestrator.providers.openai.params import chat_fields
from toolq.orchestrator.providers.openai.portable_messages import (
    MISTRAL_MODEL,
    calls_in,
    own_raw,
    portable,
    refusal_in,
    text_of,
)
from toolq.orchestrator.providers.openai.replies import FILTERED, SentCall, raw_of, read_turn
from toolq.orchestrator.providers.openai.wire import as_dict, as_dicts, as_text, body_with, dump, parse
from toolq.orchestrator.providers.structured import schema_wanted_by
from toolq.orchestrator.providers.types import ModelRequest, Reply

ECHOED = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")
_SIGNS_CALLS = re.compile(r"gemini-(?![12]\b)", re.IGNORECASE)
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# Groq serves DeepSeek's R1, and refuses the field.
_WANTS_REASONING = re.compile(r"deepseek(?!.*r1)", re.IGNORECASE)
_RESULT, _ASSISTANT = b'{"role":"tool"', b'{"role":"assistant"'
_TRUNCATED = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_FILTERED = (
    "content_filter",
    "refusal",
    "safety",
    "recitation",
    "prohibited_content",
    "blocklist",
    "spii",
    "image_safety",
    "guardrail",
    "sensitive",
)
_FINISHED = ("", "stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "eos", "eos_token")
_BROKEN = re.compile("error|abort|insufficient|malformed|unexpected|missing|other|pause")


def encode(message: dict[str, Any], raw: dict[str, Any] | None, model: str) -> bytes:
    result = portable(message, model)
    if result["role"] == "tool" and isinstance(result["content"], list):
        return _result_with_files(result)
    calls = result.get("tool_calls", ())
    if own := own_raw(raw, "chat", model):
        result |= own["message"]
        for call, extra in zip(calls, own["calls"], strict=False):
            if extra:
                call["extra_content"] = extra
    # These refuse a call without their own reasoning, as another model's is, but take a stand-in.
    if calls and _SIGNS_CALLS.search(model):
        calls[0].setdefault("extra_content", _NO_SIGNATURE)
    if calls and _WANTS_REASONING.search(model):
        result.setdefault("reasoning_content", "")
    return dump(result)


def _result_with_files(result: dict[str, Any]) -> bytes:
    """A tool's message can hold only text, so its files get a user's message, after a line end."""
    files = [part for part in as_dicts(result["content"]) if part.get("type", "text") != "text"]
    if not files:
        return dump(result)
    note = {"type": "text", "text": f"These files are the result of the tool call {result['tool_call_id']}."}
    text = text_of(result["content"]) or "The files follow."
    return dump(result | {"content": text}) + b"\n" + dump({"role": "user", "content": [note, *files]})


def _in_accepted_order(request: ModelRequest) -> list[bytes]:
    """Files come after all of a step's results. Mistral lets only the assistant speak after a result."""
    items = list(request.history if request.with_state else map(_without_state, request.history))
    if b"\n" in b"".join(items):  # which parts a result from its files
        items = _with_files_after_results(items)
    if MISTRAL_MODEL.search(request.model):
        for index in reversed(range(1, len(items))):
            if items[index - 1].startswith(_RESULT) and not items[index].startswith((_RESULT, _ASSISTANT)):
                items.insert(index, dump(portable({"role": "assistant"}, request.model)))
    return items


def _with_files_after_results(history: list[bytes]) -> list[bytes]:
    items: list[bytes] = []
    files: list[bytes] = []
    for item in history:
        if item.startswith(_RESULT):
            result, _, its_files = item.partition(b"\n")
            items.append(result)
            files += [its_files] if its_files else []
        else:
            items += [*files, item]
            files.clear()
    return items + files


def _without_state(item: bytes) -> bytes:
    if not item.startswith(_ASSISTANT):
        return item
    message = {key: value for key, value in parse(item.decode()).items() if key not in ECHOED}
    for call in message.get("tool_calls", ()):
        if "extra_content" in call:
            call["extra_content"] = _NO_SIGNATURE
    return dump(message)


def request_body(request: ModelRequest) -> bytes:
    fields = chat_fields(request, [{"type": "function", "function": tool} for tool in request.tools])
    if request.stream:
        fields["stream_options"] = {"include_usage": True}
    instructions, history = request.instructions, _in_accepted_order(request)
    schema = schema_wanted_by(request)
    if schema is not None and request.tools and request.tool_choice != "none":
        # vLLM and Ollama hold the whole reply to `response_format`, which forbids every call.
        if not request.repairing:
            del fields["response_format"]
        elif request.output_schema is not None:
            schema = output.with_object_root(schema)
        if not instructions and history and history[0].startswith(b'{"role":"system","content":"'):
            instructions = parse(history.pop(0).decode())["content"]  # many templates take only one
        instructions = "\n\n".join(filter(None, [instructions, output.instruction(schema)]))
    first = [dump({"role": "system", "content": instructions})] if instructions else []
    return body_with(fields, "messages", [*first, *history])


def read_reply(body: Any, request: ModelRequest) -> Reply:
    choice = first_choice(body)
    sent = choice.get("message", choice.get("delta"))
    finish = finish_reason(choice)
    filtered, truncated = finish.startswith(_FILTERED), finish in _TRUNCATED
    is_blank = not (
        text_of(as_dict(sent).get("content")).strip()
        or calls_in(as_dict(sent))
        or as_dict(sent).get("refusal")
    )
    if not (filtered or truncated or finish in _FINISHED) and (is_blank or _BROKEN.search(finish)):
        raise unusable(f"gave up on the reply (finish_reason: {finish[:100]}).", FailureKind.BAD_REPLY)
    if not isinstance(sent, dict) and not filtered and not truncated:
        raise failure_from(body) if _may_be_error(body) else unusable("sent a reply with no message.")
    sent = as_dict(sent)
    content = sent.get("content")
    text = well_formed(text_of(content))
    refusal = well_formed(as_text(sent.get("refusal")).strip() or refusal_in(content))
    refusal = refusal or (FILTERED if filtered else "")
    sent_calls = [] if refusal else calls_in(sent)
    message, calls = read_turn(text or refusal, map(_sent_call, sent_calls), request.used_call_ids)
    # DeepSeek wants its field back even where it is empty.
    echoed = {key: sent[key] for key in ECHOED if sent.get(key) or (key == ECHOED[0] and sent.get(key) == "")}
    extras = [call.get("extra_content") for call in sent_calls]
    raw = raw_of("chat", request.model, message=echoed, calls=extras if any(extras) else [])
    return Reply(
        message,
        raw,
        text,
        refusal or None,
        calls,
        truncated,
    )


def first_choice(body: Any) -> dict[str, Any]:
    """The choice in a reply or a chunk, or `{}`. Raises the error that either holds instead."""
    if not isinstance(body, dict):
        raise failure_from(body)
    choices = as_dicts(body.get("choices"))
    choice = choices[0] if choices else {}
    if error := body.get("error") or choice.get("error"):
        raise failure_from(error)
    if "error" in (body.get("object"), body.get("type")):
        raise failure_from(body)
    return choice


def finish_reason(choice: dict[str, Any]) -> str:
    """OpenRouter calls some safety stops an error, and gives the real reason beside it."""
    native = as_text(choice.get("native_finish_reason")).lower()
    return native if native.startswith(_FILTERED) else as_text(choice.get("finish_reason")).lower()


def _may_be_error(body: dict[str, Any]) -> bool:
    return any(body.get(key) for key in ("message", "detail", "msg", "errors"))


def _sent_call(call: dict[str, Any]) -> SentCall:
    function = call["function"]
    return SentCall(call.get("id"), function.get("name"), arguments_in(function))


def arguments_in(function: dict[str, Any]) -> Any:
    """Some servers pass on the word that their model's own format uses."""
    return next(
        (function[key] for key in ("arguments", "parameters", "args", "input") if key in function), None
    )
