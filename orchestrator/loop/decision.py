"""From a model's reply to what happens next. It is pure: nothing here reads or writes anything."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from toolq.core.allowance import Amounts
from toolq.core.codes import Code
from toolq.core.definition import ToolDefinition
from toolq.core.outcome import Failure
from toolq.core.plan import Plan, PlannedCall
from toolq.core.route import Route
from toolq.core.spec import JobSpec
from toolq.orchestrator.loop import read_result
from toolq.orchestrator.loop.answers import UnreadableAnswer, read_answer
from toolq.orchestrator.loop.choice import choice_for, missing_call
from toolq.orchestrator.providers.openai.wire import parse_or_none
from toolq.orchestrator.providers.structured import schema_asked_by
from toolq.orchestrator.providers.types import Reply, RequestedCall
from toolq.schemas import TOO_COSTLY, schema_for
from toolq.store.calls import effects
from toolq.store.engine.rows import Job

REFUSED = "The model refused: "
_BAD_ANSWERS = 3


@dataclass(frozen=True, slots=True)
class Offer:
    """The tools that a step may call."""

    workers: Mapping[str, ToolDefinition]
    clients: Mapping[str, ToolDefinition]
    agents: Mapping[str, ToolDefinition] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [*self.workers, *self.agents, *self.clients]


def decide(
    job: Job,
    spec: JobSpec,
    offer: Offer,
    reply: Reply,
    max_step_calls: int,
    out_of_funds: Failure | None = None,
) -> Plan:
    if spec.one_call_ends_job and len(reply.calls) > 1:
        reply = _first_calls(reply, 1)  # the model can ask for the next when it has this one's result
    missing = missing_call(choice_for(job, spec), reply) if offer.names else None
    failure = _past_a_limit(job, spec, reply, max_step_calls) or out_of_funds
    if len(reply.calls) > max_step_calls:
        reply = replace(_first_calls(reply, max_step_calls), raw=None)  # or all of them would be stored
    plan = Plan(
        message=reply.message,
        raw=reply.raw,
        detach_after=spec.detach_after,
        usage=reply.usage,
        model=reply.model,
    )
    if missing and not reply.refusal and not _stops_at_length(spec, reply):
        # Any calls that it made instead are dropped, so the history must not have them either.
        plan = replace(plan, message={"role": "assistant", "content": reply.text}, raw=None)
        gave_up = f"{_BAD_ANSWERS} replies did not call {missing}, which `tool_choice` demands."
        return _ask_again(job, plan, failure, f"You must call {missing} now.", gave_up)
    answer: dict[str, Any] = {"output": reply.text, "truncated": reply.truncated}
    if reply.calls:
        calls = _plan_calls(job, spec, offer, reply, checked=not failure)
        if not failure and (
            _stops_at_length(spec, reply) or (spec.one_call_ends_job and not calls[0].failure)
        ):
            return replace(plan, calls=calls, answer=answer)
        return replace(plan, calls=calls, failure=failure)
    if reply.refusal:
        return replace(plan, failure=Failure(Code.REFUSAL, REFUSED + reply.refusal))

    plan = replace(plan, past_a_limit=failure) if failure else plan
    if offer.names and not (failure or job.repairs) and _ignores_response_format(spec, reply):
        return replace(plan, repair="Answer again, with only JSON.")
    if (schema := spec.output_schema) is None or _stops_at_length(spec, reply):
        return replace(plan, answer=answer)
    try:
        return replace(plan, answer=answer | {"parsed": read_answer(reply.text, schema)})
    except UnreadableAnswer as problem:
        repair = f"Your answer breaks the JSON Schema. {problem}\nAnswer again, with only JSON."
        gave_up = f"{_BAD_ANSWERS} answers broke the output's schema. The last: {problem}"
        return _ask_again(job, plan, failure, repair, gave_up)


def _ignores_response_format(spec: JobSpec, reply: Reply) -> bool:
    """Beside tools, the provider is held to a `response_format` only when it is asked again."""
    if spec.output_schema is not None or reply.truncated or schema_asked_by(spec.model_params) is None:
        return False
    return not isinstance(parse_or_none(reply.text), dict)


def _ask_again(job: Job, plan: Plan, past_a_limit: Failure | None, repair: str, gave_up: str) -> Plan:
    if job.repairs + 1 >= _BAD_ANSWERS:
        return replace(plan, failure=Failure(Code.INVALID_OUTPUT, gave_up))
    return replace(plan, failure=past_a_limit) if past_a_limit else replace(plan, repair=repair)


def _first_calls(reply: Reply, count: int) -> Reply:
    message = reply.message | {"tool_calls": reply.message["tool_calls"][:count]}
    return replace(reply, message=message, calls=reply.calls[:count])


def _stops_at_length(spec: JobSpec, reply: Reply) -> bool:
    """A Chat Completions client is told `length`. Only calls that met no limit of its own are asked again."""
    if not reply.truncated or not spec.client_has_loop:
        return False
    params = spec.model_params
    return not reply.calls or "max_tokens" in params or "max_completion_tokens" in params


def _past_a_limit(job: Job, spec: JobSpec, reply: Reply, max_step_calls: int) -> Failure | None:
    """Return why the job cannot have another step. Its calls then do not run, as no model would hear."""
    if len(reply.calls) > max_step_calls:
        message = f"A step asked for {len(reply.calls)} calls, past TOOLQ_MAX_STEP_CALLS ({max_step_calls})."
        return Failure(Code.MAX_TOOL_CALLS, message)
    step = Amounts(1, len(reply.calls), reply.usage.total_tokens, reply.usage.nanodollars)
    return job.allowance.after(step).exceeded(spec)


def _plan_calls(job: Job, spec: JobSpec, offer: Offer, reply: Reply, checked: bool) -> list[PlannedCall]:
    """Each check against a schema has a budget of time. Once one has spent it, no more are begun."""
    planned: list[PlannedCall] = []
    too_costly = None
    for call in reply.calls:
        each = _plan_call(job, spec, offer, call, reply.truncated, checked and not too_costly)
        planned.append(replace(each, failure=too_costly) if too_costly else each)
        if each.failure and each.failure.message.endswith(TOO_COSTLY):
            too_costly = Failure(
                Code.INVALID_ARGUMENTS, "Not run: checking an earlier call of this step took too long."
            )
    return planned


def _plan_call(
    job: Job, spec: JobSpec, offer: Offer, call: RequestedCall, truncated: bool, checked: bool
) -> PlannedCall:
    tool = offer.clients.get(call.name) or offer.workers.get(call.name) or offer.agents.get(call.name)
    arguments = call.arguments or {}
    signatures = (tool or ToolDefinition(call.name, "", {})).signatures(arguments)
    failure = _refusal(job, spec, offer, tool, call, signatures["signature"], truncated) if checked else None
    runs = tool if checked and not failure and tool is offer.workers.get(call.name) else None
    return PlannedCall(
        model_call_id=call.id,
        name=call.name if tool else ascii(call.name[:100])[1:-1],
        arguments=arguments,
        raw_arguments=call.raw_arguments,
        **signatures,
        failure=failure,
        options=runs.policy.to_stored() if runs else None,
        effects=effects.keys_of(job.tenant, runs, arguments) if runs else (),
        route=_route(offer, call.name),
    )


def _route(offer: Offer, name: str) -> Route:
    if name in offer.clients:
        return Route.CLIENT
    if name in offer.agents:
        return Route.AGENT
    return Route.ORCHESTRATOR if offer.workers.get(name) is read_result.TOOL else Route.WORKER


def _refusal(
    job: Job,
    spec: JobSpec,
    offer: Offer,
    tool: ToolDefinition | None,
    call: RequestedCall,
    signature: str,
    truncated: bool,
) -> Failure | None:
    if truncated:
        return Failure(
            Code.TRUNCATED,
            "Your reply was cut off at the limit on tokens, so this call was not run. Ask for less.",
        )
    if tool is None:
        names = ", ".join(offer.names)
        known = f"The tools are: {names}." if names else "No tools are offered."
        return Failure(Code.UNKNOWN_TOOL, f"There is no tool {call.name[:100]!r}. {known}")
    if call.arguments is None:
        return Failure(Code.INVALID_ARGUMENTS, call.problem or "The arguments are not a JSON object.")
    if problems := schema_for(tool.parameters).problems(call.arguments):
        return Failure(Code.INVALID_ARGUMENTS, "\n".join(problems))
    most = spec.max_repeats
    if not tool.policy.repeatable and (job.streaks or {}).get(signature, (None, 0))[1] >= most:
        return Failure(
            Code.REPEATED_CALL,
            f"This call gave the same result {most} times running. Use that result, or do something else.",
        )
    return None
