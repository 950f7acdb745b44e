"""What does and does not count as the same effect, or as proof that it did not happen."""

import pytest

from tests.store.rig import TOOLS, WORKER_LOST
from toolq.core.definition import Policy, ToolDefinition
from toolq.core.outcome import Failure
from toolq.store.calls import attempts, effects

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"


@pytest.mark.parametrize(
    ("schema", "same", "other"),
    [
        ({"type": "string", "format": "uuid"}, [UUID, UUID.upper(), UUID.replace("-", "")], "no uuid"),
        (
            {"anyOf": [{"type": "number"}, {"type": "string"}]},
            [10, 10.0, "10", "10.00"],
            "10." + "0" * 40 + "1",
        ),
        ({"type": "string"}, ["10"], "10.0"),
    ],
)
def test_values_that_reach_the_tool_as_one_name_one_effect(schema, same, other):
    tool = ToolDefinition("pay", "", {"properties": {"order": schema}}, Policy(once_per=["order"]))
    keys = {effects.keys_of("shop", tool, {"order": value})[0] for value in same}
    assert len(keys) == 1 and effects.keys_of("shop", tool, {"order": other})[0] not in keys


@pytest.mark.parametrize("last", [Failure("invalid_arguments", "No."), Failure("tool_failed", "No server.")])
def test_an_attempt_that_never_ran_does_not_free_what_an_earlier_one_may_have_done(rig, last):
    _, call_id = rig.job_calling(("reserve", 1))
    rig.run(attempts.finish, call_id, rig.start(call_id, "reserve"), WORKER_LOST, taken_over=True)
    rig.work(call_id, "reserve", last)
    _, later = rig.job_calling(("reserve", 1))
    calls = rig.snapshot().calls
    assert calls[call_id]["resolvable"] and calls[later]["duplicate_of"] == call_id


def test_a_worker_that_asks_again_with_a_token_that_was_taken_over_can_start_a_rated_call(rig):
    _, call_id = rig.job_calling(("metered", 1))
    token = rig.start(call_id, "metered")
    rig.run(attempts.finish, call_id, token, WORKER_LOST, taken_over=True)
    assert rig.run(attempts.start, call_id, TOOLS["metered"], "worker", token).context.attempt == 2
