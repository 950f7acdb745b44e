"""The `tool_choice` of a step. Some servers ignore it, so a reply is checked against it too."""

from typing import Any

from toolq.core.spec import JobSpec
from toolq.orchestrator.providers.types import Reply
from toolq.store.engine.rows import Job

ToolChoice = str | dict[str, Any] | None


def choice_for(job: Job, spec: JobSpec) -> ToolChoice:
    """A forced tool choice lasts only until the model has called, or the model could never answer.

    To a client with a loop of its own, a call of its tool is an answer, and the only one that it expects.
    """
    choice = spec.tool_choice
    if not is_forced(choice) or not job.call_count or job.steps - job.repairs == spec.first_step:
        return choice
    own = [each["name"] for each in spec.client_tools if spec.client_has_loop and spec.allows(each["name"])]
    return choice if (choice["function"]["name"] in own if isinstance(choice, dict) else own) else None


def is_forced(choice: ToolChoice) -> bool:
    return choice not in (None, "auto", "none")


def missing_call(choice: ToolChoice, reply: Reply) -> str | None:
    """Describe, for the model, the call that its reply had to make and did not."""
    if isinstance(choice, dict):
        name = choice["function"]["name"]
        return None if any(call.name == name for call in reply.calls) else f"the tool `{name}`"
    return "one of the tools" if choice == "required" and not reply.calls else None
