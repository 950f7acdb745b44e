import re
from pathlib import Path

import pytest

from toolq.core.spec import JobSpec
from toolq.core.statuses import CALL_MOVES, JOB_MOVES
from toolq.store.engine.rows import Job
from toolq.store.engine.work import Work
from toolq.store.work_handlers import WORK_HANDLERS

ARCHITECTURE = (Path(__file__).parents[2] / "docs/architecture.md").read_text()


@pytest.mark.parametrize(("name", "moves"), [("Job", JOB_MOVES), ("Call", CALL_MOVES)])
def test_the_manual_draws_the_legal_moves(name, moves):
    drawing = re.search(rf"state {name} {{(.*?)}}", ARCHITECTURE, re.DOTALL)[1]
    drawn = set(re.findall(r"(\w+) --> (\w+)", drawing))
    # The text below the drawings has the cancels.
    assert drawn == {(old, new) for old, new in moves if new != "cancelled" and old != new}


def test_a_spec_is_stored_without_its_defaults():
    spec = JobSpec(instructions="Be brief.", max_steps=3)
    assert spec.to_stored() == {"instructions": "Be brief.", "max_steps": 3}
    assert JobSpec.from_stored(spec.to_stored(), dict) == spec


def test_all_work_has_a_follow_up():
    assert WORK_HANDLERS.keys() == set(Work)


def test_a_row_refuses_a_plain_assignment():
    job = Job.new(id="job_1")
    with pytest.raises(AttributeError, match="update"):
        job.steps = 1
    job.update(steps=1, output="Done.")
    assert (job.steps, job.unsaved) == (1, {"steps": 1, "output": "Done."})
