"""What a token may submit."""

import re
from dataclasses import replace
from functools import partial
from typing import Any, Self

from pydantic import model_validator

from toolq.core import file_parts, jsontext
from toolq.core.errors import Refused, not_found
from toolq.orchestrator.admission.bodies import JobRequest
from toolq.orchestrator.admission.draft import JobDraft
from toolq.orchestrator.api.browsers import shown
from toolq.orchestrator.api.browsers.guard import holder_of
from toolq.orchestrator.api.routing import ApiRequest
from toolq.store import message_rate
from toolq.store.conversations import files as storage
from toolq.store.engine.store import Store
from toolq.store.jobs.submission import BY_IDEMPOTENCY_KEY
from toolq.store.queries import end_users, files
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
                raise _forbidden("can send only text, and images, audio and files as `data:` URLs or uploads")
        return self


async def submit(request: ApiRequest, draft: JobDraft, *, may_be_new: bool = False) -> str:
    """Admit what a token's holder has said, as a job of their agent in a private conversation of theirs.

    Only an id that toolq has derived from the user's own `may_be_new`. Any other could take a backend's id.
    """
    service, holder = request.service, holder_of(request)
    who = holder.who
    # No header holds a line break, so a key's own requests can never use one of these.
    idempotency = draft.idempotency and replace(
        draft.idempotency, key="\n" + jsontext.dumps([who.user, who.agent, draft.idempotency.key])
    )
    draft = replace(
        draft, agent=who.agent, user=who.user, private=True, by_token=True, idempotency=idempotency
    )
    draft = replace(draft, if_busy=service.runtime.admission.if_busy_of(draft))
    async with holder.requests.submitting:
        # Another orchestrator may have just erased the user, and this job would bring their data back.
        await request.app.state.gate.admit_token(request.headers, age=0)
        await service.threads.call(_check, who, draft, service.settings.max_user_jobs, may_be_new)
        most = service.settings.max_user_messages_per_minute
        try:
            return await service.admit(draft, who.tenant, partial(message_rate.submit, most=most))
        except Refused as refused:
            raise shown.refusal(refused) from None


def _check(store: Store, who: EndUser, draft: JobDraft, most: int, may_be_new: bool) -> None:
    key = draft.idempotency and jsontext.fingerprint(who.tenant, draft.idempotency.key)
    if key and store.rows(BY_IDEMPOTENCY_KEY(key=key)):
        return  # It adds no job.
    named = file_parts.ids_of(part for message in draft.messages for part in message.parts)
    stored = files.find(store, named)
    for file_id in named:
        if not (file_id in stored and stored[file_id].was_sent_by(who.tenant, who.user)):
            raise storage.unknown(file_id)
    if draft.conversation_id is not None:
        if not (may_be_new or end_users.reaches_conversation(store, who, draft.conversation_id)):
            raise not_found("conversation", draft.conversation_id)
        joins_or_replaces = draft.if_busy in ("steer", "interrupt")
        if joins_or_replaces and (found := end_users.open_jobs_in(store, who, draft.conversation_id)):
            all_reached = all(job.agent == who.agent for job in found)
            if draft.if_busy == "interrupt" and not all_reached:
                raise Refused(
                    409, "conversation_busy", "The conversation has a job that you cannot interrupt."
                )
            if all_reached and (draft.if_busy == "interrupt" or not found[0].overrides):
                return  # The user is left with no more open jobs than before.
    if end_users.count_open_jobs(store, who) >= most:
        message = f"The user has TOOLQ_MAX_USER_JOBS ({most}) open jobs. Wait for one, or cancel it."
        raise Refused(429, "too_many_jobs", message, {"retry-after": "5"})


def _holds_its_content(part: dict[str, Any]) -> bool:
    kind = part["type"]
    if part.keys() != {"type", kind} or kind not in _ATTACHMENTS:
        return part.keys() == {"type", "text"} and kind == "text"
    if kind == "file" and part[kind].keys() <= {"file_id", "filename"}:
        return file_parts.id_of(part) is not None
    source, others = _ATTACHMENTS[kind]
    data = part[kind].get(source)
    if not isinstance(data, str) or not part[kind].keys() <= {source, *others}:
        return False
    # OpenAI takes audio only as bare base64.
    return bool(_DATA_URL.match(data) or (kind == "input_audio" and _BASE64.fullmatch(data)))


def _forbidden(what: str) -> Refused:
    return Refused(403, "forbidden", f"A browser token {what}.")
