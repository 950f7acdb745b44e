"""The store's promises, under any order of moves. For a longer run, which also shrinks what it finds:

STORE_EXAMPLES=2000 pytest tests/store/test_machine.py
"""

import os
from collections import Counter

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.store.moves import Moves

EXAMPLES = int(os.environ.get("STORE_EXAMPLES", 0))
# A run that never came to these would prove little, however green.
MUST_REACH = {
    *("job completed", "job cancelled", "job model_error", "pruned", "retried"),
    *("call completed", "call cancelled", "call expired", "call duplicate_call"),
    *("duplicate_of", "resolution", "decision", "checked", "followed_by", "settled late"),
    *("a claim overtaken", "an attempt overtaken", "a message lost", "summarized"),
    *("steered in mid-step", "steered before results", "forked"),
}
MUST_REACH_IN_TREES = {
    "child completed",
    "child cancelled",
    "child failed",
    "call too_deep",
    "job token_budget",
}


def test_the_promises_hold_whatever_happens_in_whatever_order(rig):
    assert not MUST_REACH - reached(rig, 45, trees=False)


def test_they_hold_for_trees_of_sub_agents(rig):
    assert not MUST_REACH_IN_TREES - reached(rig, 10, trees=True)


def reached(rig, examples, trees):
    seen = Counter()
    plan = settings(
        max_examples=EXAMPLES or examples,
        stateful_step_count=25,
        phases=[Phase.generate, Phase.shrink] if EXAMPLES else [Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        database=None,
        deadline=None,
    )
    # Each database gets other runs.
    run_state_machine_as_test(seed(rig.store.pool.dialect)(lambda: Moves(rig, seen, trees)), settings=plan)
    return (+seen).keys()
