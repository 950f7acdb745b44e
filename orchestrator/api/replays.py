"""Running a job again, in a fork of its conversation. The route `recorded` answers its calls."""

from dataclasses import replace

from toolq.core.errors import Refused
from toolq.core.spec import JobKind
from toolq.core.statuses import FINAL
from toolq.orchestrator.admission.draft import JobDraft
from toolq.orchestrator.api.bodies import ReplayRequest
from toolq.orchestrator.api.service import Service
from toolq.store.engine.rows import new_id
from toolq.store.engine.store import Store
from toolq.store.jobs import forks
from toolq.store.queries import inputs, reads


async def replay(service: Service, tenant: str, job_id: str, asked: ReplayRequest) -> str:
    """Return the new job's id."""

    def prepare(store: Store) -> tuple[JobDraft, forks.Fork]:
        first = inputs.job_as_given(store, tenant, job_id)
        if first.kind == JobKind.DIRECT:
            raise Refused(409, "direct_call", "The job has no model to ask again.")
        if first.status not in FINAL:
            raise Refused(409, "not_ended", f"The job is {first.status}. Replay it once it has ended.")
        earlier = reads.setup_of(store, tenant, job_id)
        fork = forks.Fork(
            tenant=tenant,
            source_id=first.conversation_id,
            conversation_id=new_id("conv"),
            before_job=job_id,
        )
        draft = JobDraft(
            replay_of=job_id,
            messages=inputs.input_of(store, first),
            preview=first.preview,
            conversation_id=fork.conversation_id,
            agent=asked.agent or earlier.agent,
            user=first.user,
            metadata=first.metadata,
            settings=asked.given(),
            earlier=None if asked.agent else replace(earlier, spec=replace(earlier.spec, first_step=0)),
        )
        service.runtime.admission.check(draft, tenant)  # A replay that is refused must leave no fork.
        return draft, fork

    draft, fork = await service.threads.call(prepare)
    await service.in_batches(forks.fork(service.runtime.store, fork))
    return await service.admit(draft, tenant)
