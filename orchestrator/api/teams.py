"""From the agents that a request names to the settings that its job, and each job below it, runs with."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from pydantic import ValidationError

from toolq.core.agent import TeamMember, reachable
from toolq.core.errors import Refused
from toolq.core.spec import JobSpec
from toolq.orchestrator.api.bodies import JobRequest
from toolq.orchestrator.api.parsing import check_reread_fields
from toolq.settings import Settings
from toolq.store.fleet.registry import Fleet

Request = TypeVar("Request", bound=JobRequest)


def with_agent(asked: Request, fleet: Fleet) -> Request:
    """The request, with its agent's settings wherever it has none of its own."""
    if asked.agent is None:
        return asked
    if asked.agent not in fleet.agents:
        known = ", ".join(list(fleet.agents)[:50]) or "none"
        message = f"agent: no worker has published {asked.agent[:100]!r}. Published: {known}."
        raise Refused(422, "unknown_agent", message)
    with _about(asked.agent):
        return asked.over(_request_of(asked.agent, fleet))


def with_team(
    spec: JobSpec, fleet: Fleet, settings: Settings, own_spec: Callable[[JobRequest, Fleet], JobSpec]
) -> JobSpec:
    """The spec, with a copy of each agent that its tree may call, so that no deploy can change the tree."""
    if not spec.sub_agents:
        return spec
    team: dict[str, TeamMember] = {}

    def add(name: str) -> list[str]:
        with _about(name):
            asked = _request_of(name, fleet)
            # Nobody reads a child's text as it comes, and its parent needs a whole answer.
            its_spec = replace(own_spec(asked, fleet), stream=False, detach_after=None)
        team[name] = TeamMember(
            description=fleet.agents[name].definition.description,
            version=fleet.agents[name].version,
            model=asked.model or settings.model,
            action_timeout=asked.action_timeout,
            spec=its_spec.to_stored(),
        )
        return list(its_spec.sub_agents)

    reachable(spec.sub_agents, add)
    check_reread_fields({"tools": team}, settings)
    return replace(spec, team=team, levels_below=settings.max_agent_depth)


def _request_of(name: str, fleet: Fleet) -> JobRequest:
    return JobRequest.model_validate(fleet.agents[name].definition.settings | {"input": name})


@contextmanager
def _about(name: str) -> Iterator[None]:
    """The fault is in a definition, which the request's sender cannot see."""
    try:
        yield
    except Refused as refused:
        message = f"In the agent {name!r}: {refused.message}"
        raise Refused(refused.status, refused.code, message, refused.headers) from None
    except ValidationError as error:
        problem = error.errors()[0]
        message = f"In the agent {name!r}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}."
        raise Refused(422, "invalid_request", message) from None
