"""The route for a job whose id its client has given out already, as in a transaction on another database."""

import time
from typing import Annotated, Any

from fastapi import Header, Response
from pydantic import Field

from toolq import models
from toolq.core import jsontext
from toolq.core.errors import Refused
from toolq.core.ids import id_prefix
from toolq.orchestrator.admission.bodies import Body, Label
from toolq.orchestrator.api.routing import ApiRequest, needs, new_router
from toolq.orchestrator.api.sending import send_view
from toolq.store.engine.store import Store
from toolq.store.jobs import committed
from toolq.store.jobs.committed import Committed

router = new_router("jobs")

_DAY = 86400
_SECONDS_TO_ADMIT = 30


class SubmissionRequest(Body):
    id: str = Field(pattern=r"^job_[0-9a-f]{28}$")
    """`job_`, the time in microseconds as 14 hexadecimal digits, and 14 random ones."""
    conversation_id: Label
    """The conversation to use if `job` names none."""
    job: dict[str, Any]
    """A job's body."""


@router.post("/submissions", response_model=models.Job, openapi_extra=needs("submit"))
async def submit_with_id(
    request: ApiRequest,
    body: SubmissionRequest,
    idempotency_key: Annotated[str | None, Header(description="The same key gives the same job.")] = None,
) -> Response:
    """Store a job under the given id, as `within=` does. A job that is refused is stored as `failed`."""
    service, caller = request.service, request.caller
    # Lists and pruning rely on ids being in the order of time.
    if not id_prefix("job", time.time() - _DAY) < body.id < id_prefix("job", time.time() + _DAY):
        raise Refused(422, "invalid_request", "id: its time must be within a day of now. Check your clock.")

    def admit(store: Store) -> str:
        text, user = jsontext.dumps(body.job), body.job.get("user")
        traceparent = request.headers.get("traceparent")
        row = Committed(
            body.id, caller.digest, body.conversation_id, idempotency_key, traceparent, text, False
        )
        store.run(committed.add, row, None if user is None else str(user), _SECONDS_TO_ADMIT)
        service.committed.admit(body.id, (caller.digest, caller.tenant))
        return service.committed.job_id_for(body.id)

    return await send_view(service, await service.job(caller.tenant, await service.threads.call(admit)))
