"""A call of a replay. Nothing runs: it gets the outcome of an equal call of the job that is replayed."""

from sqlalchemy import func, select

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.outcome import Failure, Success
from toolq.core.statuses import FINAL, CallStatus
from toolq.database.sql import Arg, Sql, unindexed
from toolq.store.calls import lifecycle
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import calls
from toolq.store.engine.transaction import Transaction

_of_job = calls.c.job_id == Arg("job_id")
_RECORDED = Sql(
    select(*calls.c["id", "signature", "decision", "details"])
    .where(_of_job, unindexed(calls.c.name) == Arg("name"), calls.c.answer.is_not(None))
    .order_by(calls.c.step, calls.c.position),
    Call.snapshot,
)
_TIMES_ASKED = Sql(
    select(func.count().label("count")).where(
        _of_job, calls.c.signature == Arg("signature"), calls.c.answer.is_not(None)
    )
)
_OUTCOME = Sql(
    select(*calls.c["status", "result", "error", "answer", "details"]).where(calls.c.id == Arg("id")),
    Call.snapshot,
)
_NOT_RECORDED = Failure(Code.NOT_RECORDED, "This call has no result. Go on without it.")


def dispatch(tx: Transaction, job: Job, call: Call) -> None:
    recorded, [asked] = tx.read(
        _RECORDED(job_id=job.cause_id, name=call.name), _TIMES_ASKED(job_id=job.id, signature=call.signature)
    )
    equal = [each for each in recorded if _asked_the_same(tx, call, each)]
    # A call that was made several times, as in polling, gets its outcomes in their order.
    found = tx.rows(_OUTCOME(id=equal[min(asked["count"], len(equal) - 1)].id)) if equal else []
    if not found:
        return lifecycle.end(tx, job, call, _NOT_RECORDED)
    [first] = found
    if first.error:
        lifecycle.end(tx, job, call, Failure(first.error["code"], first.error["message"]), first.status)
    else:  # a call that is still open has only what its model was told
        result = first.result if first.status in FINAL else first.answer
        lifecycle.end(tx, job, call, Success(result, files=first.files))
    if not first.detached or first.status not in (CallStatus.COMPLETED, CallStatus.FAILED):
        call.update(answer=first.answer)  # the same text, with any note of a cut or an edit
    return None


def cancel(tx: Transaction, job: Job, call: Call, cause: Failure) -> None:
    lifecycle.cancel(tx, job, call, cause)


def wake(tx: Transaction, job: Job, call: Call) -> None:
    """The call ends as it is made, so it is never due."""


def _asked_the_same(tx: Transaction, call: Call, recorded: Call) -> bool:
    """Where a person edited the arguments, the model's original ones are compared."""
    original = (recorded.decision or {}).get("original_arguments")
    if original is None:
        return not {recorded.signature, recorded.written_signature}.isdisjoint(call.signatures)
    return jsontext.fingerprint(original) == jsontext.fingerprint(tx.large(call, "arguments"))
