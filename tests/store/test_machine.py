"""The store's promises, under any order of moves. For a longer run, which also shrinks what it finds:

STORE_EXAMPLES=2000 pytest tests/store/test_machine.py
"""

import os
from collections import Counter

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.store.moves import Moves

EXAMPLES = int(os.environ.get("STORE_EXAMPLES", 0))
EXAMPLES_IN_A_ROUND, MOST_ROUNDS = 6, 60
# A run that never came to these would prove little, however green.
MUST_REACH = {
    *("job completed", "job cancelled", "job model_error", "pruned", "retried"),
    *("call completed", "call cancelled", "call expired", "call duplicate_call"),
    *("duplicate_of", "resolution", "decision", "checked", "followed_by", "settled late"),
    "approved by several",
    *("began at its time", "a firing superseded", "a submission taken"),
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
    assert not run_until_reached(rig, MUST_REACH, trees=False, least_rounds=5)


def test_they_hold_for_trees_of_sub_agents(rig):
    assert not run_until_reached(rig, MUST_REACH_IN_TREES, trees=True, least_rounds=2)


def run_until_reached(rig, wanted, trees, least_rounds):
    """Gives what was never reached. A seed alone cannot promise a state, as ids and the clock play a part."""
    seen = Counter()
    plan = settings(
        max_examples=EXAMPLES or EXAMPLES_IN_A_ROUND,
        stateful_step_count=25,
        phases=[Phase.generate, Phase.shrink] if EXAMPLES else [Phase.generate],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        database=None,
        deadline=None,
    )
    for number in range(1, MOST_ROUNDS + 1):
        seeded = seed(f"{rig.store.pool.dialect} {number}")  # each database gets other runs
        run_state_machine_as_test(seeded(lambda: Moves(rig, seen, trees)), settings=plan)
        if (EXAMPLES or number >= least_rounds) and wanted <= (+seen).keys():
            break
    return wanted - (+seen).keys()
