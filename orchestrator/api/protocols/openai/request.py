"""The fields that both endpoints' requests have, and the job that such a request stands for."""

from abc import abstractmethod
from collections import Counter
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, model_validator

from toolq.core.errors import Refused
from toolq.core.spec import ClientLoop
from toolq.orchestrator.admission.bodies import ForcedChoice, Label
from toolq.orchestrator.admission.draft import ClientAdditions, JobDraft
from toolq.orchestrator.admission.limits import Items, at_most

AGENT_PREFIX = "agent/"


class CompatRequest(BaseModel):
    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    model: Label | None = None
    """By default `TOOLQ_MODEL`. `agent/NAME` is that agent."""
    toolq_tools: Annotated[Items[str], at_most("max_tools")] | None = None
    """The workers' tools to offer. By default `TOOLQ_DEFAULT_TOOLS`."""
    parallel_tool_calls: bool | None = None
    stream: bool = False
    user: Label | None = None
    """The end user's id. Tools see it, and cached results are kept apart by it."""
    safety_identifier: Label | None = None
    """It goes to the provider, and is the `user` if the request has none."""
    store: bool = True
    """With false, the job and its conversation are pruned within a minute of its end."""
    metadata: dict[str, Any] = {}
    """The job's. Tools see it, and the model does not."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        empty = (("user", ""), ("safety_identifier", ""))
        return {
            name: value for name, value in body.items() if value is not None and (name, value) not in empty
        }

    @property
    def end_user(self) -> str | None:
        return self.user or self.safety_identifier

    @property
    def agent(self) -> str | None:
        model = self.model or ""
        return model.removeprefix(AGENT_PREFIX) if model.startswith(AGENT_PREFIX) else None

    @abstractmethod
    def job(self, worker_tools: list[str] | None, first_step: int = 0) -> JobDraft:
        """Return the job without its messages. If `worker_tools` is None, it has the usual ones."""

    def draft_with(
        self,
        worker_tools: list[str] | None,
        additions: ClientAdditions,
        tool_choice: str | ForcedChoice | None,
        **settings: Any,
    ) -> JobDraft:
        names = Counter(function["name"] for function in additions.functions)
        if repeated := [name for name, count in names.items() if count > 1]:
            field = "functions" if additions.protocol == ClientLoop.FUNCTIONS else "tools"
            raise invalid(f"{field}: two are called {repeated[0]!r}.")
        settings |= {
            "model": self.model if self.agent is None else None,
            "tools": worker_tools,
            "tool_choice": tool_choice.model_dump() if isinstance(tool_choice, ForcedChoice) else tool_choice,
            "parallel_tool_calls": self.parallel_tool_calls,
        }
        return JobDraft(
            agent=self.agent,
            user=self.end_user,
            metadata=self.metadata,
            settings=settings,
            additions=additions,
        )


def invalid(message: str) -> Refused:
    return Refused(400, "invalid_request", message)
