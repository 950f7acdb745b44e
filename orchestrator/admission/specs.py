"""From a draft's settings, its agent and the defaults to the spec that its job runs with."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from toolq.core.agent import reachable
from toolq.core.errors import Refused
from toolq.core.job_settings import RULES
from toolq.core.spec import READ_RESULT, AgentVersion, JobSpec, Setup
from toolq.greenlets import off_loop
from toolq.orchestrator.admission.bodies import JobSettings, validated
from toolq.orchestrator.admission.draft import ClientAdditions, JobDraft
from toolq.orchestrator.admission.limits import check_reread_fields
from toolq.schemas import schema_problem
from toolq.settings import Settings
from toolq.store.fleet.registry import Fleet

_SCHEMA_SECONDS = 3
_TOOL_FIELDS = ("tools", "client_tools", "sub_agents", "team", "levels_below")


class Specs:
    """Makes specs from one view of the fleet, so that a job's agents all come from one deploy.

    It keeps the agents that it has worked out, and is dropped when the fleet changes.
    """

    def __init__(self, fleet: Fleet, settings: Settings) -> None:
        self.fleet, self._settings = fleet, settings
        self._agents: dict[str, AgentVersion] = {}
        self._sub_agents: dict[str, AgentVersion] = {}

    def resolve(self, draft: JobDraft) -> Setup:
        agent, earlier = self._agent_of(draft), draft.earlier
        usual = agent.spec if agent else self._default
        if draft.additions:
            chosen = self.fleet.agents[draft.agent].definition.settings if draft.agent else {}
            usual = replace(usual, **{k: v for k, v in draft.additions.defaults.items() if k not in chosen})
        start = earlier.spec if earlier else replace(usual, agent=agent)
        spec = self._changed(start, draft.settings, usual)
        if draft.settings.get("tools") is not None:
            spec = self._with_team(spec)
        elif earlier:  # its tenant may have lost some since
            spec = replace(spec, tools=list(filter(self.fleet.keeps, spec.tools)))
        if draft.additions:
            spec = _with_additions(spec, draft.additions, usual)
        self._check(
            spec, draft.metadata, f"tools, with the agent {draft.agent!r}" if draft.agent else "tools"
        )

        overrides = _differences(spec, start) | set(earlier.overrides if earlier else ())
        if agent:
            overrides &= _differences(spec, usual)
        version = earlier.agent_version if earlier else agent and agent.version
        return Setup(spec, draft.agent, version or None, sorted(overrides) if draft.agent else [])

    def agent(self, name: str) -> AgentVersion:
        """The agent as a job gets it, with the versions of all the agents that its tree may call."""
        if name not in self._agents:
            if name not in self.fleet.agents:
                known = ", ".join(list(self.fleet.agents)[:50]) or "none"
                message = f"agent: no worker has published {name[:100]!r}. Published: {known}."
                raise Refused(422, "unknown_agent", message)
            with _about(name):
                spec = self._published(name)
            self._agents[name] = self._version(name, self._with_team(spec))
        return self._agents[name]

    def _agent_of(self, draft: JobDraft) -> AgentVersion | None:
        if draft.earlier and draft.earlier.spec.agent:
            return draft.earlier.spec.agent
        # A job that holds all of its settings itself needs its agent only to put one of them back.
        can_do_without = draft.earlier and None not in draft.settings.values()
        if draft.agent is None or (can_do_without and draft.agent not in self.fleet.agents):
            return None
        return self.agent(draft.agent)

    @cached_property
    def _default(self) -> JobSpec:
        patterns = self._settings.default_tool_patterns
        tools = (name for name in self.fleet.tools if not self.fleet.names_agent(name))
        matching = [name for name in tools if any(fnmatchcase(name, pattern) for pattern in patterns)]
        return JobSpec(model=self._settings.model, tools=matching)

    def _published(self, name: str) -> JobSpec:
        body = {
            key: value
            for key, value in self.fleet.agents[name].definition.settings.items()
            if key != "if_busy"
        }
        return self._changed(self._default, validated(JobSettings, body).given(), self._default)

    def _version(self, name: str, spec: JobSpec) -> AgentVersion:
        published = self.fleet.agents[name]
        return AgentVersion.of(published.definition.description, published.version, spec)

    def _sub_agent(self, name: str) -> AgentVersion:
        if name not in self._sub_agents:
            with _about(name):
                # Nobody reads a child's text as it comes, and its parent needs a whole answer.
                spec = replace(self._published(name), stream=False, detach_after=None)
                self._check(spec, {}, "tools")
            self._sub_agents[name] = self._version(name, spec)
        return self._sub_agents[name]

    def _with_team(self, spec: JobSpec) -> JobSpec:
        names = reachable(spec.sub_agents, lambda name: self._sub_agent(name).spec.sub_agents)
        team = {name: self._sub_agent(name) for name in names}
        return replace(spec, team=team, levels_below=self._settings.max_agent_depth if team else 0)

    def _changed(self, spec: JobSpec, given: Mapping[str, Any], usual: JobSpec) -> JobSpec:
        changes = {name: getattr(usual, name) if value is None else value for name, value in given.items()}
        if (tools := given.get("tools")) is not None:
            names = list(dict.fromkeys(tool for tool in tools if isinstance(tool, str)))
            changes["tools"] = [name for name in names if not self.fleet.names_agent(name)]
            changes["sub_agents"] = [name for name in names if self.fleet.names_agent(name)]
            changes["client_tools"] = [tool for tool in tools if not isinstance(tool, str)]
        elif "tools" in given:
            changes |= {name: getattr(usual, name) for name in _TOOL_FIELDS}
        return replace(spec, **changes)

    def _check(self, spec: JobSpec, metadata: Mapping[str, Any], tools_field: str) -> None:
        settings, clients = self._settings, spec.client_tools
        reread = {name: getattr(spec, name) for name in ("instructions", "model_params", "output_schema")}
        check_reread_fields(reread | {"metadata": metadata, "tools": clients}, settings)
        for name in spec.tools:
            if name != READ_RESULT and name not in self.fleet.tools:
                raise unknown_tool(tools_field, name, self.fleet.tools)
        offered = [*spec.tools, *spec.sub_agents, *(function["name"] for function in clients)]
        if len(offered) > settings.max_tools:
            raise _invalid(f"tools: {len(offered)} are offered, past TOOLQ_MAX_TOOLS ({settings.max_tools}).")
        if isinstance(choice := spec.tool_choice, dict) and choice["function"]["name"] not in offered:
            raise _invalid(f"tool_choice: {choice['function']['name']!r} is not among the job's tools.")
        if choice == "required" and not offered:
            raise _invalid("tool_choice: `required` needs a tool, and the job has none.")

        schemas = {f"tools: the parameters of {f['name']!r}": f.get("parameters") for f in clients}
        if schemas or spec.output_schema is not None:
            off_loop(_check_schemas, {"output_schema": spec.output_schema} | schemas)


def _check_schemas(by_place: Mapping[str, Any]) -> None:
    give_up_at = time.thread_time() + _SCHEMA_SECONDS
    for place, schema in by_place.items():
        if schema is not None and (problem := schema_problem(schema)):
            raise _invalid(f"{place}: {problem}")
        if time.thread_time() > give_up_at:
            raise _invalid("tools: their schemas take too long to read. Make them smaller or fewer.")


def _with_additions(spec: JobSpec, added: ClientAdditions, usual: JobSpec) -> JobSpec:
    hidden = {function["name"] for function in added.functions}
    return replace(
        spec,
        instructions="\n\n".join(filter(None, (spec.instructions, added.instructions))) or None,
        model_params={**spec.model_params, **added.model_params},
        tools=[name for name in spec.tools if name not in hidden],
        sub_agents=[name for name in spec.sub_agents if name not in hidden],
        client_tools=[*(each for each in spec.client_tools if each["name"] not in hidden), *added.functions],
        allowed_tools=added.allowed_tools,
        protocol=added.protocol,
        first_step=added.first_step,
        # The client does not know that the agent answers in JSON, which is held back until it is whole.
        stream=spec.stream and usual.output_schema is None,
    )


def _differences(one: JobSpec, other: JobSpec) -> set[str]:
    """The settings in which two specs differ, apart from `stream`, which gives a job no other power."""

    def tools(spec: JobSpec) -> Sequence[object]:
        return {*spec.tools, *spec.sub_agents}, list(spec.client_tools), spec.allowed_tools

    names = {name for name in RULES if name != "stream" and getattr(one, name) != getattr(other, name)}
    return names if tools(one) == tools(other) else names | {"tools"}


def unknown_tool(field: str, name: str, known: Collection[str]) -> Refused:
    registered = ", ".join(list(known)[:50]) or "none"
    message = f"{field}: no worker has registered {name[:100]!r}. Registered: {registered}."
    return Refused(422, "unknown_tool", message)


def _invalid(message: str) -> Refused:
    return Refused(422, "invalid_request", message)


@contextmanager
def _about(agent: str) -> Iterator[None]:
    """Name the agent in a refusal, because the request's sender cannot see its definition."""
    try:
        yield
    except Refused as refused:
        message = f"In the agent {agent!r}: {refused.message}"
        raise Refused(refused.status, refused.code, message, refused.headers) from None
