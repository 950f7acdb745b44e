"""Replies with a response whose job goes on whether or not the client stays."""

from fastapi import Response

from toolq.orchestrator.api.native.streams import send_batches
from toolq.orchestrator.api.protocols.following import follow, rendered, with_errors
from toolq.orchestrator.api.protocols.openai.errors import job_headers
from toolq.orchestrator.api.protocols.responses.renderer import ResponseRenderer
from toolq.orchestrator.api.sending import send_document
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.documents import Document
from toolq.store.engine.store import Store


async def send_response(service: Service, response: ResponseRenderer, streams: bool = False) -> Response:
    """Send the response as it is now, or stream its events up to the last."""

    def read(store: Store) -> Document:
        for item in response.output.read(store):
            list(response.render(item))
        return Document.of(response.whole())

    if streams:
        events = rendered(response, follow(service, response.output, live=True))
        reply = send_batches(service, with_errors(response, events))
    else:
        reply = await send_document(service, await service.threads.call(read))
    reply.headers.update(job_headers(response.stored.job_id))
    return reply
