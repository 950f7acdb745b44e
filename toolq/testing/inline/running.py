"""Gives the model, the tools and the approver their turns, until the job is settled."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from toolq.client import AsyncClient
from toolq.client.fields import JobFields, output_type_of, with_output
from toolq.core.files import File
from toolq.core.statuses import JobStatus
from toolq.models import FileInfo, Job
from toolq.testing.inline.files import turns_with_ids
from toolq.testing.inline.loops import CallersLoop
from toolq.testing.inline.named_tools import with_named_tools
from toolq.testing.inline.orchestrator import InlineOrchestrator
from toolq.testing.inline.people import Approvers, People
from toolq.testing.inline.worker import InlineWorker
from toolq.testing.turns import AnyTurn, with_answer
from toolq.tools.agent import Agent


def run_inline(
    tools: Sequence[Callable[..., Any] | Agent] | Agent,
    /,
    *turns: AnyTurn,
    approve: Approvers = None,
    tenant: str = "default",
    data_folder: str | Path | None = None,
    later_by: float = 0,
    **fields: Unpack[JobFields],
) -> Job:
    """Run a job in this thread, with no process, port or broker. Gives it once final or requiring action.

    Args:
        tools: Functions that have `@tool`, or the `Agent` whose job it is.
        turns: What the model plays. If the last is not a string, it then answers "Done."
            A `File` in a call's arguments is sent with the job's input.
        approve: True or False answers every approval. A dict from people to their roles has each of them
            approve what they may. A job whose call still waits comes back as `requires_action`.
        tenant: The job's tenant.
        data_folder: Runs that are given the same folder share their holds, caps, cache and conversations.
        later_by: Seconds by which the clock skips ahead first, such as past the end of an earlier run's hold.
        fields: The job's, such as `user`.
    """
    if isinstance(tools, Agent):
        fields["agent"], tools = tools, []
    if isinstance(tools, str) or not isinstance(tools, Sequence):
        raise TypeError(
            f"Give run_inline a list of functions, as in run_inline([refund], ...), not {tools!r}."
        )
    agents = [each for each in (fields.get("agent"), *(fields.get("tools") or ())) if isinstance(each, Agent)]
    with ExitStack() as cleanup:
        folder = Path(data_folder or cleanup.enter_context(TemporaryDirectory(prefix="toolq-test-")))
        wait = cleanup.enter_context(closing(CallersLoop())).wait
        orchestrator = cleanup.enter_context(
            closing(wait(InlineOrchestrator.start(folder, tenant, later_by)))
        )
        worker = InlineWorker(with_named_tools([*tools, *agents]), orchestrator.settings, orchestrator.store)
        client, model, people = orchestrator.client, orchestrator.model, People(approve)
        sent: list[File] = []

        async def upload(file: File) -> FileInfo:
            sent.append(file)
            return await client.upload(file, user=fields.get("user"))

        prompt = model.script(*wait(turns_with_ids(with_answer(turns), upload)))
        job = wait(client.submit([prompt, *dict.fromkeys(sent)] if sent else prompt, **fields))
        while True:
            wait(orchestrator.take_steps())
            if model.script_error:
                raise model.script_error
            if orchestrator.deliveries:
                while orchestrator.deliveries:
                    worker.run(orchestrator.deliveries.popleft())
            elif not wait(people.decide(client, job)):
                job = wait(client.get(job))
                if job.final and wait(_has_calls_on_timers(client)) and orchestrator.skip_to_next_timer():
                    continue
                if job.final or job.status == JobStatus.REQUIRES_ACTION:
                    if data_folder:
                        wait(_cancel_what_is_open(client, job))
                    return with_output(job, output_type_of(None, fields))
                if not orchestrator.skip_to_next_timer():
                    why = f" {job.waiting.message}" if job.waiting else ""
                    raise TimeoutError(f"The job is {job.status}, and nothing here can move it on.{why}")


async def _has_calls_on_timers(client: AsyncClient) -> bool:
    """A detached call outlasts its job, and goes on by itself if it only waits for time to pass."""
    waits = [call.waiting async for call in client.tool_calls(status="queued")]
    return any(wait and wait.reason in ("scheduled", "backoff", "limit", "verify") for wait in waits)


async def _cancel_what_is_open(client: AsyncClient, job: Job) -> None:
    """A later run in the same folder has another model and other tools, so it could not take these on."""
    await client.cancel(job)
    for call in job.tool_calls:
        if call.detached:
            await client.cancel_call(call)
