"""What a token may submit."""

import re
from typing import Any, Self

from pydantic import model_validator

from toolq.core import jsontext
from toolq.core.errors import Refused, not_found
from toolq.orchestrator.api.bodies import JobRequest
from toolq.orchestrator.api.browsers import shown
from toolq.orchestrator.api.browsers.guard import holder_of
from toolq.orchestrator.api.routing import ApiRequest
from toolq.orchestrator.api.service import Idempotency
from toolq.store.engine.store import Store
from toolq.store.jobs.submission import BY_IDEMPOTENCY_KEY
from toolq.store.queries import end_users
from toolq.store.queries.end_users import EndUser

_FIELDS = {"input", "conversation_id", "stream", "if_busy"}
# For each kind of part: the field that holds its bytes, and the others that it may have.
_ATTACHMENTS = {
    "image_url": ("url", {"detail"}),
    "file": ("file_data", {"filename"}),
    "input_audio": ("data", {"format"}),
}
_DATA_URL = re.compile(r"data:[\w.+-]*(/[\w.+-]+)?[;,]", re.IGNORECASE)
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")


class EndUserRequest(JobRequest):
    @model_validator(mode="before")
    @classmethod
    def _only_what_a_user_says(cls, body: Any) -> Any:
        if isinstance(body, dict):
            if not body.keys() <= _FIELDS:
                raise _forbidden("can give only `input`, `conversation_id`, `stream` and `if_busy`")
            given = body["input"] if isinstance(body.get("input"), list) else ()
            if any(isinstance(each, dict) and each.get("role") != "user" for each in given):
                raise _forbidden("can send only text, or messages whose `role` is `user`")
        return body

    @model_validator(mode="after")
    def _nothing_by_reference(self) -> Self:
        """A provider would fetch any address, and an id could name any file that the deployment has there."""
        for message in self.input:
            if isinstance(message.content, list) and not all(map(_holds_its_content, message.content)):
                raise _forbidden("can send only text, and images, audio and files as `data:` URLs")
        return self


async def submit(request: ApiRequest, job_id: str, body: EndUserRequest, key: str | None) -> str:
    service, holder = request.service, holder_of(request)
    who = holder.who
    asked = body.model_copy(update={"agent": who.agent, "user": who.user, "private": True})
    # No header holds a line break, so a key's own requests can never use one of these.
    idempotency = (
        Idempotency("\n" + jsontext.dumps([who.user, who.agent, key]), request.sent) if key else None
    )
    async with holder.requests.submitting:
        # Another orchestrator may have just erased the user, and this job would bring their data back.
        await request.app.state.gate.admit_token(request.headers, age=0)
        await service.threads.call(_check, who, asked, idempotency, service.settings.max_user_jobs)
        try:
            return await service.submit(who.tenant, job_id, asked, idempotency, None)
        except Refused as refused:
            raise shown.refusal(refused) from None


def _check(store: Store, who: EndUser, asked: JobRequest, idempotency: Idempotency | None, most: int) -> None:
    if idempotency and store.rows(BY_IDEMPOTENCY_KEY(key=jsontext.fingerprint(who.tenant, idempotency.key))):
        return  # it adds no job
    if asked.conversation_id is not None:
        if not end_users.reaches_conversation(store, who, asked.conversation_id):
            raise not_found("conversation", asked.conversation_id)
        if asked.if_busy in ("steer", "interrupt"):
            reached = end_users.open_jobs_in(store, who, asked.conversation_id)
            if reached and all(reached):
                return  # it joins or replaces what is open
            if reached and asked.if_busy == "interrupt":
                raise Refused(
                    409, "conversation_busy", "The conversation has a job that you cannot interrupt."
                )
    if end_users.count_open_jobs(store, who) >= most:
        message = f"The user has TOOLQ_MAX_USER_JOBS ({most}) open jobs. Wait for one, or cancel it."
        raise Refused(429, "too_many_jobs", message, {"retry-after": "5"})


def _holds_its_content(part: dict[str, Any]) -> bool:
    kind = part["type"]
    if part.keys() != {"type", kind} or kind not in _ATTACHMENTS:
        return part.keys() == {"type", "text"} and kind == "text"
    source, others = _ATTACHMENTS[kind]
    data = part[kind].get(source)
    if not isinstance(data, str) or not part[kind].keys() <= {source, *others}:
        return False
    # OpenAI takes audio only as bare base64.
    return bool(_DATA_URL.match(data) or (kind == "input_audio" and _BASE64.fullmatch(data)))


def _forbidden(what: str) -> Refused:
    return Refused(403, "forbidden", f"A browser token {what}.")
