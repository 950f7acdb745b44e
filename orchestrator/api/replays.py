"""Running a job again, in a fork of its conversation. The route `recorded` answers its calls."""

from collections.abc import Collection
from dataclasses import replace

from toolq.core.errors import Refused
from toolq.core.spec import Setup
from toolq.core.statuses import FINAL
from toolq.database.sql import Record
from toolq.orchestrator.api import teams
from toolq.orchestrator.api.bodies import JobRequest, ReplayRequest
from toolq.orchestrator.api.service import Service
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.jobs import forks, submission
from toolq.store.jobs.creation import Submission
from toolq.store.queries import inputs


async def replay(
    service: Service, tenant: str, job_id: str, asked: ReplayRequest, given: Collection[str]
) -> str:
    """Gives the new job's id. `given` names the fields that the request has."""

    def prepare(store: Store) -> tuple[Record, Submission]:
        first = inputs.job_as_given(store, tenant, job_id)
        if first["driver"]:
            raise Refused(409, "direct_call", "The job has no model to ask again.")
        if first["status"] not in FINAL:
            raise Refused(409, "not_ended", f"The job is {first['status']}. Replay it once it has ended.")
        service.runtime.budgets.require_funds(tenant)
        service.count_against_limit(store, tenant)
        changed = set(given) - {"agent"}
        if asked.agent:
            setup, version = _newest(service, tenant, asked, changed)
        else:
            setup, version = (
                service.changed_setup(store, tenant, job_id, asked, changed),
                first["agent_version"],
            )
        return first, Submission(
            job_id=new_id("job"),
            replay_of=job_id,
            tenant=tenant,
            conversation_id=new_id("conv"),
            messages=[],
            preview=first["preview"],
            agent=asked.agent or first["agent"],
            agent_version=version,
            model=setup.model,
            spec=replace(setup.spec, first_step=0),
            action_timeout=setup.action_timeout,
            user=first["user"],
            metadata=first["metadata"],
            watched=setup.spec.stream,
        )

    def submit(store: Store) -> None:
        store.run(submission.submit, replace(job, messages=inputs.input_of(store, first)))

    first, job = await service.threads.call(prepare)
    fork = forks.Fork(
        tenant=tenant,
        source_id=first["conversation_id"],
        conversation_id=job.conversation_id,
        before_job=job_id,
    )
    await service.in_batches(forks.fork(service.runtime.store, fork))
    await service.threads.call(submit)
    return job.job_id


def _newest(service: Service, tenant: str, asked: ReplayRequest, changed: set[str]) -> tuple[Setup, str]:
    """The agent as a new job would get it, with the changes over it."""
    changes = {name: value for name in changed if (value := getattr(asked, name)) is not None}
    request = JobRequest.model_construct(input=[], agent=asked.agent, **changes)
    fleet = service.fleet_for(tenant, request)
    request = teams.with_agent(request, fleet)
    setup = Setup(
        request.model or service.settings.model, request.action_timeout, service.spec_for(request, fleet)
    )
    service.check_models(tenant, setup.model, setup.spec)
    return setup, fleet.agents[asked.agent or ""].version
