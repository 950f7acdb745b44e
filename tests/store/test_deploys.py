"""A deploy that renames a tool, or changes what its holds and caps go by, loses nothing unseen."""

from dataclasses import replace
from functools import partial

import pytest
from sqlalchemy import delete

from tests.harness import unique
from tests.store.rig import ANN, CRASH, DONE, FOR_EVER, OFFER, TENANT, TOOL_ERROR, TOOLS
from tests.store.test_races import at_once, code_of
from toolq.core.cap import Cap
from toolq.core.definition import Policy, ToolDefinition
from toolq.core.outcome import Stage, Success
from toolq.database.sql import Sql
from toolq.store.calls import attempts, decisions, pauses, recounts
from toolq.store.calls.predecessors import LONGEST_GAP, LONGEST_ROLLOUT
from toolq.store.engine import tables
from toolq.store.fleet import pause_patterns, registry
from toolq.workers.sources.caps import capped_values


def tool(name, *caps, **options):
    policy = Policy(caps=[cap.to_stored() for cap in caps] or None, **options)
    return ToolDefinition(name, f"It does {name}.", TOOLS["plain"].parameters, policy)


def once(name, **options):
    return tool(name, **{"once_per": ["order"]} | options)


REFUND, REPAY, SHIP, SEARCH = once("refund"), once("repay"), once("ship"), tool("search")
TOTAL, EACH_ORDER = Cap(10, of="amount"), Cap(10, of="amount", per=["order"])


class Deployment:
    def __init__(self, rig, monkeypatch):
        self.rig, self._monkeypatch = rig, monkeypatch

    def start(self, worker, *tools):
        self.rig.pass_time(1)
        self.rig.run(registry.serve, worker, "worker", FOR_EVER, tools)

    def stop(self, worker):
        self.rig.pass_time(1)
        self.rig.run(registry.leave, worker)

    def deploy(self, *tools):
        self.stop("only")
        self.start("only", *tools)

    @property
    def fleet(self):
        return registry.read_fleet(self.rig.store, {}).tools

    @property
    def paused(self):
        return pauses.paused_tools(self.rig.store, TENANT)

    def resume(self, name):
        self.rig.run(pauses.resume, "operator", name, ANN, True)

    def ask(self, name, *values, **fields):
        self._monkeypatch.setitem(OFFER.workers, name, self.fleet[name].definition)
        self.rig.claim()
        return self.rig.job_calling((name, *values), **fields)[1]

    def work(self, call_id, outcome=DONE):
        """Take the call as far as a worker can, and give how it ended or what it waits for."""
        name = self.rig.call(call_id)["name"]
        served = self.fleet[name].definition
        while started := self.rig.run(attempts.start, call_id, served, "worker", token := unique()):
            verdict = Success(None, capped=capped_values(served, started.arguments, started.context.user))
            self.rig.run(
                attempts.finish, call_id, token, verdict if started.stage == Stage.CHECK else outcome
            )
        call = self.rig.call(call_id)
        return "duplicate" if call["duplicate_of"] else code_of(call) or call["waits_for"] or "ran"

    def call(self, name, *values, outcome=DONE, **fields):
        return self.work(self.ask(name, *values, **fields), outcome)


@pytest.fixture
def d(rig, monkeypatch):
    return Deployment(rig, monkeypatch)


@pytest.fixture
def paid(d):
    """A deployment whose `refund` has paid order 1."""
    d.deploy(REFUND)
    assert d.call("refund", 1) == "ran"
    return d


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_renamed_tool_waits_until_it_is_given_the_old_effect(paid, is_removed, caplog):
    paid.stop("only")
    if is_removed:
        paid.rig.run(registry.remove_tool, "refund")
    paid.deploy(REPAY)
    again, other = paid.ask("repay", 1), paid.ask("repay", 2)
    assert paid.work(again) == paid.work(other) == paid.call("repay", 1, tenant="other") == "resume"
    loss = paid.fleet["repay"].loss
    assert caplog.messages == [loss]
    assert '`effect="refund"`' in loss and "`toolq resume repay --all-tenants`" in loss
    paid.deploy(once("repay", effect="refund"))
    paid.rig.sweep()
    assert (paid.work(again), paid.work(other), paid.fleet["repay"].loss) == ("duplicate", "ran", None)


def test_only_a_resume_by_name_for_all_tenants_accepts_the_loss_and_that_lasts(paid):
    paid.deploy(REPAY)
    call_id = paid.ask("repay", 1)
    paid.rig.run(pauses.resume, TENANT, "repay", ANN, False)
    paid.rig.run(pauses.resume_all, "operator", ["repay"], [pause_patterns.WRITES, "re*"], ANN, True)
    paid.deploy(replace(REPAY, description="An edit that changes nothing."))
    assert paid.work(call_id) == "resume"
    paid.resume("repay")
    paid.deploy(REPAY)
    assert (paid.work(call_id), paid.paused) == ("ran", set())


def test_a_deploy_that_puts_things_right_lifts_no_persons_pause(paid):
    paid.deploy(REPAY)
    list(pauses.pause(paid.rig.store, "operator", "repay", ANN, True))
    paid.deploy(once("repay", effect="refund"))
    assert paid.paused == {"repay"}


@pytest.mark.parametrize(
    ("new", "is_seen_at_once"),
    [
        ([REPAY, SEARCH], True),
        ([once("refund_v2")], True),
        ([replace(REFUND, name="repay")], True),
        ([REPAY], False),
    ],
    ids=["same fellows", "like name", "same description", "no likeness"],
)
def test_a_rename_is_noticed_in_a_rolling_deploy(paid, new, is_seen_at_once):
    paid.deploy(REFUND, SEARCH)
    paid.start("new", *new)
    assert bool(paid.paused) == is_seen_at_once and paid.call("refund", 2) == "ran"
    paid.stop("only")
    assert paid.call(new[0].name, 2) == "resume"


@pytest.mark.parametrize("guard", [once, lambda name: tool(name, TOTAL)], ids=["hold", "cap"])
@pytest.mark.parametrize("is_used", [False, True])
def test_a_rolling_rename_waits_for_what_the_old_tool_may_yet_do(d, guard, is_used):
    d.deploy(guard("refund"), SEARCH)
    d.start("new", guard("repay"), SEARCH)
    assert d.paused == {"repay"}
    assert not is_used or d.call("refund", 1, 5) == "ran"
    d.stop("only")
    assert bool(d.paused) == is_used


def test_a_rollback_of_a_rename_does_not_lose_what_the_new_name_has_done(d):
    d.deploy(REFUND)
    d.deploy(REPAY)
    assert d.call("repay", 1) == "ran"
    d.deploy(REFUND)
    assert d.paused == {"refund"}
    d.deploy(once("refund", effect="repay"))
    assert d.call("refund", 1) == "duplicate"


def test_a_rollback_that_takes_a_second_tool_away_pauses_nothing(paid):
    paid.deploy(REFUND, SHIP)
    assert paid.call("ship", 1) == "ran"
    paid.deploy(REFUND)
    assert not paid.paused


def test_tools_that_came_together_do_not_replace_each_other_as_their_workers_come_and_go(d):
    d.deploy(REFUND, SHIP)
    assert d.call("ship", 1) == "ran"
    d.start("shipping", SHIP)
    d.stop("only")
    d.rig.pass_time(5)
    d.stop("shipping")
    d.start("only", REFUND)
    assert not d.paused


def test_a_name_that_only_begins_alike_is_another_tool(paid):
    paid.start("other", once("refundable_note"))
    assert not paid.paused


def test_a_rename_is_noticed_again_long_after_it_was_rolled_back(paid):
    paid.deploy(REPAY)
    paid.deploy(REFUND)
    paid.rig.pass_time(2 * LONGEST_ROLLOUT)
    paid.start("new", REPAY)
    paid.stop("only")
    assert paid.paused == {"repay"}


def test_a_rename_is_noticed_after_all_workers_were_off_for_long(paid):
    paid.stop("only")
    paid.rig.pass_time(2 * LONGEST_GAP)
    paid.deploy(REPAY)
    assert paid.paused == {"repay"}


def test_workers_that_start_together_agree_on_the_pause(paid):
    paid.stop("only")
    at_once(*(partial(paid.rig.run, registry.serve, f"w{n}", "worker", FOR_EVER, [REPAY]) for n in range(4)))
    assert paid.paused == {"repay"}


def test_a_second_tool_beside_the_first_is_never_paused(paid):
    paid.deploy(REFUND, once("refund_shipping"))
    paid.deploy(once("refund_shipping"))
    assert paid.call("refund_shipping", 1) == "ran"


def test_a_second_tool_on_workers_of_its_own_waits_only_while_the_first_is_away_soon_after(paid):
    paid.start("shipping", SHIP)
    assert paid.call("ship", 1) == "ran"
    paid.stop("only")
    assert paid.paused == {"ship"}
    paid.deploy(REFUND)
    assert not paid.paused
    paid.rig.pass_time(LONGEST_ROLLOUT + 1)
    paid.stop("only")
    assert not paid.paused


def test_tools_that_look_alike_are_two_tools_once_both_have_been_served_for_long(d):
    d.deploy(REFUND)
    d.start("shipping", once("refund_shipping"))
    d.call("refund", 1)
    d.rig.pass_time(LONGEST_ROLLOUT + 1)
    d.deploy(REFUND)
    assert d.call("refund_shipping", 1) == "ran"


@pytest.mark.parametrize(("name", "gap"), [("ship", LONGEST_ROLLOUT), ("refund_v2", LONGEST_GAP)])
def test_a_tool_that_was_removed_long_ago_pauses_nothing(paid, name, gap):
    paid.deploy(SEARCH)
    paid.rig.pass_time(gap)
    paid.deploy(SEARCH, once(name))
    assert paid.call(name, 1) == "ran"


def test_a_rename_that_keeps_its_effect_pauses_no_other_new_tool(paid):
    paid.deploy(once("repay", effect="refund"), SHIP)
    assert (paid.call("repay", 1), paid.call("ship", 1)) == ("duplicate", "ran")


def test_a_tool_with_nothing_to_lose_is_renamed_freely(d):
    d.deploy(REFUND, SHIP, once("remind", once_ttl=60))
    d.call("refund", 1, outcome=TOOL_ERROR)
    d.call("ship", 1)
    d.call("remind", 1)
    d.rig.pass_time(61)
    d.deploy(REPAY, SHIP, once("remind_v2", once_ttl=60))
    assert not d.paused


def test_a_hold_whose_call_was_pruned_still_counts_as_a_loss(paid):
    paid.rig.run(lambda tx: tx.write(Sql(delete(tables.calls))()))
    paid.deploy(REPAY)
    assert paid.paused == {"repay"}


def test_holds_follow_an_effect_through_its_renames_and_the_removal_of_a_tool(paid):
    paid.deploy(once("refund", effect="money"))
    assert paid.call("refund", 2) == "ran"
    paid.deploy(once("repay", effect="money"))
    paid.rig.run(registry.remove_tool, "refund")
    paid.deploy(once("repay", effect="payment"))
    assert [paid.call("repay", order) for order in (1, 2, 3)] == ["duplicate", "duplicate", "ran"]


def test_a_tool_leaves_a_shared_effect_once_a_person_agrees(paid):
    paid.deploy(REFUND, once("voucher", effect="refund"))
    paid.deploy(REFUND, once("voucher"))
    assert paid.paused == {"voucher"}
    paid.resume("voucher")
    assert paid.call("voucher", 1) == "ran"


@pytest.mark.parametrize(
    "changed",
    [
        once("refund", once_per=["order", "amount"]),
        replace(
            REFUND, parameters={"properties": {"order": {"anyOf": [{"type": "string"}, {"type": "number"}]}}}
        ),
    ],
    ids=["another list", "text"],
)
def test_a_tool_whose_holds_would_get_other_keys_waits_until_it_is_rolled_back(paid, changed):
    paid.deploy(changed)
    call_id = paid.ask("refund", 1, 5)
    assert paid.work(call_id) == "resume"
    paid.deploy(REFUND)
    paid.rig.sweep()
    assert (paid.work(call_id), paid.paused) == ("duplicate", set())


def test_a_renamed_tool_waits_while_an_outcome_under_its_old_name_is_unknown(d):
    d.deploy(tool("wire", at_most_once=True))
    call_id = d.ask("wire", 1)
    assert d.work(call_id, CRASH) == "outcome_unknown"
    d.deploy(new := tool("send", at_most_once=True))
    assert d.call("send", 1) == "resume" and "toolq resolve" in d.fleet["send"].loss
    d.rig.run(decisions.resolve, TENANT, call_id, ANN, DONE)
    d.deploy(new)
    assert not d.paused


def test_a_renamed_tool_does_not_start_its_cap_at_zero(d):
    d.deploy(tool("pay", TOTAL))
    d.call("pay", 1, 8)
    d.deploy(tool("wire", TOTAL))
    call_id = d.ask("wire", 2, 3)
    assert d.work(call_id) == "resume"
    d.deploy(tool("wire", TOTAL, effect="pay"))
    d.rig.sweep()
    assert d.work(call_id) == "approval"


def test_a_cap_with_another_per_is_recounted_for_each_tenant_and_counts_a_call_once(d):
    d.deploy(tool("pay", EACH_ORDER))
    d.call("pay", 1, 3)
    d.call("pay", 2, 4)
    d.call("pay", 3, 9, outcome=TOOL_ERROR)
    d.call("pay", 1, 9, tenant="other")
    queued = d.ask("pay", 4, 1)
    for cap in (TOTAL, EACH_ORDER, TOTAL):
        d.deploy(tool("pay", cap))
    assert [d.work(queued), d.call("pay", 5, 3), d.call("pay", 6, 2)] == ["ran", "approval", "ran"]
    assert d.call("pay", 2, 2, tenant="other") == "approval"
    d.rig.pass_time(TOTAL.within, deadlines=False)
    assert d.call("pay", 7, 10) == "ran"


def test_what_an_old_worker_spends_in_a_rolling_deploy_is_recounted_as_it_leaves(d):
    d.deploy(old := tool("pay", Cap(5)))
    call_id = d.ask("pay", 1, 8, user="ada")
    d.rig.run(attempts.start, call_id, old, "only", "check")
    d.start("new", tool("pay", Cap(10, of="amount", per=["ctx.user"])))
    d.rig.run(attempts.finish, call_id, "check", Success(None, capped=[([], "1")]))
    assert d.rig.run(attempts.start, call_id, old, "only", "run")
    d.stop("only")
    assert [d.call("pay", 2, 3, user=user) for user in ("ada", "bob")] == ["approval", "ran"]


@pytest.mark.parametrize("obstacle", ["validators", "no argument", "pruned", "too many"])
def test_a_cap_that_cannot_be_recounted_waits_until_the_old_one_is_beside_it(d, obstacle, monkeypatch):
    d.deploy(tool("pay", Cap(1)))
    d.call("pay", *([1] if obstacle == "no argument" else [1, 8]))
    if obstacle == "pruned":
        d.rig.run(lambda tx: tx.write(Sql(delete(tables.calls))()))
    monkeypatch.setattr(recounts, "MOST_CALLS", 0 if obstacle == "too many" else 1)
    d.deploy(tool("pay", TOTAL, converts_capped=obstacle == "validators"))
    assert d.call("pay", 2, 3) == "resume" and "keep the old cap" in d.fleet["pay"].loss
    d.deploy(tool("pay", TOTAL, Cap(1), converts_capped=obstacle == "validators"))
    assert d.call("pay", 3, 1) == "approval"


def test_many_tools_are_renamed_at_once_within_a_transactions_time(d):
    old, new = ([once(f"{prefix}_{n}_") for n in range(120)] for prefix in ("old", "new"))
    d.deploy(*old)
    d.call(old[0].name, 1)
    d.deploy(*new)
    assert d.paused == {each.name for each in new}
