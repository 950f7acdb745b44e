"""What a step reads of a history, counted on the real connection."""

import json
from dataclasses import replace
from random import Random

import pytest

from tests.store.rig import plan_for, reply, submission_of
from tests.store.world import SETTINGS, Encoder, Threads, at_once
from toolq.core.message import Message, Origin
from toolq.database.sql import Compiled
from toolq.orchestrator.loop.fitting import Fitting
from toolq.orchestrator.loop.histories import Histories
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest
from toolq.store.conversations.history import StoredMessage
from toolq.store.jobs import omissions, steps, submission
from toolq.store.upkeep import deletion, pruning


class Loop:
    """One loop with its cache, on one conversation."""

    def __init__(self, rig, read, **limits):
        self._rig, self._read, self._settings = rig, read, SETTINGS.model_copy(update=limits)
        self._histories = Histories(Encoder())

    def run(self, *messages, **fields):
        """Gives the messages that the job's step sent."""
        asked = submission_of("chat")
        asked = replace(
            asked,
            messages=[*Message.from_client(messages), *asked.messages],
            spec=replace(asked.spec, **{"compact": False} | fields),
        )
        self._rig.run(submission.submit, asked)
        self._read.clear()
        _, [claim] = self._rig.run(
            steps.complete_and_claim, [], "loop", 1, "", lambda j: self._histories.of(j).end
        )
        self.read_in_claim, job = len(self._read), claim.job
        self.history = self._histories.of(job)
        for entry in claim.new_messages:
            self.history.add(entry.position, entry.job_id, entry.message)
        fitting = Fitting(Threads(self._rig), self._settings, claim, self.history, self._ask)
        try:
            plan = plan_for(job, at_once(fitting.ask(ModelRequest("m", ()), print)))
        except ModelFailure:
            self._rig.run(steps.complete, job.id, job.claim, plan_for(job, reply()))
            raise
        self._rig.run(steps.complete, job.id, job.claim, plan)
        self.history.add(job.message_count, job.id, Message(plan.message, Origin.MODEL))
        self._histories.keep(job, self.history)
        return [json.loads(message) for message in self.request.history]

    async def _ask(self, request, on_text):
        self.request = request
        return reply()


@pytest.fixture
def read(monkeypatch):
    """The messages that the database has returned."""
    found, records = [], Compiled.records

    def counted(statement, rows):
        decoded = records(statement, rows)
        found.extend(each.message.body for each in decoded if isinstance(each, StoredMessage))
        return decoded

    monkeypatch.setattr(Compiled, "records", counted)
    return found


def talk(count, size=100):
    return [{"role": ("user", "assistant")[n % 2], "content": f"{n} " + "x" * size} for n in range(count)]


def test_a_cold_loop_reads_about_what_it_sends_and_still_finds_the_system_messages(rig, read):
    rules = [{"role": "system", "content": "First."}, {"content": "Second.", "role": "developer"}]
    loop = Loop(rig, read)
    sent = loop.run(rules[0], *talk(1500), rules[1], *talk(1500), max_context_tokens=2000)
    assert sent[:2] == rules and sent[2]["role"] == "user" and 20 < len(sent) < 40
    assert loop.read_in_claim == 0 and len(read) < 200
    assert "call_0" in loop.request.used_call_ids and "a" * 9 not in loop.request.used_call_ids

    again = Loop(rig, read).run(max_context_tokens=2000)
    assert again[: len(sent)] == sent and len(read) == len(again)
    assert loop.run(max_context_tokens=2000)[: len(again)] == again and len(read) == 3


def test_a_claim_reads_no_large_message(rig, read):
    loop = Loop(rig, read)
    assert len(loop.run(*talk(4, size=600_000))) == 5 and loop.read_in_claim == 1


@pytest.mark.parametrize(("limit", "most"), [("max_history_messages", 50), ("max_history_bytes", 5000)])
def test_a_history_past_a_limit_fails_mostly_unread_unless_old_turns_may_give_way(rig, read, limit, most):
    loop = Loop(rig, read, **{limit: most})
    with pytest.raises(ModelFailure, match=f"TOOLQ_{limit.upper()}.*Set `compact`"):
        loop.run(*talk(1000))
    assert len(read) < 200
    for fields in ({"max_context_tokens": 10**9}, {"compact": True}):
        assert 2 < len(loop.run(**fields)) <= 50


def test_what_a_step_sends_does_not_depend_on_what_its_loop_has_cached(rig, read):
    dice, loops = Random(1), [Loop(rig, read) for _ in range(3)]
    for number in range(40):
        budget = dice.choice([None, 300, 300, 1500])
        given = [{"role": "system", "content": str(number)}] * (number % 7 == 0) + talk(
            dice.choice([0, 2, 40])
        )
        sent = dice.choice(loops).run(*given, max_context_tokens=budget)
        [rows] = rig.snapshot().messages.values()
        stored = [row["message"] for row in rows[:-1]]
        trimmed = omissions.in_force(rig.store, rows[0]["conversation_key"], budget or 0)
        start = trimmed[0].position if trimmed else 0
        assert sent == [each for each in stored[:start] if each["role"] == "system"] + stored[start:]


@pytest.mark.parametrize("pruned", [False, True])
def test_a_summary_goes_with_its_conversation(rig, read, pruned):
    Loop(rig, read).run(*talk(40), max_context_tokens=1000, compact=True)
    [key] = rig.snapshot().conversations
    assert [each.summary for each in omissions.in_force(rig.store, key, 1000)] == ["Done."]
    if pruned:
        rig.pass_time(100)
        list(pruning.prune(rig.store, 10))
    else:
        rig.run(deletion.delete_conversation, "acme", "chat")
    assert not omissions.in_force(rig.store, key, 1000)


def test_a_copy_has_only_the_summaries_of_its_own_messages(rig, read):
    for _ in range(2):
        Loop(rig, read).run(*talk(40), max_context_tokens=1000, compact=True)
    [key] = rig.snapshot().conversations
    rig.run(omissions.copy, key, "fork", 42)
    [[copied], [latest]] = (omissions.in_force(rig.store, each, 1000) for each in ("fork", key))
    assert copied.position < 42 < latest.position
