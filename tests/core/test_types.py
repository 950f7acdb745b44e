import re
from pathlib import Path

import pytest

from toolq.core.spec import JobSpec
from toolq.core.statuses import CALL_MOVES, JOB_MOVES
from toolq.store.engine.rows import Job
from toolq.store.engine.work import Work
from toolq.store.follow_ups import FOLLOW_UPS

ARCHITECTURE = (Path(__file__).parents[2] / "docs/architecture.md").read_text()


@pytest.mark.parametrize(("name", "moves"), [("Job", JOB_MOVES), ("Call", CALL_MOVES)])
def test_the_manual_draws_the_legal_moves(name, moves):
    drawing = re.search(rf"state {name} {{(.*?)}}", ARCHITECTURE, re.DOTALL)[1]
    drawn = set(re.findall(r"(\w+) --> (\w+)", drawing))
    # The text below the drawings has the cancels.
    assert drawn == {(old, new) for old, new in moves if new != "cancelled" and old != new}


def test_a_plain_spec_is_stored_with_what_the_first_version_needs_and_no_more():
    stored = JobSpec(instructions="Be brief.").to_stored()
    assert stored.keys() == {
        *("instructions", "model_params", "stream", "first_step", "tools"),
        *("timeout", "max_steps", "max_tool_calls", "max_repeats"),
    }
    assert JobSpec.from_stored(stored | {"unheard_of": 1}) == JobSpec(instructions="Be brief.")


def test_all_work_has_a_follow_up():
    assert FOLLOW_UPS.keys() == set(Work)


def test_a_row_refuses_a_plain_assignment():
    job = Job.new(id="job_1")
    with pytest.raises(AttributeError, match="update"):
        job.steps = 1
    job.update(steps=1, output="Done.")
    assert (job.steps, job.unsaved) == (1, {"steps": 1, "output": "Done."})
