"""Text that looks the same names one effect, and one person."""

import pytest

from toolq import ApprovalRequired, tool
from toolq.testing import call, run_inline

NAME = "Zo\u00eb"
LOOKALIKES = pytest.mark.parametrize(
    "other", ["Zoe\u0308", "ZOE\u0308 ", "\ufeff Zo\u00eb\u200b", "\uff3ao\u00eb", "Zo\u00eb\0"]
)


@tool(once_per=["claim"])
def pay(claim: str) -> str:
    """Pay a claim."""
    return "Paid."


def ask_two() -> None:
    raise ApprovalRequired("It is large.", approvals=2)


@tool(check=ask_two)
def pay_much() -> str:
    """Pay a large claim."""
    return "Paid."


@LOOKALIKES
def test_another_encoding_of_an_id_is_not_paid_again(other):
    job = run_inline([pay], *(call("pay", claim=claim) for claim in (NAME, other, "Zoe")))

    assert [each.error and each.error.code for each in job.tool_calls] == [None, "duplicate_call", None]


@LOOKALIKES
def test_another_encoding_of_a_name_is_not_a_second_approver(other):
    job = run_inline([pay_much], call("pay_much"), approve={NAME: [], other: []})

    assert job.status == "requires_action"
    assert len(job.tool_calls[0].approvals) == 1


def test_any_dash_is_a_hyphen_and_a_control_code_is_nothing():
    same = ["CL\u20117", "CL\u20137", "CL\u22127", "CL-7\0", "CL\x7f-7"]
    job = run_inline([pay], *(call("pay", claim=claim) for claim in ("CL-7", *same, "CL7", "CL\t7")))

    codes = [each.error and each.error.code for each in job.tool_calls]
    assert codes == [None, *["duplicate_call"] * len(same), None, None]
