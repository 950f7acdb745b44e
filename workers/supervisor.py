"""Writes the worker's heartbeat, checks its attempts against the database, and follows deploys."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from toolq import logs
from toolq.core.agent import AgentDefinition
from toolq.core.definition import ToolDefinition
from toolq.core.errors import DatabaseUnavailable
from toolq.store.calls import attempts
from toolq.store.engine.rows import Call
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.threads import Threads
from toolq.workers.recorder import Recorder
from toolq.workers.runners.runner import PROCESS_ENDED, Runner

log = logging.getLogger("toolq.worker")


class _Routine:
    """Repeats some work, whatever goes wrong in it."""

    def __init__(self, name: str, work: Callable[[], Awaitable[None]], interval: float) -> None:
        self._name, self._work, self._interval = name, work, interval
        self._last: Callable[[], Awaitable[None]] | None = None
        self.nudged = asyncio.Event()
        self._task = asyncio.create_task(self._repeat())

    async def finish(self, last: Callable[[], Awaitable[None]], patience: float) -> None:
        """Do one last piece of work in place of the usual one."""
        self._last = last
        self.nudged.set()
        await asyncio.wait([self._task], timeout=patience)

    async def _repeat(self) -> None:
        failing = False
        while True:
            self.nudged.clear()
            last = self._last
            try:
                await (last or self._work)()
                failing = False
            except DatabaseUnavailable as error:
                if not failing:
                    log.warning("The %s cannot reach the database: %s", self._name, error)
                failing = True
            except Exception:
                log.exception("The %s failed.", self._name)
            if last:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self.nudged.wait(), self._interval)


class Supervisor:
    CONNECTIONS = 2
    """The heartbeat has its own connection, since closing an attempt can wait for a lock."""

    def __init__(
        self,
        store: Store,
        recorder: Recorder,
        runners: Sequence[Runner],
        lease: float,
        tools: Sequence[ToolDefinition],
        agents: Sequence[AgentDefinition] = (),
    ) -> None:
        self._store, self._recorder, self._runners, self._lease = store, recorder, runners, lease
        self._id, self._threads = recorder.worker_id, Threads()
        self._tools = self._published = tools
        self._agents = agents
        self._own_policies = {tool.name: tool.policy for tool in tools}
        self._fleet_stamp: object = None
        self._definitions: dict[tuple[str, str], ToolDefinition] = {}
        self._agent_definitions: dict[str, AgentDefinition] = {}
        self._checks_to_skip, self._stopping = 0, False
        self.is_ready = asyncio.Event()
        """It is set once the tools are published, and the recorder knows what the fleet adds to them."""
        self._heartbeat = _Routine("heartbeat", self._beat, registry.beat_interval(lease))
        self._reconciler = _Routine("check of attempts", self._reconcile, registry.beat_interval(lease))

    def stop_serving(self) -> None:
        """Withdraws this worker's tools and agents. The heartbeat goes on for the calls that still run."""
        self._tools, self._agents, self._stopping = (), (), True
        self._heartbeat.nudged.set()

    async def leave(self) -> None:
        """Hand back whatever is still open, once the tool processes are gone."""

        async def hand_back() -> None:
            for call in await self._open_calls():
                await self._close(call.id, call.token or "", call.job_id, taken_over=True)

        await self._reconciler.finish(hand_back, self._lease)
        leave = self._threads.run
        await self._heartbeat.finish(lambda: leave(self._store.run, registry.leave, self._id), self._lease)

    async def _beat(self) -> None:
        tools = self._tools
        about = self._id, "worker", self._lease, tools, self._store.broker, self._agents
        if not await self._threads.run(lambda: self._store.run(registry.beat, *about)) and not self._stopping:
            log.warning(registry.STOPPING_FOR_MIGRATION)
            signal.raise_signal(signal.SIGTERM)
        if tools is not self._published:
            await self._threads.run(lambda: self._store.run(registry.serve, *about))
            self._published = tools
        await self._threads.run(self._follow_deploys)
        self.is_ready.set()

    def _follow_deploys(self) -> None:
        """Tell the recorder of the safeguards that other workers' versions of these tools have."""
        if (stamp := registry.fleet_stamp(self._store)) != self._fleet_stamp:
            fleet = registry.read_fleet(self._store, self._definitions, self._agent_definitions)
            self._recorder.offered = {
                name: tool.definition.policy
                for name, own in self._own_policies.items()
                if (tool := fleet.tools.get(name)) and tool.workers and tool.definition.policy != own
            }
            self._fleet_stamp = stamp

    async def _reconcile(self) -> None:
        """Compare the attempts that the database has for this worker with those that it really has."""
        held = self._recorder.held
        if self._checks_to_skip and not held:
            self._checks_to_skip -= 1
            return
        before, claimed = set(held), {token for token, attempt in held.items() if attempt.started}
        stored = await self._open_calls()
        if unwanted := claimed - {call.token for call in stored if call.finished_at is None}:
            for runner in self._runners:
                runner.stop_attempts(unwanted)
        for call in [call for call in stored if call.token not in before and call.token not in held]:
            await self._close(call.id, call.token or "", call.job_id, taken_over=False)
        self._checks_to_skip = 0 if stored else 2

    async def _open_calls(self) -> list[Call]:
        return await self._threads.run(self._store.rows, attempts.OPEN_ON_WORKER(worker=self._id))

    async def _close(self, call_id: str, token: str, job_id: str, taken_over: bool) -> None:
        if await self._threads.run(
            lambda: self._store.run(attempts.finish, call_id, token, PROCESS_ENDED, taken_over=taken_over)
        ):
            with logs.about(job_id=job_id, call_id=call_id):
                log.warning("%s", PROCESS_ENDED.message)
