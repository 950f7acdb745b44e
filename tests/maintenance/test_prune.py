import json

import pytest

from tests.store import invariants
from tests.store.rig import ANN, CRASH, DONE, TENANT
from toolq.cli.maintenance import seconds_in
from toolq.store.calls import attempts, decisions
from toolq.store.jobs import turns
from toolq.store.upkeep import pruning, webhooks

DAY = 86400


def finished(rig, tool="plain", outcome=DONE, **fields):
    job_id, call_id = rig.job_calling((tool, 1), **fields)
    rig.work(call_id, tool, outcome)
    [job] = [job for job in rig.claim() if job.id == job_id]
    rig.complete(job)
    return job_id, call_id


@pytest.fixture
def prune(rig, toolq):
    def run(*options, **variables):
        ended = toolq("prune", "--older-than", "30d", *options, TOOLQ_DATABASE_URL=rig.url, **variables)
        assert (ended.exit_code, ended.stderr) == (0, "")
        invariants.check(rig.snapshot())
        return json.loads(ended.stdout) if "--json" in options else ended.stdout

    return run


def test_only_jobs_that_finished_before_the_cutoff_go(rig, prune):
    finished(rig)
    still_open, _ = rig.job_calling(("ask", 1))
    ended_lately, _ = rig.job_calling(("ask", 1))
    rig.pass_time(2 * DAY)
    rig.run(turns.cancel, TENANT, ended_lately)
    rig.pass_time(29 * DAY)
    young, _ = finished(rig)

    assert prune("--json")["removed"] == {"jobs": 1, "tool_calls": 1, "conversations": 1}
    assert rig.snapshot().jobs.keys() == {still_open, ended_lately, young}
    assert prune().startswith("Removed 0 jobs that finished before 20")


def test_a_dry_run_counts_the_same_and_removes_nothing(rig, prune):
    for conversation in "aab":
        finished(rig, conversation=conversation)
    rig.pass_time(31 * DAY)
    finished(rig, conversation="b")
    before = rig.snapshot()

    assert "Would remove 3 jobs" in prune("--dry-run")
    forecast = prune("--dry-run", "--json")
    assert rig.snapshot() == before
    assert (
        forecast["removed"] == prune("--json")["removed"] == {"jobs": 3, "tool_calls": 3, "conversations": 1}
    )


def test_a_conversation_keeps_its_whole_history_until_its_last_job_goes(rig, prune):
    finished(rig, conversation="chat")
    rig.pass_time(31 * DAY)
    finished(rig, conversation="chat")
    history = rig.snapshot().messages

    assert prune("--json")["removed"] == {"jobs": 1, "tool_calls": 1, "conversations": 0}
    assert rig.snapshot().messages == history
    rig.job_calling(conversation="chat")
    assert [len(messages) for messages in rig.snapshot().messages.values()] == [10]
    rig.pass_time(31 * DAY)
    prune()
    assert not any(vars(rig.snapshot()).values())


def test_a_job_that_is_still_needed_is_kept_and_counted_until_it_is_not(rig, prune):
    _, unknown = finished(rig, "send", CRASH)
    finished(rig, webhooks=True)
    cancelled, running = rig.job_calling(("send", 2))
    token = rig.start(running, "send")
    rig.run(turns.cancel, TENANT, cancelled)
    rig.pass_time(31 * DAY)

    kept = {"open_attempt": 1, "open_call": 0, "unresolved_call": 1, "undelivered_webhook": 1}
    assert prune("--json")["kept"] == kept
    assert "Kept 1 job with a call that awaits `toolq resolve`." in prune()
    assert len(rig.snapshot().jobs) == 3
    rig.run(decisions.resolve, TENANT, unknown, ANN, DONE)
    rig.run(attempts.finish, running, token, DONE)
    rig.run(webhooks.reschedule, [(hook, None) for hook in rig.snapshot().webhooks.values()])
    assert prune("--json")["removed"]["jobs"] == 3


def test_a_hold_on_an_effect_outlives_its_job(rig, prune):
    finished(rig, "refund")
    rig.pass_time(31 * DAY)
    assert prune("--json")["removed"]["jobs"] == 1
    _, again = rig.job_calling(("refund", 1))
    assert rig.snapshot().calls[again]["error"]["code"] == "duplicate_call"


def test_each_batch_is_committed_and_the_walk_stops_at_the_young_jobs(rig):
    for _ in range(4):
        rig.job_calling()
    rig.pass_time(2 * DAY)
    for _ in range(6):
        rig.job_calling()
    progress = [(tally.jobs, len(rig.snapshot().jobs)) for tally in pruning.prune(rig.store, DAY, batch=2)]
    assert progress == [(0, 10), (2, 8), (4, 6)]


def test_it_needs_no_broker(rig, prune, closed_port):
    finished(rig)
    rig.pass_time(31 * DAY)
    assert "Removed 1 job " in prune(TOOLQ_BROKER_URL=f"redis://127.0.0.1:{closed_port}/0")


def test_with_no_database_it_says_what_to_do_and_makes_none(toolq, tmp_path):
    ended = toolq("prune", "--older-than", "30d", "--json")
    assert ended.exit_code == 2 and "toolq migrate" in json.loads(ended.stdout)["error"]["message"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("typed", "seconds"),
    {
        "30d": 30 * DAY,
        " 30 Days ": 30 * DAY,
        "30D": 30 * DAY,
        "0s": 0,
        "90 min": 5400,
        "1.5h": 5400,
        "1h30m": 5400,
        "1 day, 12 hours": 1.5 * DAY,
        "2w": 14 * DAY,
    }.items(),
)
def test_an_age_is_read_as_people_type_it(typed, seconds):
    assert seconds_in(typed) == seconds


@pytest.mark.parametrize(
    "typed", ["30", "", "d", "-1d", "1,5h", "3M", "3mo", "500ms", "1e3s", "1d 5", "2026-01-01"]
)
def test_an_age_that_could_be_misread_is_refused_with_an_example(toolq, typed):
    ended = toolq("prune", f"--older-than={typed}")
    assert ended.exit_code == 2 and "--older-than" in ended.stderr and "as in" in ended.stderr


def test_an_age_beyond_the_calendar_removes_nothing(rig, toolq):
    finished(rig)
    ended = toolq("prune", "--older-than", f"{'9' * 400}d", TOOLQ_DATABASE_URL=rig.url)
    assert ended.stdout.startswith("Removed 0 jobs")
