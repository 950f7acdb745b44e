"""What the worker's main process does for its tool processes: it kills them, and speaks for them.

It runs no user's code, so a tool that holds the GIL can neither outlast its timeout nor look dead.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence

import psutil

from toolq import logs
from toolq.core.definition import ToolDefinition
from toolq.core.errors import DatabaseUnavailable
from toolq.core.outcome import Effect, Failure
from toolq.store.calls import attempts
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.workers.slots import Slots, kill_group

log = logging.getLogger("toolq.worker")

_PROCESS_ENDED = Failure(
    "worker_lost", "The tool's process ended before it had a result.", True, effect=Effect.UNKNOWN
)
_PROCESS_FROZE = Failure(
    "worker_lost", "The tool's process froze, and was killed.", True, effect=Effect.UNKNOWN
)
_STOPPED = Failure("cancelled", "The attempt was stopped, as its call had ended.", effect=Effect.UNKNOWN)


class _Freezes:
    """Finds the processes that have been stopped for a lease while this one ran."""

    def __init__(self, lease: float) -> None:
        self._lease, self._interval = lease, registry.beat_interval(lease)
        self._stopped_for: dict[int, float] = {}
        self._looked_at = time.monotonic()

    def among(self, pids: Iterable[int]) -> set[int]:
        if (elapsed := time.monotonic() - self._looked_at) >= self._interval:
            self._looked_at += elapsed
            # A longer gap means that the whole worker was frozen, and the rest of it is about to wake.
            counted = min(elapsed, 2 * self._interval)
            self._stopped_for = {p: self._stopped_for.get(p, 0) + counted for p in pids if _is_stopped(p)}
        return {pid for pid, seconds in self._stopped_for.items() if seconds >= self._lease}


def _is_stopped(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    except psutil.Error:
        return False


class _Routine:
    """A thread that repeats some work, whatever goes wrong in it."""

    def __init__(self, name: str, work: Callable[[], object], interval: Callable[[], float]) -> None:
        self._name, self._work, self._interval = name, work, interval
        self._last: Callable[[], object] | None = None
        self._nudged = threading.Event()
        self._thread = threading.Thread(target=self._repeat, name=name, daemon=True)
        self._thread.start()

    def nudge(self) -> None:
        self._nudged.set()

    def finish(self, last: Callable[[], object], patience: float) -> None:
        """Do one last piece of work in place of the usual one."""
        self._last = last
        self.nudge()
        self._thread.join(patience)

    def _repeat(self) -> None:
        failing = False
        while True:
            self._nudged.clear()
            last = self._last
            try:
                (last or self._work)()
                failing = False
            except DatabaseUnavailable as error:
                if not failing:
                    log.warning("The %s cannot reach the database: %s", self._name, error)
                failing = True
            except Exception:
                log.exception("The %s failed.", self._name)
            if last:
                return
            self._nudged.wait(self._interval())


class Supervisor:
    def __init__(
        self,
        store: Store,
        slots: Slots,
        worker_id: str,
        lease: float,
        tools: Sequence[ToolDefinition],
        celery_pid: int,
    ) -> None:
        self._store, self._slots, self._id, self._lease = store, slots, worker_id, lease
        self._tools = self._published = tools
        self._celery_pid, self._celery_frozen, self._freezes = celery_pid, False, _Freezes(lease)
        self._causes: dict[str, Failure] = {}
        self._unwanted: set[str] = set()
        interval, self._at_rest = registry.beat_interval(lease), False
        # Two threads, since closing an attempt can wait for a lock, and a heartbeat must not.
        self._heartbeat = _Routine("heartbeat", self._beat, lambda: interval)
        self._reconciler = _Routine(
            "check of attempts", self._reconcile, lambda: interval * (3 if self._at_rest else 1)
        )

    def watch(self) -> None:
        """Kill what is overdue, unwanted or frozen. It needs no database, so it goes on through an outage."""
        self._slots.note_watched()
        now, states = time.monotonic(), self._slots.states()
        frozen = self._freezes.among([self._celery_pid, *(state.pid for state in states if state.pid)])
        self._celery_frozen = self._celery_pid in frozen
        if self._at_rest and any(state.token for state in states):
            self._at_rest = False
            self._reconciler.nudge()
        for slot, state in enumerate(states):
            if not state.pid:
                continue
            if self._slots.clear_if_dead(slot, state):
                self._reconciler.nudge()
            elif state.pid in frozen:
                # The heartbeat would vouch for its claim for ever, and it may hold its slot's lock.
                self._causes.setdefault(state.token, _PROCESS_FROZE)
                kill_group(state.pid)
            elif state.deadline and state.token in self._unwanted:
                if self._slots.kill(slot, state):
                    self._causes[state.token] = _STOPPED
            elif state.deadline and state.deadline <= now and self._slots.kill(slot, state):
                message = f"The tool did not finish within {state.timeout:g} seconds."
                self._causes[state.token] = Failure("timeout", message, True, effect=Effect.UNKNOWN)

    def stop_serving(self) -> None:
        """No longer count as a worker for any tool, while the heartbeats for running calls go on."""
        self._tools = ()
        self._heartbeat.nudge()

    def leave(self) -> None:
        """Hand back whatever the tool processes had, once they are all gone."""
        self._reconciler.finish(lambda: self._reconcile(all_gone=True), self._lease)
        self._heartbeat.finish(lambda: self._store.run(registry.leave, self._id), self._lease)

    def _beat(self) -> None:
        tools = () if self._celery_frozen else self._tools
        self._store.run(registry.beat, self._id, "worker", self._lease, tools)
        if tools is not self._published:
            self._store.run(registry.serve, self._id, "worker", self._lease, tools)
            self._published = tools

    def _reconcile(self, all_gone: bool = False) -> None:
        """Compare the attempts that the database has for this worker with those that it really has.

        A token is in its slot before its claim and until its outcome is stored, and a deadline only
        after the claim. So each side is read before the other that it is checked against.
        """
        self._at_rest = False
        running = {s.token for s in self._slots.states() if s.deadline and not s.at_most_once}
        explained = set(self._causes)
        stored = self._store.rows(attempts.OPEN_ON_WORKER(worker=self._id))
        held = set() if all_gone else {state.token for state in self._slots.states()}

        self._unwanted = running - {call["token"] for call in stored if call["status"] == "in_progress"}
        for call in stored:
            if call["token"] not in held:
                cause = self._causes.get(call["token"], _PROCESS_ENDED)
                if self._store.run(attempts.finish, call["id"], call["token"], cause, taken_over=all_gone):
                    with logs.about(job_id=call["job_id"], call_id=call["id"]):
                        log.warning("%s", cause.message)
        for token in explained - held:
            del self._causes[token]
        self._at_rest = not stored and not any(held)
