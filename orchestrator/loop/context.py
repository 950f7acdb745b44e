"""What a step offers and sends to the model."""

from typing import Any

from toolq.core import jsontext
from toolq.core.definition import Policy, ToolDefinition
from toolq.orchestrator.loop.decision import Offer
from toolq.orchestrator.loop.histories import History, tokens_in
from toolq.orchestrator.providers.types import ModelRequest
from toolq.store.engine.rows import Job
from toolq.store.fleet.registry import Fleet


def offer_for(job: Job, fleet: Fleet) -> Offer:
    """The names were fixed at submission. The definitions are today's, so a deploy reaches open jobs."""
    if job.settings.get("tool_choice") == "none":
        return Offer({}, {})
    # A Chat Completions client runs its own loop, and decides for itself how often to repeat a call.
    policy = Policy(repeatable="protocol" in job.settings)
    return Offer(
        {tool.name: tool for tool in _served(job, fleet)},
        {
            function["name"]: ToolDefinition(function["name"], "", function.get("parameters") or {}, policy)
            for function in _clients(job)
        },
    )


def request_for(job: Job, fleet: Fleet, history: History) -> ModelRequest:
    settings = job.settings
    tools = [*map(_function, _served(job, fleet)), *_clients(job)]
    budget = settings.get("max_context_tokens")
    if budget is not None:
        budget -= tokens_in(
            len(jsontext.dumps([tools, settings.get("instructions"), settings.get("output_schema")]))
        )
    return ModelRequest(
        model=job.model,
        history=history.within(job, budget),
        instructions=settings.get("instructions"),
        tools=tools,
        tool_choice=_choice(job),
        parallel_tool_calls=settings.get("parallel_tool_calls"),
        output_schema=settings.get("output_schema"),
        params=settings.get("model_params", {}),
        stream=settings.get("stream", False),
        used_call_ids=history.call_ids,
    )


def _served(job: Job, fleet: Fleet) -> list[ToolDefinition]:
    names = job.settings["tools"]
    return [fleet.tools[name].definition for name in names if name in fleet.tools and _allowed(job, name)]


def _clients(job: Job) -> list[dict[str, Any]]:
    return [function for function in job.settings.get("client_tools", ()) if _allowed(job, function["name"])]


def _allowed(job: Job, name: str) -> bool:
    return "allowed_tools" not in job.settings or name in job.settings["allowed_tools"]


def _choice(job: Job) -> str | dict[str, Any] | None:
    """A model that is forced to call at every step could never answer, so that holds for one step.

    To a Chat Completions client a call of its own tool is an answer, and the only one that it expects.
    """
    choice: str | dict[str, Any] | None = job.settings.get("tool_choice")
    if choice in (None, "auto", "none") or job.steps == job.settings.get("first_step", 0):
        return choice
    own = [function["name"] for function in _clients(job)] if "protocol" in job.settings else []
    return choice if (choice["function"]["name"] in own if isinstance(choice, dict) else own) else None


def _function(tool: ToolDefinition) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
