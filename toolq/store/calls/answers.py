"""What the model is told of a call's outcome."""

from collections.abc import Callable

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.outcome import Effect, Failure, Outcome, Success
from toolq.core.spec import READ_RESULT
from toolq.core.statuses import WaitsFor
from toolq.core.times import iso_time
from toolq.store.engine.rows import Call


def text_of(call: Call, outcome: Outcome, may_read_on: Callable[[], bool] = lambda: False) -> str:
    """`may_read_on` says whether the job has the built-in tool for the rest. It is asked only after a cut."""
    most = call.policy.max_result_chars
    if isinstance(outcome, Success):
        whole = jsontext.for_model(outcome.value if outcome.text is None else outcome.text)
        text = _cut(whole, most)
        if len(whole) > most and may_read_on():
            offset = (
                most if outcome.text is None else 0
            )  # only the value is stored, so the offsets would differ
            text += (
                f'\n[For more, call {READ_RESULT} with call_id="{call.id}" and offset={offset}, '
                "or with search set to a word to find.]"
            )
    else:
        text = jsontext.for_model({"error": outcome.code, "message": _cut(outcome.message, max(most, 2000))})
    if (edited := (call.decision or {}).get("arguments")) is not None:
        return f"A person edited this call's arguments to {jsontext.for_model(edited)}. Its outcome: {text}"
    return text


def pending(call: Call, for_approval: bool) -> str:
    # A small model passes these words on to the user, so they hold no "do not" for it to repeat.
    state = "was sent for review" if for_approval else "is still running"
    if call.waits_for == WaitsFor.SCHEDULED and call.due_at:
        state = f"is scheduled for {iso_time(call.due_at)}"
    message = (
        f"Your request {state}, and is not done yet. The outcome will follow in a later message, "
        "so there is no need to ask again."
    )
    return jsontext.for_model({"status": "pending", "call_id": call.id, "message": message})


def unknown(cause: str) -> Failure:
    advice = "It may or may not have taken effect. Do not repeat it: a person has to check."
    return Failure(Code.OUTCOME_UNKNOWN, f"{cause.rstrip('.')}. {advice}", effect=Effect.UNKNOWN)


def _cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[:most]}\n[Cut: the first {most:,} of {len(text):,} characters.]"
