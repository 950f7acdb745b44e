"""The fields that both endpoints' requests have, and the job that such a request stands for."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from toolq.core.errors import Refused
from toolq.core.spec import ClientLoop
from toolq.orchestrator.api.bodies import ClientTool, Function, JobRequest, Label
from toolq.orchestrator.api.parsing import Items, at_most

AGENT_PREFIX = "agent/"


class CompatJob(JobRequest):
    default_tools: bool
    more_settings: dict[str, Any]

    def offers_default_tools(self) -> bool:
        return self.default_tools

    def spec_fields(self) -> dict[str, Any]:
        return super().spec_fields() | self.more_settings

    def over(self, defaults: JobRequest) -> Self:
        """The client's instructions, tools and parameters add to the agent's, and do not replace them."""
        given = {name for name in self.model_fields_set if getattr(self, name) is not None}
        merged = {name: getattr(defaults, name) for name in defaults.model_fields_set - given}
        merged["instructions"] = "\n\n".join(filter(None, (defaults.instructions, self.instructions))) or None
        merged["model_params"] = defaults.model_params | self.model_params
        merged["more_settings"] = {
            name: value for name, value in self.more_settings.items() if name not in defaults.model_fields_set
        }
        if self.default_tools:
            own = {function["name"] for function in self.client_tools()}
            tools = [
                t for t in defaults.tools or () if (t if isinstance(t, str) else t.function.name) not in own
            ]
            merged |= {"tools": [*tools, *(self.tools or ())], "default_tools": False}
        if defaults.output_schema is not None:
            merged["stream"] = False
        return self.model_copy(update=merged)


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
        return (
            self.model.removeprefix(AGENT_PREFIX)
            if self.model and self.model.startswith(AGENT_PREFIX)
            else None
        )

    def job_with(
        self,
        functions: Sequence[Function],
        worker_tools: list[str] | None,
        more: dict[str, Any],
        **fields: Any,
    ) -> CompatJob:
        """With the default tools if `worker_tools` is None. `more` has fields that only its spec has."""
        own: dict[str, Function] = {}
        for function in functions:
            if own.setdefault(function.name, function) is not function:
                field = "functions" if more.get("protocol") == ClientLoop.FUNCTIONS else "tools"
                raise invalid(f"{field}: two are called {function.name!r}.")
        # Every part has been validated as a part of this request.
        return CompatJob.model_construct(
            agent=self.agent,
            model=self.model if self.agent is None else None,
            user=self.end_user,
            metadata=self.metadata,
            tools=[
                *(name for name in worker_tools or () if name not in own),
                *(ClientTool(function=function) for function in own.values()),
            ],
            default_tools=worker_tools is None,
            parallel_tool_calls=self.parallel_tool_calls,
            more_settings={"protocol": ClientLoop.TOOLS} | more,
            **fields,
        )


def invalid(message: str) -> Refused:
    return Refused(400, "invalid_request", message)
