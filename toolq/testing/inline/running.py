"""Gives the model, the tools and the approver their turns, until the job is settled."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from toolq.client.fields import JobFields, output_type_of, with_output
from toolq.core.statuses import CallStatus, JobStatus
from toolq.models import Job
from toolq.testing.inline.loops import CallersLoop
from toolq.testing.inline.orchestrator import InlineOrchestrator
from toolq.testing.inline.worker import InlineWorker
from toolq.testing.turns import AnyTurn, with_answer
from toolq.tools.agent import Agent


def run_inline(
    tools: Sequence[Callable[..., Any] | Agent] | Agent,
    /,
    *turns: AnyTurn,
    approve: bool | None = None,
    **fields: Unpack[JobFields],
) -> Job:
    """Run a job in this thread, with no process, port or broker. Gives it once final or requiring action.

    Args:
        tools: Functions that have `@tool`, or the `Agent` whose job it is.
        turns: What the model plays. If the last is not a string, it then answers "Done."
        approve: The answer to every approval. With none, the job comes back as `requires_action`.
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
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="toolq-test-")))
        wait = cleanup.enter_context(closing(CallersLoop())).wait
        orchestrator = cleanup.enter_context(closing(wait(InlineOrchestrator.start(folder))))
        worker = InlineWorker([*tools, *agents], orchestrator.settings, orchestrator.store)
        client, model = orchestrator.client, orchestrator.model
        job = wait(client.submit(model.script(*with_answer(turns)), **fields))
        while True:
            wait(orchestrator.take_steps())
            if model.script_error:
                raise model.script_error
            if orchestrator.deliveries:
                while orchestrator.deliveries:
                    worker.run(orchestrator.deliveries.popleft())
            elif approve is None or not wait(_decide_approvals(orchestrator, approve)):
                job = wait(client.get(job))
                if job.final or job.status == JobStatus.REQUIRES_ACTION:
                    return with_output(job, output_type_of(None, fields))
                if not orchestrator.skip_to_next_timer():
                    why = f" {job.waiting.message}" if job.waiting else ""
                    raise TimeoutError(f"The job is {job.status}, and nothing here can move it on.{why}")


async def _decide_approvals(orchestrator: InlineOrchestrator, approve: bool) -> bool:
    """Whether there were any."""
    client = orchestrator.client
    waiting = [call async for call in client.tool_calls(status=CallStatus.AWAITING_APPROVAL)]
    for call in waiting:
        await (client.approve(call) if approve else client.reject(call))
    return bool(waiting)
