"""What a chat page reads: the turns of one conversation, as far as its browser token reaches them."""

from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import and_, case, select, type_coerce

from toolq.core import file_parts
from toolq.core.message import Message, Origin
from toolq.core.statuses import CallStatus
from toolq.database.sql import Among, Arg, Query, Size, Sql
from toolq.store.conversations.inputs import InputKind
from toolq.store.conversations.lookup import lookup_of
from toolq.store.engine.store import Store
from toolq.store.engine.tables import calls, inputs, jobs, messages, steps
from toolq.store.queries import files
from toolq.store.queries.end_users import CONVERSATION_KEY, REACHED, EndUser
from toolq.store.queries.inputs import IN_PROMPT

_LARGEST_PROMPT = 256 * 1024
_LAST_TURN = 2**31 - 1


@dataclass(frozen=True, slots=True)
class ChatCall:
    """All that a token may see of a call."""

    id: str
    name: str
    status: str
    progress: dict[str, Any] | None = None


@dataclass(slots=True)
class ChatStep:
    text: str = ""
    calls: dict[str, ChatCall] = field(default_factory=dict)


@dataclass(slots=True)
class Prompt:
    """What the user sent. Its id is made of its job's id and its number in the conversation."""

    id: str
    parts: list[str | files.StoredFile] = field(default_factory=list)


@dataclass(slots=True)
class Turn:
    """A job, with what the user sent it and what it has answered so far."""

    job_id: str
    status: str = "queued"
    error_code: str | None = None
    pending: bool = True
    """Whether more will come: the job is open, or one of its calls has yet to start its follow-up."""
    prompts: dict[int, Prompt] = field(default_factory=dict)
    steps: dict[int, ChatStep] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class ChatJob:
    id: str
    turn: int
    status: str
    error: dict[str, Any] | None
    preview: str
    finished_at: float | None


# A job that waits for its `run_at` has no turn yet.
_in_chat = (jobs.c.conversation_key == CONVERSATION_KEY, jobs.c.turn > 0, *REACHED)
_jobs = select(*jobs.c[*ChatJob.__dataclass_fields__]).where(*_in_chat)
_JOB = Sql(_jobs.where(jobs.c.id == Arg("id")), ChatJob)
_BEFORE = Sql(
    _jobs.where(jobs.c.turn < Arg("turn")).order_by(jobs.c.turn.desc()).limit(Arg("count")), ChatJob
)
_NEXT = Sql(_jobs.where(jobs.c.turn > Arg("turn")).order_by(jobs.c.turn).limit(1), ChatJob)
_FIRST_OPEN = Sql(_jobs.where(jobs.c.finished_at.is_(None)).order_by(jobs.c.turn).limit(1), ChatJob)
_UNREPORTED = Sql(select(calls.c.job_id, calls.c.status).where(calls.c.unreported_in == CONVERSATION_KEY))
_if_small = case((Size(messages.c.message) <= _LARGEST_PROMPT, messages.c.message))
_PROMPTS = Sql(
    select(*inputs.c["job_id", "number"], type_coerce(_if_small, messages.c.message.type).label("message"))
    .select_from(inputs.join(messages, IN_PROMPT))
    .where(Among(inputs.c.job_id, "ids"), inputs.c.kind != InputKind.FOLLOW_UP.value)
    .order_by(inputs.c.number, messages.c.position)
)
_is_reply = and_(messages.c.conversation_key == CONVERSATION_KEY, messages.c.position == steps.c.position)
_REPLIES = Sql(
    select(*steps.c["job_id", "number"], messages.c.message)
    .select_from(steps.join(messages, _is_reply))
    .where(Among(steps.c.job_id, "ids"))
    .order_by(steps.c.number)
)
_CALLS = Sql(
    select(*calls.c["id", "job_id", "step", "name", "status", "details"])
    .where(Among(calls.c.job_id, "ids"))
    .order_by(calls.c.step, calls.c.position)
)


@dataclass(frozen=True, slots=True)
class Chat:
    who: EndUser
    conversation_id: str

    def job(self, store: Store, job_id: str) -> ChatJob | None:
        return store.first(self._ask(_JOB, id=job_id)) if job_id.isidentifier() else None

    def first_open_job(self, store: Store) -> ChatJob | None:
        return store.first(self._ask(_FIRST_OPEN))

    def job_ahead_of(self, store: Store, job_id: str) -> ChatJob | None:
        """The job whose turn it is, if this one is queued behind it."""
        own, first = self.job(store, job_id), self.first_open_job(store)
        return first if own and first and not own.finished_at and first.turn < own.turn else None

    def last_job(self, store: Store) -> ChatJob | None:
        return store.first(self._ask(_BEFORE, turn=_LAST_TURN, count=1))

    def job_after(self, store: Store, turn: int) -> ChatJob | None:
        return store.first(self._ask(_NEXT, turn=turn))

    def expects_follow_up(self, store: Store) -> bool:
        """Whether a detached call runs or has just ended. One that awaits somebody may take days."""
        awaiting = (CallStatus.AWAITING_APPROVAL, CallStatus.AWAITING_RESULT)
        return any(call["status"] not in awaiting for call in store.rows(self._ask(_UNREPORTED)))

    def turns(self, store: Store, count: int, before: int | None = None) -> list[Turn]:
        """The last so many turns before the given one, oldest first."""
        # The calls are read on both sides of the jobs. So a job that has just ended is pending until the
        # list has its follow-up.
        unreported = store.rows(self._ask(_UNREPORTED))
        found = store.rows(self._ask(_BEFORE, turn=before or _LAST_TURN, count=count))
        awaited = {call["job_id"] for call in unreported + store.rows(self._ask(_UNREPORTED))}
        turns = {
            job.id: Turn(
                job.id, job.status, job.error and job.error["code"], not job.finished_at or job.id in awaited
            )
            for job in reversed(found)
        }
        if turns:
            self._add_prompts(store, turns, {job.id: job.preview for job in found})
            self._add_steps(store, turns)
        return list(turns.values())

    def _add_prompts(self, store: Store, turns: dict[str, Turn], previews: dict[str, str]) -> None:
        rows = store.rows(_PROMPTS(ids=list(turns)))
        parts = [
            Message(row["message"] or {"content": previews[row["job_id"]] + "…"}, Origin.USER).parts
            for row in rows
        ]
        stored = files.find(store, [file_id for each in parts for file_id in file_parts.ids_of(each)])
        for row, own in zip(rows, parts, strict=True):
            job_id, number = row["job_id"], row["number"]
            prompt = turns[job_id].prompts.setdefault(number, Prompt(f"{job_id}-{number}"))
            for part in own:
                file = stored.get(file_parts.id_of(part) or "")
                if part["type"] == "text":
                    prompt.parts.append(part["text"])
                elif file and file.was_sent_by(self.who.tenant, self.who.user):
                    prompt.parts.append(file)

    def _add_steps(self, store: Store, turns: dict[str, Turn]) -> None:
        replies, its_calls = store.read(self._ask(_REPLIES, ids=list(turns)), _CALLS(ids=list(turns)))
        for reply in replies:
            turns[reply["job_id"]].steps[reply["number"]] = ChatStep(reply["message"]["content"] or "")
        for call in its_calls:
            step = turns[call["job_id"]].steps.setdefault(call["step"], ChatStep())
            progress = (call["details"] or {}).get("progress")
            step.calls[call["id"]] = ChatCall(call["id"], call["name"], call["status"], progress)

    def _ask(self, statement: Sql[Any], **arguments: Any) -> Query[Any]:
        who = self.who
        lookup = lookup_of(who.tenant, self.conversation_id)
        return statement(lookup=lookup, tenant=who.tenant, **who.filters, **arguments)
