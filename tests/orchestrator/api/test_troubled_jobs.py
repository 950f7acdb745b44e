"""Finding the jobs in which a call went wrong."""

from tests.harness import unique
from toolq.testing import call


def test_jobs_are_found_by_a_failed_or_unknown_call_and_a_rejection_is_neither(stack):
    user = unique()
    stack.run(call("add", a=1, b=2), "Done.", user=user)
    failed = stack.run(call("work", key=unique(), then="refuse"), "Done.", user=user)
    unknown = stack.run(call("charge", key=unique(), then="raise"), "Done.", user=user)
    rejected = stack.run(call("gated", key=unique()), "Done.", user=user)
    stack.post(f"/v1/tool-calls/{rejected['tool_calls'][0]['id']}/reject")

    def found(**filters):
        return [job["id"] for job in stack.get("/v1/jobs", **filters)["data"]]

    assert found(with_call="failed", user=user) == [unknown["id"], failed["id"]]
    assert found(with_call="failed", tool="work", limit=1) == [failed["id"]]
    assert found(with_call="resolvable", limit=1) == [unknown["id"]]
    stack.post(f"/v1/tool-calls/{unknown['tool_calls'][0]['id']}/resolve", result="paid")
    assert found(with_call="resolvable", user=user) == []
