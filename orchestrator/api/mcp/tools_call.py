"""`tools/call` is a direct call. Whatever becomes of it is a result, which the client's model can read."""

from typing import Any

from mcp import types
from mcp.server.session import ServerSession
from pydantic import ValidationError

from toolq.core import jsontext
from toolq.core.errors import DatabaseUnavailable, Refused, not_found
from toolq.core.outcome import Failure, Success
from toolq.core.statuses import FINAL, CallStatus, WaitsFor
from toolq.core.times import iso_time
from toolq.orchestrator.admission.draft import Idempotency
from toolq.orchestrator.api.access import unauthorized
from toolq.orchestrator.api.bodies import CallRequest
from toolq.orchestrator.api.direct import await_call, submit_call
from toolq.orchestrator.api.mcp.listing import GET_CALL
from toolq.orchestrator.api.routing import ApiRequest
from toolq.orchestrator.documents import Document
from toolq.schemas import schema_for
from toolq.store.calls import answers
from toolq.store.conversations import writers
from toolq.store.engine.large import ValueGone
from toolq.store.engine.rows import Call
from toolq.store.engine.store import Store
from toolq.store.queries import files

_KEY, _USER, _CALL_ID = "toolq/idempotency_key", "toolq/user", "toolq/call_id"


async def answer(
    request: ApiRequest, asked: types.CallToolRequestParams, session: ServerSession
) -> types.CallToolResult:
    service, asks_again, call_id = request.service, asked.name == GET_CALL.name, None
    try:
        call_id = await (_call_named if asks_again else _submit)(request, asked)
        seconds, follower = service.settings.mcp_wait_seconds, _Follower(session)
        call = await await_call(service, request.caller.tenant, call_id, seconds, follower.look)
        if asks_again and not request.app.state.gate.still_admits(request.caller):
            raise unauthorized("The key was revoked while this request waited.")
        if call.status not in FINAL:
            return _pending(call_id, _why_pending(call))
        text = await service.threads.call(_outcome_text, call)
        blocks = await service.threads.call(_file_blocks, list(call.files)) if call.files else []
    except Refused as refused:
        return _refusal(refused.code, refused.message)
    except DatabaseUnavailable:
        if call_id:
            return _pending(call_id, "cannot be looked at, because the database is away")
        return _refusal("database_unavailable", "The database is away. The call may or may not be stored.")
    if asks_again:
        text = jsontext.for_model({"status": call.status, "call_id": call_id, "outcome": text})
    result = _result(text, call_id, is_error=call.status != CallStatus.COMPLETED)
    result.content += blocks
    return result


async def _submit(request: ApiRequest, asked: types.CallToolRequestParams) -> str:
    meta: dict[str, Any] = dict(asked.meta or {})
    # The body of the same direct call, so that one key gives one call at both doors.
    sent: dict[str, Any] = {"name": asked.name, "arguments": asked.arguments or {}}
    if (user := _text_in(meta, _USER)) is not None:
        sent["user"] = user
    try:
        body = CallRequest.model_validate(sent)
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"][0] == "name":
            raise Refused(422, "unknown_tool", f"There is no tool {asked.name[:100]!r}.") from None
        raise Refused(422, "invalid_request", f"{_USER}: {problem['msg']}.") from None
    key = _text_in(meta, _KEY)
    traceparent = _text_in(meta, "traceparent") or request.headers.get("traceparent")
    call_id, _ = await submit_call(
        request.service, request.caller.tenant, body, Idempotency(key, sent) if key else None, traceparent
    )
    return call_id


def _text_in(meta: dict[str, Any], name: str) -> str | None:
    value = meta.get(name)
    if value is None or isinstance(value, str):
        return value
    raise Refused(422, "invalid_request", f"_meta: {name} must be a string.")


async def _call_named(request: ApiRequest, asked: types.CallToolRequestParams) -> str:
    arguments = asked.arguments or {}
    if problems := schema_for(GET_CALL.input_schema).problems(arguments):
        raise Refused(422, "invalid_arguments", " ".join(["arguments:", *problems]))
    call_id, user = str(arguments["call_id"]), _text_in(dict(asked.meta or {}), _USER)
    threads, tenant = request.service.threads, request.caller.tenant
    if not await threads.call(writers.may_read, tenant, user, [call_id]):
        raise not_found("tool call", call_id)
    return call_id


class _Follower:
    """Passes a call's progress on, as a percentage where the tool gives a fraction."""

    def __init__(self, session: ServerSession) -> None:
        self._session = session
        self._last: dict[str, Any] | None = None
        self._least = 0.0

    async def look(self, call: Call) -> bool:
        """Whether to stop waiting: a duplicate awaits someone when the holder of its effect does."""
        if (progress := call.progress) and progress != self._last:
            # The protocol wants each figure above the last, even after a retry or with no fraction.
            fraction = progress["fraction"]
            figure = round(max(self._least, 100 * (fraction or 0)), 3)
            self._last, self._least = progress, figure + 0.001
            total = None if fraction is None else max(100, figure)
            await self._session.report_progress(figure, total, jsontext.well_formed(progress["message"]))
        return call.waits_for in (WaitsFor.PAUSED_HOLDER, WaitsFor.SCHEDULED)


def _why_pending(call: Call) -> str:
    if call.waits_for == WaitsFor.SCHEDULED and call.due_at:
        return f"is scheduled for {iso_time(call.due_at)}"
    if call.status == CallStatus.AWAITING_APPROVAL:
        return "is waiting for a person to approve it"
    if call.waits_for in (WaitsFor.PAUSED_HOLDER, WaitsFor.HOLDERS_APPROVAL) and call.duplicate_of:
        return "repeats an earlier one, which is waiting for someone"
    return "is queued" if call.status == CallStatus.QUEUED else "is still running"


def _outcome_text(store: Store, call: Call) -> str:
    """As a job's model would be told today. The stored answer may be from before the call was settled."""
    try:
        result = jsontext.loads(Document.of(call.result).read(store))
    except ValueGone:
        raise not_found("tool call", call.id) from None
    error = call.error
    outcome = Failure(error["code"], error["message"]) if error else Success(result)
    return answers.text_of(call, outcome)


def _file_blocks(store: Store, file_ids: list[str]) -> list[types.ContentBlock]:
    blocks: list[types.ContentBlock] = []
    found = files.find(store, file_ids)
    for stored in filter(None, map(found.get, file_ids)):
        data, kind = files.base64_of(store, stored) or "", stored.media_type
        if kind.startswith("image/"):
            blocks.append(types.ImageContent(data=data, mime_type=kind))
        elif kind.startswith("audio/"):
            blocks.append(types.AudioContent(data=data, mime_type=kind))
        else:
            resource = types.BlobResourceContents(uri=f"toolq://files/{stored.id}", blob=data, mime_type=kind)
            blocks.append(types.EmbeddedResource(resource=resource))
    return blocks


def _pending(call_id: str, state: str) -> types.CallToolResult:
    message = (
        f"The call {state}. Do not say that it is done, and do not make it again. "
        f"{GET_CALL.name} with this call_id gives its outcome later."
    )
    return _result(jsontext.for_model({"status": "pending", "call_id": call_id, "message": message}), call_id)


def _refusal(code: str, message: str) -> types.CallToolResult:
    return _result(jsontext.for_model({"error": code, "message": message}), is_error=True)


def _result(text: str, call_id: str | None = None, is_error: bool = False) -> types.CallToolResult:
    meta = {_CALL_ID: call_id} if call_id else None
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error, _meta=meta)
