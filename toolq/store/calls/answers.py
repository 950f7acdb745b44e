"""What the model is told of a call's outcome."""

from toolq.core import jsontext
from toolq.core.codes import Code
from toolq.core.outcome import Effect, Failure, Outcome, Success
from toolq.store.engine.rows import Call


def text_of(call: Call, outcome: Outcome) -> str:
    most = call.policy.max_result_chars
    if isinstance(outcome, Success):
        text = _cut(jsontext.for_model(outcome.value if outcome.text is None else outcome.text), most)
    else:
        text = jsontext.for_model({"error": outcome.code, "message": _cut(outcome.message, max(most, 2000))})
    if (edited := (call.decision or {}).get("arguments")) is not None:
        return f"A person edited this call's arguments to {jsontext.for_model(edited)}. Its outcome: {text}"
    return text


def pending(call: Call, for_approval: bool) -> str:
    state = "is waiting for a person to review it" if for_approval else "is still running"
    message = (
        f"The call {state}, and has no result yet. Tell the user so. Do not say that it is done, and do not "
        "call it again. You will get its outcome in a later message."
    )
    return jsontext.for_model({"status": "pending", "call_id": call.id, "message": message})


def unknown(cause: str) -> Failure:
    advice = "It may or may not have taken effect. Do not repeat it: a person has to check."
    return Failure(Code.OUTCOME_UNKNOWN, f"{cause.rstrip('.')}. {advice}", effect=Effect.UNKNOWN)


def _cut(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[:most]}\n[Cut: the first {most:,} of {len(text):,} characters.]"
