"""Loops and workers that may be slow, dead or repeat themselves, and their own record of what they did.

The record is kept apart from the store, so that the store is not the witness of its own promises.
"""

import json
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from tests.harness import unique
from tests.store import invariants
from tests.store.rig import LEASE, LIFETIME, TOOL_ERROR, TOOLS, plan_for, reply
from toolq.core.errors import Refused
from toolq.core.message import Message, Origin
from toolq.core.outcome import Deferral, Effect, Failure, NeedsApproval, Success
from toolq.core.statuses import FINAL
from toolq.core.usage import Payment, Usage
from toolq.orchestrator.loop.histories import Histories
from toolq.orchestrator.loop.reading import Reader
from toolq.orchestrator.loop.window import Window
from toolq.settings import Settings
from toolq.store.calls import attempts, decisions
from toolq.store.fleet import registry
from toolq.store.jobs import claims, due, omissions, steps, submission

LOOPS, WORKERS = ("loop-1", "loop-2"), ("worker-1", "worker-2")
SETTINGS = Settings.model_construct()


class Attempt(NamedTuple):
    call_id: str
    tool: str
    worker: str
    token: str
    result: list
    check: bool
    """Whether it is the tool's check or its `verify`."""


class Outside:
    """What the tools may have done to the world, which the store only hears of."""

    def __init__(self):
        self.acts = {}

    def begin(self, effect, attempt, now, lifetime):
        for other, (its_effect, at) in self.acts.items():
            lapsed = lifetime and now - at >= lifetime
            assert its_effect != effect or other[0] == attempt.call_id or lapsed, "an effect happened twice"
        self.acts[attempt.call_id, attempt.token] = effect, now

    def changed_nothing(self, attempt):
        self.acts.pop((attempt.call_id, attempt.token), None)

    def a_person_says_it_did_not_happen(self, call_id):
        self.acts = {key: act for key, act in self.acts.items() if key[0] != call_id}


class Encoder:
    def encode(self, message, model):
        return json.dumps(message.body).encode()


class Threads:
    """As the loop's, but each call runs where it is made."""

    def __init__(self, rig):
        self.store = rig.store

    async def call(self, function, *arguments):
        return function(self.store, *arguments)

    async def run(self, transition, *arguments):
        return self.store.run(transition, *arguments)


def at_once(coroutine):
    """The result of a coroutine that never waits."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("it waited")


def _was_refused(call):
    return (call["error"] or {}).get("code") == "duplicate_call"


class World:
    def __init__(self, rig):
        rig.reset()
        self.rig, self.rows, self.clock = rig, rig.snapshot(), 0
        self.claims, self.attempts, self.delivered = [], [], []
        self.job_ids, self.approved, self.outside = set(), {}, Outside()
        self.histories = {loop: Histories(Encoder()) for loop in LOOPS}
        self.history_of, self.real_outcomes, self.passed = {}, {}, {}
        self.starts, self.metered_starts = Counter(), []
        self.steered = {}
        """The job of each message that steered one, by the message's text."""
        self.summarizing, self.approved_by_several = set(), 0
        self.verifications, self.paused, self.capped = set(), set(), {}
        self.loses_next_work = False
        self.followed, self.cancelled_calls = set(), set()
        self.revive("witness", *LOOPS, *WORKERS)

    def run(self, transition, *arguments, inert=False, **options):
        """Run and check a transition. One that is refused, or `inert`, must change nothing."""

        def perhaps_dying_after_it(tx):
            result = transition(tx, *arguments, **options)
            if self.loses_next_work and tx.work_after_commit:
                self.loses_next_work = False
                tx.work_after_commit.clear()
            return result

        before = self.rows
        try:
            result = self.rig.run(perhaps_dying_after_it)
        except decisions.StillRunning as early:
            result, inert = early, True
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
        for job in self.rows.jobs.values():
            if job["kind"] == "follow_up" and job["id"] not in before.jobs:
                self._note_follow_up(job)
            if job["kind"] == "child" and job["id"] not in before.jobs:
                self.job_ids.add(job["id"])
        for text, job_id in self.steered.items():
            if job := self.rows.jobs.get(job_id):
                places = [*self.rows.messages[job["conversation_key"]], *self.rows.messages.get(job_id, ())]
                found = [row for row in places if row["message"]["content"] == text]
                assert len(found) == 1, "a steered message was lost, or read twice"
        running = [call for call in self.rows.calls.values() if call["name"] == "scarce" and call["worker"]]
        assert len(running) <= 1, "past max_concurrency"
        for call in self.rows.calls.values():
            if call["cached"]:
                assert call["result"] == self._result(call), "a cached result of another call"

    def _note_follow_up(self, job):
        call = self.rows.calls[job["cause_id"]]
        request = call["duplicate_of"] or call["id"], job["conversation_key"]
        assert call["detached"] and call["status"] in FINAL and call["id"] not in self.cancelled_calls
        assert call["id"] not in self.followed, "a detached call started two jobs"
        others = [c for c in self.calls() if (c["duplicate_of"] or c["id"], c["unreported_in"]) == request]
        # A refused duplicate asked for something else, so it has an outcome of its own to report.
        assert _was_refused(call) or all(map(_was_refused, others)), "a duplicate will start a second job"
        self.followed.add(call["id"])
        self.job_ids.add(job["id"])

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
        for job_id in self.rig.store.rows(due.DUE.earliest(100)):
            self.rig.run(due.start, job_id)
        self.look()

    def calls(self, *statuses):
        return [call for call in self.rows.calls.values() if not statuses or call["status"] in statuses]

    def open_jobs(self):
        return [job for job in self.rows.jobs.values() if job["status"] not in FINAL]

    # A loop

    def claim(self, loop, count, answered=(), inert=False):
        """Store steps and claim jobs in one transaction, with the loop's own cache of histories."""
        copies, known = self._cache_of(loop)
        stored, claimed = self.run(steps.complete_and_claim, answered, loop, count, "", known, inert=inert)
        self._begin(claimed, copies)
        return stored

    def submit_and_claim(self, loop, asked):
        (copies, known), claimed = self._cache_of(loop), []

        def submit(tx):
            accepted = submission.submit(tx, asked)
            claimed[:] = claims.claim_new(tx, loop, asked.job_id, known)
            return accepted

        accepted = self.run(submit)
        self._begin(claimed, copies)
        return accepted

    def _cache_of(self, loop):
        copies = {}

        def known(job):
            copies[job.id] = self.histories[loop].of(job)
            return copies[job.id].end

        return copies, known

    def _begin(self, claimed, copies):
        for claim in claimed:
            copy = self.history_of[claim.job] = copies[claim.job.id]
            for entry in claim.new_messages:
                copy.add(entry.position, entry.job_id, entry.message)
            at_once(
                Reader(Threads(self.rig), SETTINGS, claim.job, copy).fill(
                    Window(claim.job, claim.spec, SETTINGS, copy, 0)
                )
            )
            history = [json.loads(entry.encoded) for entry in copy.entries]
            assert history == [m["message"] for m in self.rows.messages[claim.job.conversation_key]]
            assert not invariants.unanswered_in(history), "a step resumed before its last answer"
            said = [message["content"] for message in history]
            its_own = [text for text, job_id in self.steered.items() if job_id == claim.job.id]
            assert [text for text in said if text in its_own] == its_own, "a step missed a steered message"
            self.claims.append(claim.job)

    def holds(self, claimed):
        job = self.rows.jobs.get(claimed.id)
        return bool(job and job["owner"] and job["claim"] == claimed.claim)

    def held_claims(self):
        return [job for job in self.claims if self.holds(job)]

    def complete(self, job, calls=(), text="1", outdated=False, and_claim=0):
        held = self.holds(job)
        plan = plan_for(job, reply(*calls, text=text), outdated)
        # Twice in one batch, as a loop may hold two claims of a job.
        answered = [steps.Answered(job.id, job.claim, plan)] * 2
        stored = self.claim(job.owner, and_claim, answered, inert=not held and not and_claim)
        assert stored == [held, False], "a claim was used twice"
        if held:
            self.history_of[job].add(job.message_count, job.id, Message(plan.message, Origin.MODEL))
            self.histories[job.owner].keep(job, self.history_of[job])

    def fail(self, job, retry_in):
        failure = Failure("model_error", "The model server answered 500.")
        self.run(steps.fail, job.id, job.claim, failure, retry_in, inert=not self.holds(job))

    def summarize(self, job):
        """What came before the job's turn. Gives whether that was stored, which it is once at most."""
        held, stored = self.holds(job), self.rows.omissions.get(job.conversation_key, [])
        is_first = held and all(each["position"] != job.turn_start for each in stored)
        made = [omissions.Omission(omissions.Kind.SUMMARIZED, job.turn_start, summary=f"{job.id} {unique()}")]
        if is_first:
            self.summarizing.add((job.id, job.claim))
        # A later claim finds the summary, and asks for none.
        asked = not held or (job.id, job.claim) in self.summarizing
        paid = [Payment(job.claim, job.model, Usage(3, 2), 1, summary=1)] * asked
        assert self.run(omissions.record, job.id, job.claim, made, paid, inert=not is_first) == held
        assert len(self.rows.omissions.get(job.conversation_key, [])) == len(stored) + is_first
        return is_first

    def give_back(self, job):
        held = self.holds(job)
        assert self.run(steps.give_back, job.id, job.claim, inert=not held) == held

    # A worker

    def deliver(self, message, worker):
        return next(iter(self.work(worker, messages=[message])), None)

    def finish(self, attempt, failure=None, taken_over=False):
        self.work(attempt.worker, endings=[(attempt, failure)], taken_over=taken_over)

    def work(self, worker, endings=(), messages=(), taken_over=False):
        """Store outcomes and claim calls in one transaction. Gives the attempts and checks that began."""
        self.delivered += messages
        ended = [self._ended(attempt, failure, taken_over) for attempt, failure in endings]
        wanted = [
            attempts.ClaimRequest(message.call_id, TOOLS[message.tool], unique()) for message in messages
        ]
        are_open = [self.is_open(attempt) for attempt, _ in endings]
        inert = not wanted and not any(are_open) and not any(self._may_settle(each) for each, _ in endings)
        stored, claims = self.run(attempts.finish_and_start, worker, ended, wanted, inert=inert)
        for (attempt, _), end, is_open, was_stored in zip(endings, ended, are_open, stored, strict=True):
            assert was_stored or not is_open
            if (
                attempt.check
                and attempt.token not in self.verifications
                and is_open
                and not isinstance(end.outcome, Failure)
            ):
                self.passed[attempt.call_id] = attempt.result[-1], end.outcome
        return [self._began(worker, *each) for each in zip(wanted, claims, strict=True) if each[1]]

    def is_open(self, attempt):
        return self.rows.calls.get(attempt.call_id, {}).get("token") == attempt.token

    def open_attempts(self):
        return [attempt for attempt in self.attempts if self.is_open(attempt)]

    def _may_settle(self, attempt):
        call = self.rows.calls.get(attempt.call_id)
        return (
            call and not attempt.check and (call["resolvable"] or call["resolution"] or call["verification"])
        )

    def _ended(self, attempt, failure, taken_over):
        """An attempt has one real outcome, however often it is reported. A takeover is only a guess."""
        failure = None if attempt.check and isinstance(failure, Deferral) else failure
        outcome = failure or Success(attempt.result)
        if attempt.check and not failure and attempt.result[-1].get("amount") == 6:
            outcome = NeedsApproval("That is much.")
        elif (
            attempt.check
            and not failure
            and (attempt.result[-1].get("amount") == 7 or attempt.result[-1]["order"] == 2)
        ):
            outcome = NeedsApproval("That is more.", role="finance", approvals=2)
        if attempt.check and not failure:
            outcome = replace(outcome, value={"order": -attempt.result[-1]["order"]})  # as a validator would
            if TOOLS[attempt.tool].policy.caps:
                outcome = replace(outcome, capped=[([], str(attempt.result[-1].get("amount", 4)))])
        if attempt.token in self.verifications:
            # The bank tells the truth, or cannot be reached.
            acted = any(call_id == attempt.call_id for call_id, _ in self.outside.acts)
            is_away = failure and failure.effect != Effect.NONE
            outcome = failure if is_away else Success(attempt.result) if acted else TOOL_ERROR
            return attempts.Ended(attempt.call_id, attempt.token, outcome, taken_over)
        if not taken_over:
            outcome = self.real_outcomes.setdefault(attempt.token, outcome)
            if isinstance(outcome, Failure) and outcome.effect == Effect.NONE:
                self.outside.changed_nothing(attempt)
        return attempts.Ended(attempt.call_id, attempt.token, outcome, taken_over)

    def _began(self, worker, wanted, started):
        call, tool, policy = self.rows.calls[wanted.call_id], wanted.tool, wanted.tool.policy
        attempt = Attempt(
            call["id"], tool.name, worker, wanted.token, self._result(call), started.stage != "run"
        )
        self.attempts.append(attempt)
        if started.stage == "verify":
            self.verifications.add(attempt.token)
            return attempt
        assert (call["tenant"], tool.name) not in self.paused, "it started after its pause was answered"
        if started.stage == "check":
            return attempt
        if policy.caps:
            self._require_room_under_cap(call, started.arguments.get("amount", 4))
        self.starts[call["id"]] += 1
        assert started.context.attempt == self.starts[call["id"]]
        assert not policy.at_most_once or self.starts[call["id"]] == 1, "at_most_once started twice"
        harmless = all(each.get("effect") == Effect.NONE for each in call["attempts"][:-1])
        assert policy.idempotent or harmless, "a call that may have acted was repeated"
        if policy.is_at_most_once() and harmless:
            unknown = [other for other in self.calls() if other["resolvable"]]
            assert attempt.result not in map(self._result, unknown), "an unknown outcome was repeated"
        checked, verdict = self.passed.get(call["id"], (None, None))
        assert not policy.check or checked == started.arguments, "it started without its check"
        if policy.approval or isinstance(verdict, NeedsApproval):
            self._require_approvers(call, started.arguments, verdict)
        if policy.once_per:
            effect = call["tenant"], tool.effect, started.arguments["order"]
            self.outside.begin(effect, attempt, self.clock, policy.once_ttl)
        if policy.rate:
            self.metered_starts.append(self.clock)
            assert sum(self.clock - at < 3600 for at in self.metered_starts) <= 2, "past rate_limit"
        return attempt

    def note_approval(self, call_id, person, arguments):
        """With the reason that the check had last given, which is the one that the person saw."""
        reason = getattr(self.passed.get(call_id, (None, None))[1], "reason", None)
        self.approved.setdefault(call_id, []).append((person, arguments, reason))

    def _require_room_under_cap(self, call, amount):
        acted = {call_id for call_id, _ in self.outside.acts}
        recent = [
            spent
            for call_id, (tenant, spent, at) in self.capped.items()
            if call_id in acted and tenant == call["tenant"] and self.clock - at < LIFETIME - 10
        ]
        if not call["decision"]:
            assert sum(recent) + amount <= 10, "unapproved calls passed a cap"
            self.capped[call["id"]] = call["tenant"], amount, self.clock

    def _require_approvers(self, call, arguments, verdict):
        asked = verdict if isinstance(verdict, NeedsApproval) else None
        people = {
            person
            for person, seen, reason in self.approved.get(call["id"], ())
            if seen == arguments and (asked is None or reason == asked.reason)
        }
        if asked and asked.role:
            user = self.rows.jobs[call["job_id"]]["user"]
            people = {each for each in people if asked.role in each.roles and each.person != user}
            self.approved_by_several += 1
        assert len(people) >= (asked.approvals if asked else 1), "it started with too few approvers"

    def _result(self, call):
        return [call["tenant"], self.rows.jobs[call["job_id"]]["user"], call["name"], call["arguments"]]

    # The end

    def be_fair(self, dead):
        """Nothing more goes wrong, but the dead stay dead and no person acts. Every job must still end.

        Jobs' clocks stand still, as a job's `timeout` would hide whatever had left it stuck.
        """
        loop, worker = LOOPS[1], WORKERS[1]
        self.loses_next_work = False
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
            open_calls = [call for call in self.calls() if call["unreported_in"] or not call["finished_at"]]
            if not (self.open_jobs() or self.open_attempts() or open_calls):
                break
            self.pass_time(2000, silent=dead, deadlines=False)
            self.sweep()
        assert not self.open_jobs(), "a job never reached an end"
        assert all(call["status"] in FINAL and not call["worker"] for call in self.calls())
        self.sweep()
        for call in self.calls():
            holder = self.rows.calls.get(call["duplicate_of"], {})
            reported = call["followed_by"] or call["id"] in self.cancelled_calls
            assert reported or not call["detached"], "a detached call started no job"
            assert call["waits_for"] != "holders_settlement" or holder["resolvable"], (
                "a duplicate missed its settlement"
            )
        assert not any(call["waits_for"] == "agents_end" for call in self.calls()), (
            "a child's end never came up"
        )
        assert self.rows.jobs.keys() == self.job_ids, "a job was lost"
