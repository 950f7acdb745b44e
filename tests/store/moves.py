"""Every move that anything can make on the store, as a state machine.

A move with nothing to act on does nothing. Preconditions would make what Hypothesis draws depend on the
store, and so a little on the real clock.
"""

import sys
import time
from contextlib import suppress
from dataclasses import replace
from random import Random

from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from tests.store.rig import (
    ANN,
    BACKOFF,
    BOB,
    CRASH,
    CY,
    DONE,
    FOR_EVER,
    TOOL_ERROR,
    TOOLS,
    WORKER_LOST,
    submission_of,
)
from tests.store.world import LOOPS, WORKERS, World
from toolq.core.approval import Approval
from toolq.core.decider import Decider
from toolq.core.errors import Refused
from toolq.core.outcome import Deferral, Effect, Failure
from toolq.core.statuses import AWAITING
from toolq.store.calls import attempts, decisions, pauses, timers
from toolq.store.conversations import feed, writers
from toolq.store.conversations.lookup import lookup_of
from toolq.store.jobs import cancelled_calls, committed, due, forks, schedules, submission, turns
from toolq.store.upkeep import deletion, pruning, sweeps, webhooks

PICKS, TENANTS, CONVERSATIONS = range(12), ["acme", "acme", "acme", "other"], "abcd"
FAILURES = [
    *[None] * 4,
    CRASH,
    TOOL_ERROR,
    Deferral(),
    Failure("tool_failed", "Busy.", retry=True),
    Failure("timeout", "Too slow.", retry=True, effect=Effect.UNKNOWN),
    Failure("tool_failed", "Its result is too large.", effect=Effect.DONE),
]
SUBMISSIONS = {
    "conversation": CONVERSATIONS,
    "tenant": TENANTS,
    "if_busy": ["enqueue", "enqueue", "reject", "interrupt", "steer"],
    "idempotency_key": [None, None, None, "k1", "k2"],
    "timeout": [FOR_EVER, 2450],
    "user": [None, None, "ann"],
    "schema": [None, {"type": "integer"}],
    "detach_after": [None, None, 150],
    "webhooks": [False, False, True],
}
_WEIGHTED = []


def move(weight, **choices):
    """A rule, which is also played in bursts, as often as its weight says."""

    def register(method):
        _WEIGHTED.extend([(method, choices)] * weight)
        return rule(**{name: st.sampled_from(values) for name, values in choices.items()})(method)

    return register


def one_of(things, pick):
    """A list of one of them, or of none."""
    things = list(things)
    return [things[pick % len(things)]] if things else []


def _top_of(job, rows):
    return rows.jobs[job["root_job_id"] or job["id"]]


class Moves(RuleBasedStateMachine):
    def __init__(self, rig, seen, trees, note=note):
        super().__init__()
        self.trees, self.note = trees, note
        self.world, self.rig, self.seen, self.tools = World(rig), rig, seen, []
        self.events_read = {}
        self.submitted, self.firings_read, self.fired = [], [], {}

    @initialize(dice=st.randoms(use_true_random=True))
    def begin_with_jobs_under_way(self, dice):
        # With few tools in a run, its calls meet at their effects, caches and limits.
        self.tools = dice.sample([*TOOLS, "ask", "invented"], dice.choice([2, 2, 4]))
        self.tools += dice.choice([[], [], [], ["refund", "credit"]])  # which share an effect
        self.tools += ["helper"] * (len(self.tools) if self.trees else 0)  # a sub-agent, half of the time
        self.dead_at_the_end = dice.choice([(), (LOOPS[0], WORKERS[0])])
        for conversation, timeout in (("a", FOR_EVER), ("b", 2450)):
            self.submit(
                conversation=conversation,
                timeout=timeout,
                user=dice.choice([None, "ann"]),
                budget=dice.choice([None, 15, 30]) if self.trees else None,
                detach_after=dice.choice([None, None, 150]),
            )
            self.take_a_step(0, dice.randrange(1000))
        self.burst(dice, 60)

    @rule(dice=st.randoms(use_true_random=True), length=st.just(20))
    def burst(self, dice, length):
        """Hypothesis leaves many rules out of each run, and repeats itself. Deep states need all of them."""
        for method, choices in dice.choices(_WEIGHTED, k=length):
            arguments = {name: dice.choice(values) for name, values in choices.items()}
            self.note(f"#   {method.__name__}({arguments})")
            method(self, **arguments)

    def teardown(self):
        if self.tools and not sys.exception():
            self._note_what_was_reached()
            for which in sorted(self.world.paused):
                self.world.paused.remove(which)
                self.world.run(pauses.resume, *which, ANN, False)
            self.world.be_fair(self.dead_at_the_end)

    # Clients

    @move(6, loop=[None, *LOOPS], **SUBMISSIONS)
    def submit(self, loop=None, **fields):
        asked, before = submission_of(agents=self.trees, **fields), self.world.rows
        key = asked.idempotency_key
        earlier = [
            job for job, rows in before.inputs.items() for r in rows if key and r["idempotency_key"] == key
        ]
        try:
            accepted = (
                self.world.submit_and_claim(loop, asked) if loop else self.world.run(submission.submit, asked)
            )
            refusal = isinstance(accepted, Refused)
        except submission.AlreadySubmitted as replay:
            assert [replay.earlier["id"]] == earlier and self.rig.snapshot() == before
            return
        busy = before.conversations.get(self._key(asked.tenant, asked.conversation_id, before), {}).get(
            "open_jobs"
        )
        owner = before.conversations.get(self._key(asked.tenant, asked.conversation_id, before), {}).get(
            "owner"
        )
        if owner not in (None, writers.writer_of(asked.tenant, asked.user)):
            assert accepted.code == "wrong_user" and self.rig.snapshot() == before
            return
        assert not earlier and bool(refusal) == bool(busy and asked.if_busy == "reject")
        running = self._running_job(asked.tenant, asked.conversation_id, before)
        if asked.if_busy == "steer" and running and (running["user"], running["agent"]) == (asked.user, None):
            assert accepted == running["id"]
            self.world.steered[asked.job_id] = accepted
            self.seen["steered in mid-step"] += bool(running["owner"])
            self.seen["steered before results"] += running["unanswered"]
        elif not refusal:
            self.world.job_ids.add(asked.job_id)
            assert bool(self.world.rows.jobs[asked.job_id]["blocked_by"]) == bool(
                busy and asked.if_busy in ("enqueue", "steer")
            )

    @move(3, pick=PICKS, idempotency_key=[None, None, "k3"], answered=[False, True])
    def steer(self, pick, idempotency_key, answered):
        if answered:
            self._claimed(pick)
        for job in one_of(
            [job for job in self.world.open_jobs() if not (job["blocked_by"] or job["root_job_id"])], pick
        ):
            same = {"conversation": job["conversation_id"], "tenant": job["tenant"], "user": job["user"]}
            self.submit(**same, if_busy="steer", idempotency_key=idempotency_key)
            for claim in self.world.held_claims():
                if answered and claim.id == job["id"]:
                    self.world.complete(claim)

    @move(1, pick=PICKS, side=[None, "before_job", "after_job"], name=CONVERSATIONS)
    def fork(self, pick, side, name):
        for job in one_of(self.world.rows.jobs.values(), pick):
            source = {"tenant": job["tenant"], "source_id": job["conversation_id"]}
            asked = forks.Fork(**source, conversation_id=name, **{side: job["id"]} if side else {})
            with suppress(Refused):
                list(forks.fork(self.rig.store, asked))
                self.seen["forked"] += 1
            self.world.look()

    @move(2, pick=PICKS)
    def read_a_conversations_events(self, pick):
        for key in one_of(self.world.rows.conversations, pick):
            seen, more = self.events_read.setdefault(key, []), True
            while more:
                page = feed.read(self.rig.store, key, seen[-1]["number"] if seen else 0, 20)
                seen += [item | {"job": job_id} for job_id, items in page.by_job for item in items]
                more = page.more
            self.world.look()
            for job in self.world.rows.jobs.values():
                if job["conversation_key"] == key:
                    stored = [
                        item["event"] for row in self.world.rows.events[job["id"]] for item in row["items"]
                    ]
                    assert [item["event"] for item in seen if item["job"] == job["id"]] == stored

    @move(2, pick=PICKS)
    def cancel(self, pick):
        for job in one_of(self.world.rows.jobs.values(), pick):
            self.world.run(turns.cancel, job["tenant"], job["id"], inert=job["finished_at"] is not None)
            assert self.world.rows.jobs[job["id"]]["finished_at"]

    @move(3, pick=PICKS)
    def retry(self, pick):
        known = list(self.world.rows.jobs.values())
        for job in one_of([job for job in known if job["status"] == "failed"] or known, pick):
            latest = self.world.rows.conversations[job["conversation_key"]]["turns"] == job["turn"] > 0
            refusal = self.world.run(turns.retry, job["tenant"], job["id"])
            assert (refusal is None) == (job["status"] == "failed" and latest and not job["root_job_id"])
            self.seen["retried"] += refusal is None

    @move(
        8,
        pick=PICKS,
        action=["approve", "approve", "edit", "edit the effect", "reject", "result", "error"],
        late=[False, False, False, True],
        people=[[ANN], [BOB], [BOB, CY], [CY, CY, BOB], [Decider("dee", "dee"), ANN, BOB]],
    )
    def decide(self, pick, action, late, people):
        for number, person in enumerate(people):
            self._decide(pick, "approve" if number and action == "edit" else action, late, person)

    def _decide(self, pick, action, late, person):
        wanted = "awaiting_result" if action in ("result", "error") else "awaiting_approval"
        for call in one_of(self.world.calls() if late else self.world.calls(wanted), pick):
            who, arguments = (call["tenant"], call["id"], person), call["arguments"]
            inert = call["status"] != wanted
            if action == "reject":
                self.world.run(decisions.reject, *who, "No.", inert=inert)
            elif wanted == "awaiting_result":
                self.world.run(
                    decisions.give_result, *who, DONE if action == "result" else TOOL_ERROR, inert=inert
                )
                callback = self.world.rows.calls[call["id"]]["callback"]
                if action == "error" and callback and not inert:
                    self.world.outside.acts.pop((call["id"], call["attempts"][-1]["token"]), None)
            else:
                arguments = arguments | {"edit": {"amount": 7}, "edit the effect": {"order": 7}}.get(
                    action, {}
                )
                edit = (
                    (None, None)
                    if action == "approve"
                    else (TOOLS.get(call["name"], TOOLS["plain"]), arguments)
                )
                seen = Approval.from_stored(call["approval"]).id_for(call["signature"])
                if self.world.run(decisions.approve, *who, *edit, seen, inert=inert) is None and not inert:
                    assert action != "edit the effect" or not call["effect"]
                    self.world.note_approval(call["id"], person, arguments)

    @move(2, pick=PICKS)
    def cancel_a_detached_call(self, pick):
        unreported = [call for call in self.world.calls() if call["unreported_in"]]
        for call in one_of(unreported, pick):
            self.world.run(
                cancelled_calls.cancel, call["tenant"], call["id"], inert=bool(call["finished_at"])
            )
            if not call["finished_at"] and self.world.rows.calls[call["id"]]["finished_at"]:
                same = [c for c in unreported if c["unreported_in"] == call["unreported_in"]]
                self.world.cancelled_calls |= {
                    c["id"] for c in same if call["id"] in (c["id"], c["duplicate_of"])
                }

    @move(3, pick=PICKS, outcome=[DONE, TOOL_ERROR])
    def resolve(self, pick, outcome):
        known = self.world.calls()
        for call in one_of(
            [call for call in known if call["resolvable"] or call["resolution"]] or known, pick
        ):
            allowed = call["resolvable"] and not call["worker"]
            refusal = self.world.run(
                decisions.resolve, call["tenant"], call["id"], ANN, outcome, inert=not allowed
            )
            assert not (allowed and refusal)
            if allowed and outcome is TOOL_ERROR:
                self.world.outside.a_person_says_it_did_not_happen(call["id"])

    @move(1, tenant=TENANTS, conversation=CONVERSATIONS)
    def delete(self, tenant, conversation):
        before = self.world.rows
        key = self._key(tenant, conversation, before)
        if self.world.run(deletion.delete_conversation, tenant, conversation) is None and key:
            assert not before.conversations[key]["open_jobs"] and self.world.rows.effects == before.effects
            self.world.job_ids -= {
                job["id"] for job in before.jobs.values() if _top_of(job, before)["conversation_key"] == key
            }
            self.seen["deleted"] += 1

    @move(1, age=[0, 850])
    def prune(self, age):
        before = self.world.rows
        *_, forecast = pruning.prune(self.rig.store, age, dry_run=True, batch=2)
        *_, tally = pruning.prune(self.rig.store, age, batch=2)
        self.world.look()
        needed = {call["job_id"] for call in before.calls.values() if call["worker"] or call["resolvable"]}
        needed |= {c["job_id"] for c in before.calls.values() if c["unreported_in"] or not c["finished_at"]}
        needed |= {hook["job_id"] for hook in before.webhooks.values()}
        needed |= {call["job_id"] for call in before.calls.values() if "agent" in (call["waits_for"] or "")}
        tops = {job["id"]: _top_of(job, before) for job in before.jobs.values()}
        needed_tops = {tops[job_id]["id"] for job_id in needed}
        needed = {job_id for job_id, top in tops.items() if top["id"] in needed_tops}
        old = {job_id for job_id, top in tops.items() if (top["finished_at"] or tally.cutoff) < tally.cutoff}
        assert before.jobs.keys() - self.world.rows.jobs.keys() == old - needed
        assert (tally.jobs, tally.kept.total()) == (len(old - needed), len(old & needed_tops))
        assert tally.conversations == len(before.conversations) - len(self.world.rows.conversations)
        assert self.world.rows.effects == before.effects
        if age:  # or a job that has only just ended may lie between the two cutoffs
            assert (forecast.jobs, forecast.conversations) == (tally.jobs, tally.conversations)
        self.world.job_ids -= old - needed
        self.seen["pruned"] += tally.jobs

    # Later, on a schedule, and in the application's transaction

    @move(2, conversation=CONVERSATIONS, if_busy=SUBMISSIONS["if_busy"], user=[None, "ann"], wait=[500, 3000])
    def submit_for_later(self, wait, **fields):
        asked, before = submission_of(run_at=time.time() + wait, **fields), self.world.open_jobs()
        if self.world.run(submission.submit, asked) == asked.job_id:
            self.world.job_ids.add(asked.job_id)
            self.world.run(due.start, asked.job_id, inert=True)
            assert [job for job in self.world.open_jobs() if job["id"] != asked.job_id] == before

    @move(2, conversation=CONVERSATIONS, if_busy=["enqueue", "reject"], commits=[False, True, True])
    def submit_in_a_transaction(self, commits, **fields):
        asked = submission_of(**fields)
        row = committed.Committed(asked.job_id, "", asked.conversation_id, None, None, "{}", False)

        def insert(tx):
            committed.add(tx, row, None, 0)
            tx.rows(committed.SAME_AS(id=row.id))  # which sends the insert
            if not commits:
                raise Refused(409, "rolled_back", "")

        self.world.run(insert, inert=True)
        self.submitted.append((asked, {"is_pending": commits}))

    @move(3, pick=PICKS)
    def admit_a_submission_that_may_have_been_admitted(self, pick):
        for asked, state in one_of(self.submitted, pick):
            try:
                if isinstance(refused := self.world.run(committed.submit, asked), Refused):
                    self.world.run(committed.fail, asked, refused)
            except committed.Taken:
                assert not state["is_pending"], "a committed submission was lost"
                self.seen["a submission taken"] += 1
            else:
                assert state["is_pending"], "a submission ran twice, or after a rollback"
                state["is_pending"] = False
                self.world.job_ids.add(asked.job_id)

    @move(2, name="xy", every=[500, 500, 500, 900], paused=[False, False, False, True])
    def put_a_schedule(self, name, every, paused):
        self.world.run(
            schedules.put, "acme", name, schedules.Definition(None, every, "UTC", paused, {"input": ""}), ANN
        )

    @move(4, pick=PICKS, conversation=[None, "a"], dies_first=[False, False, True])
    def fire_a_schedule_on_several_orchestrators(self, pick, conversation, dies_first):
        for key in self.rig.store.rows(schedules.DUE.earliest(10)):
            self.firings_read += 2 * self.rig.store.rows(schedules.READ_IF_DUE(id=key))
        for schedule in [] if dies_first else [*self.firings_read[-2:], *one_of(self.firings_read, pick)]:
            asked = replace(submission_of(conversation), schedule=schedule.name, run_at=schedule.firing_time)
            try:
                if isinstance(refused := self.world.run(schedules.fire, asked, schedule), Refused):
                    self.world.run(schedules.skip, schedule, refused)
                    continue
            except schedules.Superseded:
                self.seen["a firing superseded"] += 1
                continue
            last_id, last_at = self.fired.get(schedule.name, (None, 0))
            assert last_id not in [job["id"] for job in self.world.open_jobs()], "two firings' jobs are open"
            assert asked.run_at + self.world.clock > last_at + 1, "a firing made two jobs"
            self.fired[schedule.name] = asked.job_id, asked.run_at + self.world.clock
            self.world.job_ids.add(asked.job_id)

    # Loops

    @move(2, loop=LOOPS, count=[1, 3])
    def claim(self, loop, count):
        self.world.claim(loop, count)

    @move(12, pick=PICKS, variety=range(1000))
    def take_a_step(self, pick, variety):
        dice = Random(variety)
        calls = [
            (dice.choice(self.tools), dice.choice([1, 1, 1, 1, 1, 2, 2, "bad"]), dice.choice([5, 5, 5, 6]))
            for _ in range(dice.randint(1, 4))
        ]
        for job in self._claimed(pick):
            self.world.complete(job, calls, outdated=dice.random() < 0.25, and_claim=dice.choice([0, 0, 2]))

    @move(2, pick=PICKS, text=["1", "Not JSON."])
    def answer(self, pick, text):
        for job in self._claimed(pick):
            self.world.complete(job, text=text)

    @move(2, pick=PICKS, then_dies=[False, True])
    def summarize(self, pick, then_dies):
        for job in self._claimed(pick):
            self.seen["summarized"] += self.world.summarize(job)
            if then_dies:
                self.world.give_back(job)
            assert not self.world.summarize(job)  # as when the commit's reply was lost

    @move(3, pick=PICKS, retry_in=[0, BACKOFF, None])
    def fail_a_step(self, pick, retry_in):
        for job in self._claimed(pick):
            self.world.fail(job, retry_in)

    @move(2, pick=PICKS, loop=LOOPS, only_frozen=[False, True])
    def give_back_to_another_loop(self, pick, loop, only_frozen):
        for job in self._claimed(pick):
            self.world.give_back(job)
            self.world.claim(loop, 1)
            if only_frozen:
                self.use_an_old_claim(pick, [])

    @move(4, pick=PICKS, calls=[[], [("plain", 1)]])
    def use_an_old_claim(self, pick, calls):
        old = [job for job in self.world.claims if not self.world.holds(job)]
        overtaken = [job for job in old if self.world.rows.jobs.get(job.id, {}).get("owner")]
        for job in one_of(overtaken or old, pick):
            self.world.summarize(job)
            self.world.complete(job, calls)
            self.world.fail(job, None if calls else 0)
            self.world.give_back(job)
            self.seen["a claim overtaken"] += bool(overtaken)

    # The broker and the workers

    @move(6, pick=PICKS, worker=WORKERS, count=[1, 2, 4])
    def deliver(self, pick, worker, count):
        for _ in range(count):
            for message in self._taken(pick):
                self.world.deliver(message, worker)

    @move(3, pick=PICKS, worker=WORKERS)
    def deliver_again(self, pick, worker):
        for message in one_of(self.world.delivered, pick):
            self.world.deliver(message, worker)

    @move(2, pick=PICKS)
    def lose_a_message(self, pick):
        self.seen["a message lost"] += len(self._taken(pick))

    @move(1, pick=PICKS)
    def start_again_as_the_reply_was_lost(self, pick):
        for call_id, tool, worker, token, *_ in one_of(self.world.open_attempts(), pick):
            running = self.world.rows.calls[call_id]["finished_at"] is None
            assert (
                bool(self.world.run(attempts.start, call_id, TOOLS[tool], worker, token, inert=True))
                == running
            )

    @move(6, pick=PICKS, failure=FAILURES)
    def finish(self, pick, failure):
        for attempt in self._running(pick):
            self.world.finish(attempt, failure)

    @move(5, worker=WORKERS, failure=FAILURES)
    def work_off_the_queues(self, worker, failure):
        for attempt in self.world.open_attempts():
            self.world.finish(attempt, failure)
        for _ in range(len(self.rig.queues.waiting)):
            if attempt := self.world.deliver(self.rig.queues.waiting.pop(0), worker):
                self.world.finish(attempt, failure)

    @move(4, worker=WORKERS, variety=range(1000))
    def store_and_claim_many_at_once(self, worker, variety):
        dice, waiting = Random(variety), self.rig.queues.waiting
        endings = [(attempt, dice.choice(FAILURES)) for attempt in self.world.open_attempts()]
        messages, waiting[:] = [*waiting, *waiting[:1]], []
        self.world.work(worker, endings, messages)

    @move(3, pick=PICKS, worker=WORKERS, later=[False, False, True], failure=[None, *FAILURES])
    def take_over_for_another_worker(self, pick, worker, later, failure):
        self.deliver(pick, worker, 2)
        once = [each for each in self.world.open_attempts() if TOOLS[each.tool].policy.at_most_once]
        for attempt in one_of(once, pick) or self._running(pick):
            self.world.finish(attempt, WORKER_LOST, taken_over=True)
            for message in self._taken(-1):
                self.world.deliver(message, worker)
            if not later:
                unknown = self.world.rows.calls[attempt.call_id]["resolvable"]
                self.world.finish(attempt, failure)
                self.seen["settled late"] += (
                    unknown and not self.world.rows.calls[attempt.call_id]["resolvable"]
                )

    @move(4, pick=PICKS, failure=FAILURES)
    def finish_late(self, pick, failure):
        old = [attempt for attempt in self.world.attempts if not self.world.is_open(attempt)]
        overtaken = [
            attempt for attempt in old if self.world.rows.calls.get(attempt.call_id, {}).get("token")
        ]
        for attempt in one_of(overtaken or old, pick):
            self.world.finish(attempt, failure)
            self.seen["an attempt overtaken"] += bool(overtaken)

    @move(2)
    def die_before_the_work_after_a_commit(self):
        self.world.loses_next_work = True

    @move(2, pick=PICKS, resumes=[False, True, True])
    def pause_or_resume(self, pick, resumes):
        for call in one_of([call for call in self.world.calls("queued") if call["name"] in TOOLS], pick):
            which = call["tenant"], call["name"]
            if resumes and self.world.paused:
                which = min(self.world.paused)
                self.world.paused.remove(which)
                self.world.run(pauses.resume, *which, ANN, False)
            elif not resumes:
                list(pauses.pause(self.rig.store, *which, ANN, False))
                self.world.paused.add(which)
                self.world.look()

    # Time and the sweepers

    @move(
        4,
        seconds=[100, 600, 1100, 3100, 5100],
        silent=[(), (), LOOPS[:1], WORKERS[:1], (*LOOPS, *WORKERS)],
        swept=[False, True, True],
    )
    def pass_time(self, seconds, silent, swept):
        self.world.revive(*{*LOOPS, *WORKERS} - {*silent})
        self.world.pass_time(seconds, silent)
        if swept:
            self.world.sweep()

    @move(2)
    def sweep(self):
        self.world.sweep()
        self.world.run(sweeps.drop_expired)
        self.world.run(webhooks.reschedule, [(hook, None) for hook in self.world.rows.webhooks.values()])

    @move(1, pick=PICKS)
    def act_on_an_old_survey(self, pick):
        for job in one_of(self.world.rows.jobs.values(), pick):
            self.world.run(turns.time_out, job["id"], inert=job["deadline"] is None)
        for call in one_of(self.world.calls(*AWAITING) or self.world.calls(), pick):
            self.world.run(timers.wake, call["id"], inert=call["due_at"] is None)

    def _claimed(self, pick):
        if not self.world.held_claims():
            self.world.claim(LOOPS[pick % 2], 1)
        return one_of(self.world.held_claims(), pick)

    def _running(self, pick):
        if not self.world.open_attempts():
            self.deliver(pick, WORKERS[pick % 2], 1)
        return one_of(self.world.open_attempts(), pick)

    def _taken(self, pick):
        waiting = self.rig.queues.waiting
        return [waiting.pop(pick % len(waiting))] if waiting else []

    def _running_job(self, tenant, conversation, rows):
        key = self._key(tenant, conversation, rows)
        its_open = [
            job
            for job in rows.jobs.values()
            if job["conversation_key"] == key and job["turn"] and not job["finished_at"]
        ]
        return min(its_open, key=lambda job: job["turn"], default=None)

    def _key(self, tenant, conversation, rows):
        lookup = lookup_of(tenant, conversation)
        return next((key for key, row in rows.conversations.items() if row["lookup"] == lookup), None)

    def _note_what_was_reached(self):
        self.seen["approved by several"] += self.world.approved_by_several
        self.seen["checked"] += len(self.world.passed)
        for job in self.world.rows.jobs.values():
            self.seen[f"child {job['status']}"] += bool(job["root_job_id"])
            self.seen["began at its time"] += bool(job["run_at"] and job["turn"] and not job["schedule"])
            self.seen[f"job {(job['error'] or {}).get('code', job['status'])}"] += 1
        for call in self.world.calls():
            self.seen[f"call {(call['error'] or {}).get('code', call['status'])}"] += 1
            self.seen.update(
                name
                for name in ("cached", "duplicate_of", "resolution", "decision", "followed_by", "callback")
                if call[name]
            )
