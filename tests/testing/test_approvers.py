"""Approvers, tenants, the cache and lasting data, as a team meets them in `run_inline`."""

from itertools import count

import pytest

from toolq import Agent, ApprovalRequired, ToolContext, tool
from toolq.testing import RESULTS, Turn, call, delegate, run_inline

FINANCE = {"ada": ["finance"], "bob": ["finance"]}


def may_pay(amount: int) -> None:
    if amount > 10_000:
        raise ApprovalRequired("Over 10,000 euros.", role="finance", approvals=2)


@tool(check=may_pay, once_per=["invoice"], once_ttl=3600)
def pay_invoice(invoice: str, amount: int, ctx: ToolContext) -> list:
    """Pay an invoice."""
    return [ctx.tenant, ctx.agent, bool(ctx.agent_version), [each["person"] for each in ctx.approvals]]


@tool(cache_ttl=600)
def account_balance(ctx: ToolContext) -> str:
    """The balance of the account that is signed in."""
    return ctx.metadata["account"]


@tool(cache_ttl=600)
def exchange_rate() -> float:
    """Today's rate."""
    return 1.1


payer = Agent("payer", tools=["pay_invoice"])
LARGE = call("pay_invoice", invoice="A", amount=50_000)


def test_people_approve_what_they_may_and_the_tool_learns_who():
    job = run_inline(payer, LARGE, approve={"cy": [], **FINANCE}, tenant="acme")
    assert job.tool_calls[0].result == ["acme", "payer", True, ["ada", "bob"]]


def test_a_call_with_too_few_approvers_goes_on_waiting():
    [waiting] = run_inline([pay_invoice], LARGE, approve=FINANCE, user="bob").tool_calls
    assert (waiting.status, [each.person for each in waiting.approvals]) == ("awaiting_approval", ["ada"])
    assert waiting.waiting.message.startswith("One more person with the role `finance`")


@pytest.mark.parametrize(("approve", "status"), [(True, "completed"), (False, "failed")])
def test_true_and_false_answer_for_however_many_people(approve, status):
    assert run_inline([pay_invoice], LARGE, approve=approve).tool_calls[0].status == status


def test_a_reason_that_never_stays_the_same_names_the_fix():
    numbers = count()

    def fickle() -> None:
        raise ApprovalRequired(f"Number {next(numbers)}.")

    with pytest.raises(RuntimeError, match="another reason each time"):
        run_inline([tool(lambda: 1, name="act", description="Act.", check=fickle)], call("act"), approve=True)


def test_asking_for_approval_inside_a_tool_names_the_fix():
    def act() -> None:
        """Act."""
        raise ApprovalRequired("Too late.")

    [failed] = run_inline([tool(act, retries=2)], call("act")).tool_calls
    assert "@tool(check=...)" in failed.error.message and len(failed.attempts) == 1


@pytest.mark.parametrize("wrong", [{"approvals": 0}, {"approvals": "2"}, {"role": ["finance"]}, {"role": ""}])
def test_terms_that_make_no_sense_are_refused(wrong):
    with pytest.raises(ValueError, match="Make it"):
        ApprovalRequired("Large.", **wrong)


def test_runs_in_one_folder_share_their_holds_and_their_clock(tmp_path):
    def pay(amount, **options):
        asked = call("pay_invoice", invoice="A", amount=amount)
        [made] = run_inline([pay_invoice], asked, data_folder=tmp_path, **options).tool_calls
        return made.error.code if made.error else made.status

    assert [pay(50_000), pay(1), pay(2), pay(2, tenant="other")] == [
        *("awaiting_approval", "completed", "duplicate_call", "completed")
    ]
    assert [pay(2, later_by=2000), pay(2, later_by=2000)] == ["duplicate_call", "completed"]


def test_metadata_is_in_the_caches_key_only_for_a_tool_that_can_read_it(tmp_path):
    tools, both = [account_balance, exchange_rate], [call("account_balance"), call("exchange_rate")]
    jobs = [run_inline(tools, both, metadata={"account": who}, data_folder=tmp_path) for who in "aba"]
    assert [[each.cached for each in job.tool_calls] for job in jobs] == [
        [False, False],
        [False, True],
        [True, True],
    ]
    assert [job.tool_calls[0].result for job in jobs] == list("aba")


def test_a_sub_agents_cut_answer_does_not_pass_for_a_whole_one():
    expert = Agent("expert", description="Knows the rules.")
    cut = Turn(text="It is safe to refund, unless", finish_reason="length")
    job = run_inline(Agent("clerk", tools=[expert]), delegate(expert, cut), RESULTS)
    assert job.tool_calls[0].error.code == "truncated"
    assert "cut off" in job.output and "safe to refund, unless" in job.output
