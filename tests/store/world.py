"""Loops and workers that may be slow, dead or repeat themselves, and their own record of what they did.

The record is kept apart from the store, so that the store is not the witness of its own promises.
"""

from collections import Counter
from typing import NamedTuple

from tests.harness import unique
from tests.store import invariants
from tests.store.rig import LEASE, LIFETIME, TOOLS, plan_for, reply
from toolq.core.errors import Refused
from toolq.core.outcome import Effect, Failure, Success
from toolq.core.statuses import FINAL
from toolq.store.calls import attempts
from toolq.store.fleet import registry
from toolq.store.jobs import steps

LOOPS, WORKERS = ("loop-1", "loop-2"), ("worker-1", "worker-2")


class Attempt(NamedTuple):
    call_id: str
    tool: str
    worker: str
    token: str
    result: list


class World:
    def __init__(self, rig):
        rig.reset()
        self.rig, self.rows, self.clock = rig, rig.snapshot(), 0
        self.claims, self.attempts, self.delivered = [], [], []
        self.job_ids, self.approved, self.effects = set(), {}, {}
        self.starts, self.metered_starts = Counter(), []
        self.loses_follow_ups = False
        self.revive("witness", *LOOPS, *WORKERS)

    def run(self, transition, *arguments, inert=False, **options):
        """Run and check a transition. One that is refused, or `inert`, must change nothing."""

        def perhaps_dying_after_it(tx):
            result = transition(tx, *arguments, **options)
            if self.loses_follow_ups and tx.follow_ups:
                self.loses_follow_ups = False
                tx.follow_ups.clear()
            return result

        before = self.rows
        try:
            result = self.rig.run(perhaps_dying_after_it)
        except Refused as refusal:
            assert 400 <= refusal.status < 500
            result, inert = refusal, True
        self.look()
        assert not inert or self.rows == before, f"a late or refused {transition.__name__} changed something"
        return result

    def look(self):
        before, self.rows = self.rows, self.rig.snapshot()
        if self.rows != before:
            invariants.check(self.rows)
            invariants.check_change(before, self.rows)
        running = [call for call in self.rows.calls.values() if call["name"] == "scarce" and call["worker"]]
        assert len(running) <= 1, "past max_concurrency"
        for call in self.rows.calls.values():
            if call["cached"]:
                assert call["result"] == self._result(call), "a cached result of another call"

    def revive(self, *names):
        for name in names:
            role, served = ("worker", TOOLS.values()) if name in WORKERS else ("loop", ())
            self.rig.run(registry.beat, name, role, LEASE, served)

    def pass_time(self, seconds, silent=(), deadlines=True):
        self.rig.pass_time(seconds, silent, deadlines)
        self.clock += seconds
        self.rows = self.rig.snapshot()

    def sweep(self):
        self.rig.sweep()
        self.look()

    def calls(self, *statuses):
        return [call for call in self.rows.calls.values() if not statuses or call["status"] in statuses]

    def open_jobs(self):
        return [job for job in self.rows.jobs.values() if job["status"] not in FINAL]

    # A loop

    def claim(self, loop, count):
        for claim in self.run(steps.complete_and_claim, [], loop, count, "", lambda job: 0)[1]:
            history = [entry["message"] for entry in claim.new_messages]
            assert history == [m["message"] for m in self.rows.messages[claim.job.conversation_key]]
            assert not invariants.unanswered_in(history), "a step resumed before its last answer"
            self.claims.append(claim.job)

    def holds(self, claimed):
        job = self.rows.jobs.get(claimed.id)
        return bool(job and job["owner"] and job["claim"] == claimed.claim)

    def held_claims(self):
        return [job for job in self.claims if self.holds(job)]

    def complete(self, job, calls=(), text="1", outdated=False):
        held = self.holds(job)
        plan = plan_for(job, reply(*calls, text=text), outdated)
        # Twice in one batch, as a loop may hold two claims of a job.
        answered = [steps.Answered(job.id, job.claim, plan)] * 2
        stored, _ = self.run(steps.complete_and_claim, answered, "", 0, "", lambda job: 0, inert=not held)
        assert stored == [held, False], "a claim was used twice"

    def fail(self, job, retry_in):
        failure = Failure("model_error", "The model server answered 500.")
        self.run(steps.fail, job.id, job.claim, failure, retry_in, inert=not self.holds(job))

    def give_back(self, job):
        held = self.holds(job)
        assert self.run(steps.give_back, job.id, job.claim, inert=not held) == held

    # A worker

    def deliver(self, message, worker):
        self.delivered.append(message)
        token, tool = unique(), TOOLS[message.tool]
        started = self.run(attempts.start, message.call_id, tool, worker, token)
        if started is None:
            return None
        call = self.rows.calls[message.call_id]
        self.starts[call["id"]] += 1
        assert started.context.attempt == self.starts[call["id"]]
        assert not tool.policy.at_most_once or self.starts[call["id"]] == 1, "at_most_once started twice"
        if tool.policy.approval:
            assert self.approved.get(call["id"]) == started.arguments, "it started without approval"
        if tool.policy.once_per:
            effect = call["tenant"], tool.name, started.arguments["order"]
            holder, since = self.effects.get(effect, (call["id"], 0))
            lapsed = tool.policy.once_ttl and self.clock - since >= LIFETIME
            assert holder == call["id"] or lapsed, "an effect ran twice"
            self.effects[effect] = call["id"], (since if holder == call["id"] else self.clock)
        if tool.policy.rate:
            self.metered_starts.append(self.clock)
            assert sum(self.clock - at < 3600 for at in self.metered_starts) <= 2, "past rate_limit"
        self.attempts.append(Attempt(call["id"], tool.name, worker, token, self._result(call)))
        return self.attempts[-1]

    def is_open(self, attempt):
        return self.rows.calls.get(attempt.call_id, {}).get("token") == attempt.token

    def open_attempts(self):
        return [attempt for attempt in self.attempts if self.is_open(attempt)]

    def finish(self, attempt, failure=None, **options):
        is_open, outcome = self.is_open(attempt), failure or Success(attempt.result)
        closed = self.run(
            attempts.finish, attempt.call_id, attempt.token, outcome, inert=not is_open, **options
        )
        assert closed == is_open
        if (
            closed
            and failure
            and failure.effect == Effect.NONE
            and self.rows.calls[attempt.call_id]["status"] == "failed"
        ):
            self.free_effect_of(attempt.call_id)

    def free_effect_of(self, call_id):
        self.effects = {effect: hold for effect, hold in self.effects.items() if hold[0] != call_id}

    def _result(self, call):
        return [call["tenant"], self.rows.jobs[call["job_id"]]["user"], call["name"], call["arguments"]]

    # The end

    def be_fair(self, dead):
        """Nothing more goes wrong, but the dead stay dead and no person acts. Every job must still end.

        Jobs' clocks stand still, as a job's `timeout` would hide whatever had left it stuck.
        """
        loop, worker = LOOPS[1], WORKERS[1]
        self.loses_follow_ups = False
        self.revive(*{*LOOPS, *WORKERS} - {*dead})
        for _ in range(40):
            self.claim(loop, 100)
            for job in self.held_claims():
                if job.owner not in dead:
                    self.complete(job)
            while self.rig.queues.waiting:
                self.deliver(self.rig.queues.waiting.pop(0), worker)
            for attempt in self.open_attempts():
                if attempt.worker not in dead:
                    self.finish(attempt)
            if not self.open_jobs() and not self.open_attempts():
                break
            self.pass_time(2000, silent=dead, deadlines=False)
            self.sweep()
        assert not self.open_jobs(), "a job never reached an end"
        assert all(call["status"] in FINAL and not call["worker"] for call in self.calls())
        assert self.rows.jobs.keys() == self.job_ids, "a job was lost"
