"""The store's promises, under any order of moves. For a longer run, which also shrinks what it finds:

STORE_EXAMPLES=2000 pytest tests/store/test_machine.py
"""

import os
import random
from collections import Counter

from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.store.moves import Moves

EXAMPLES = int(os.environ.get("STORE_EXAMPLES", 0))
# Any seed is valid. This one comes to every state below in few games.
SEED, MOST_GAMES = "postgres", 150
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


def test_the_promises_hold_whatever_happens_in_whatever_order(rig, monkeypatch):
    assert not play_until_reached(rig, monkeypatch, MUST_REACH, trees=False, least_games=20)


def test_they_hold_for_trees_of_sub_agents(rig, monkeypatch):
    assert not play_until_reached(rig, monkeypatch, MUST_REACH_IN_TREES, trees=True, least_games=8)


def play_until_reached(rig, monkeypatch, wanted, trees, least_games):
    """Gives what was never reached.

    The games come from fixed seeds. What Hypothesis draws also depends on which modules have been imported.
    """
    seen = Counter()
    if EXAMPLES:
        explore(lambda: Moves(rig, seen, trees))
    for number in range(MOST_GAMES):
        if number >= least_games and wanted <= (+seen).keys():
            break
        name = f"{SEED} {number}"
        monkeypatch.setattr(random, "uniform", random.Random(name).uniform)  # the jitter of a backoff
        play(rig, seen, trees, name)
    return wanted - (+seen).keys()


def play(rig, seen, trees, name):
    dice, played = random.Random(name), [f"In the game {name!r}:"]
    game = Moves(rig, seen, trees, played.append)
    try:
        game.begin_with_jobs_under_way(dice)
        game.burst(dice, 40)
        game.teardown()
    except Exception as error:
        error.add_note("\n".join(played))
        raise


def explore(new_machine):
    plan = settings(
        max_examples=EXAMPLES,
        stateful_step_count=25,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        database=None,
        deadline=None,
    )
    run_state_machine_as_test(new_machine, settings=plan)
