"""Runs an MCP server's tool."""

import base64
import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcp import Client, types
from mcp.shared.exceptions import MCPError

from toolq.core.codes import Code
from toolq.core.definition import ToolDefinition
from toolq.core.files import MEDIA_TYPE, File
from toolq.core.jsontext import fingerprint, for_model
from toolq.core.outcome import Effect, Failure, Outcome, Success
from toolq.core.redaction import redacted, secrets_in
from toolq.core.text import clip
from toolq.threads import Threads
from toolq.tools.decorator import ToolContext
from toolq.workers.sources.failures import describe, is_cancel, logger, type_of
from toolq.workers.sources.function import ProcessLoop
from toolq.workers.sources.mcp.config import Stdio
from toolq.workers.sources.mcp.connection import Connection
from toolq.workers.sources.results import outcome_of
from toolq.workers.sources.runnable import Runnable


class McpTool(Runnable):
    def __init__(
        self, definition: ToolDefinition, listed: types.Tool, connection: Connection, loop: ProcessLoop
    ) -> None:
        self.definition = definition
        self._listed, self._connection, self._loop = listed, connection, loop
        self._prepared: Client | None = None
        transport = connection.server.transport
        self._secrets = secrets_in(transport.env if isinstance(transport, Stdio) else transport.headers)

    def prepare(self) -> Failure | None:
        reached = self._loop.wait(self._reach())
        self._prepared = None if isinstance(reached, Failure) else reached
        return reached if isinstance(reached, Failure) else None

    def run(self, arguments: dict[str, Any], context: ToolContext) -> Outcome:
        client, self._prepared = self._prepared, None
        return self._loop.wait(self._call(client, arguments, context))

    async def run_async(self, arguments: dict[str, Any], context: ToolContext, threads: Threads) -> Outcome:
        return await self._call(None, arguments, context)

    async def _reach(self) -> Client | Failure:
        try:
            return await self._connection.client()
        except BaseException as error:
            if is_cancel(error):
                raise
            return self._failed("cannot be reached.", error, Effect.NONE)

    async def _call(
        self, prepared: Client | None, arguments: dict[str, Any], context: ToolContext
    ) -> Outcome:
        if isinstance(client := prepared or await self._reach(), Failure):
            return client
        meta: Any = {"toolq/idempotency_key": context.idempotency_key}
        try:
            sendable = json.loads(for_model(arguments))  # the protocol is UTF-8, which has no lone surrogates
            return self._outcome(await client.call_tool(self._listed.name, sendable, meta=meta))
        except BaseException as error:
            if is_cancel(error):
                raise
            if isinstance(error, MCPError) and error.code == types.INVALID_PARAMS:
                # Servers also send this after the tool has run, such as for a result that breaks its schema.
                message = self._for_model(error.message)
                return Failure(Code.INVALID_ARGUMENTS, message, effect=Effect.UNKNOWN)
            return self._failed(f"failed during the call, with {type_of(error)}.", error, Effect.UNKNOWN)

    def _failed(self, what: str, error: BaseException, effect: Effect) -> Failure:
        message = f"The MCP server {self._connection.server.name!r} {what}"
        detail = f"{message} {describe(error, self._secrets)}"
        logger.error("Tool %s: %r", self.definition.name, detail)
        return Failure(Code.TOOL_FAILED, message, retry=True, effect=effect, detail=detail)

    def _for_model(self, error_text: str) -> str:
        """A server words its errors for the model, but many only pass an exception's text on."""
        return clip(redacted(error_text[:10_000], self._secrets), 4000)

    def _outcome(self, result: types.CallToolResult) -> Outcome:
        content = [_read(block) for block in result.content]
        blocks = [each for each in content if isinstance(each, str)]
        text = "\n".join(blocks)
        data = result.structured_content
        if result.is_error:
            # The Python SDK answers an unexpected exception with just these words. Other errors are meant
            # for the model. Neither kind promises that nothing was changed.
            crashed = text == f"Error executing tool {self._listed.name}"
            text = text or (for_model(data) if data else "The tool failed, and gave no reason.")
            return Failure(Code.TOOL_FAILED, self._for_model(text), retry=crashed, effect=Effect.UNKNOWN)
        if len(blocks) < len(content):
            content += [] if data is None else [data]
            return outcome_of(content[0] if len(content) == 1 else content)
        if data is None:
            return outcome_of(text)
        outcome = outcome_of(data["result"] if self._is_wrapped(data) else data)
        if isinstance(outcome, Success) and (remarks := _not_in(outcome.value, blocks)):
            return Success(outcome.value, text="\n".join([*remarks, for_model(outcome.value)]))
        return outcome

    def _is_wrapped(self, data: Any) -> bool:
        """Older protocols allow only objects here, so servers send other values as {"result": ...}."""
        declared = (self._listed.output_schema or {}).get("properties", ())
        return isinstance(data, dict) and list(data) == list(declared) == ["result"]


def _not_in(value: Any, blocks: list[str]) -> list[str]:
    """The blocks that say more than the value. Servers repeat it as text, whole or a block for each item."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    known = {fingerprint(each) for each in (value, {"result": value}, *items)}

    def is_repeat(block: str) -> bool:
        with suppress(ValueError, RecursionError):
            if fingerprint(json.loads(block)) in known:
                return True
        return fingerprint(block) in known

    return [block for block in blocks if block.strip() and not is_repeat(block)]


def _read(block: types.ContentBlock) -> str | File:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[{block.name}]({block.uri})"
    content = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(content, types.TextResourceContents):
        return content.text
    media_type = given if MEDIA_TYPE.fullmatch(given := (content.mime_type or "").partition(";")[0]) else None
    try:
        if isinstance(content, types.BlobResourceContents):
            return File(base64.b64decode(content.blob), media_type, Path(urlsplit(content.uri).path).name)
        return File(base64.b64decode(content.data), media_type)
    except ValueError:
        return f"[Left out: {media_type or 'binary'} content that cannot be read.]"
