"""Jobs and calls that wait for a time, schedules, and submissions in the application's transaction."""

import asyncio
import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from tests.harness import unique, until
from toolq import ApiError, AsyncClient, Client, File
from toolq.database.address import sqlalchemy_url
from toolq.testing import call

DUE_TOOL = """
from datetime import datetime
from toolq import tool

@tool(run_at="due")
def pay(due: datetime): ...
"""


def after(seconds):
    return datetime.now(UTC) + timedelta(seconds=seconds)


def refusal(action, *arguments, **options):
    with pytest.raises(ApiError) as raised:
        action(*arguments, **options)
    return raised.value


@pytest.fixture
def client(stack):
    with Client(stack.url) as made:
        yield made


@pytest.fixture
def engine(stack):
    made = sqlalchemy.create_engine(sqlalchemy_url(stack.database_url))
    yield made
    made.dispose()


def test_a_waiting_job_lets_others_pass_and_keeps_its_conversation_until_it_is_cancelled(stack, client):
    user = unique()
    later = client.submit(stack.model.script("Later."), run_at=after(3600), user=user)
    same = {"conversation_id": later.conversation_id, "user": user}
    assert (later.status, later.waiting.reason, later.waiting.until) == ("queued", "scheduled", later.run_at)
    assert client.run(stack.model.script("Now."), if_busy="reject", **same).output == "Now."
    soon = client.run(stack.model.script("Soon."), run_at=after(0.5), **same)
    assert soon.output == "Soon." and soon.finished_at >= soon.run_at
    assert later.id in refusal(client.delete_user, user).message
    assert client.cancel(later).status == "cancelled" and len(client.messages(later)) == 4
    client.delete_user(user)
    for wrong in ("2031-01-01T09:00:00", 60):
        assert "with its offset" in refusal(client.submit, "x", run_at=wrong).message
    assert "1970 to 8999" in refusal(client.submit, "x", run_at="9999-12-31T23:00:00-12:00").message


def test_a_direct_call_waits_for_its_time_and_can_be_cancelled(stack, client):
    kept, dropped = unique(), unique()
    waiting = client.call("work", {"key": dropped}, run_at=after(3600))
    assert (waiting.status, waiting.waiting.reason) == ("queued", "scheduled")
    assert [each.id for each in client.tool_calls(job=waiting.job_id, scheduled=True)] == [waiting.id]
    assert client.cancel_call(waiting).status == "cancelled" and client.wait(waiting.job_id).final
    assert not list(client.tool_calls(job=waiting.job_id, scheduled=True))
    at = after(0.5)
    assert client.call("work", {"key": kept}, run_at=at, max_wait=60).attempts[0].started_at >= at
    assert not stack.ledger(dropped)


def test_a_schedule_fires_pauses_and_goes_with_its_user(stack, client):
    name, user = unique(), unique()
    job = {"input": [stack.model.script("Fired."), File(b"a,b", "text/csv", "rows.csv")], "user": user}
    made = client.put_schedule(name, job, every=3600)
    assert client.put_schedule(name, made.job, every=3600) == made and len(made.next_runs) == 5
    client.put_schedule(name, {"input": stack.model.script("Fired."), "user": user}, every=1)
    [fired] = until(lambda: list(client.jobs(schedule=name, limit=1)))
    assert (client.wait(fired).output, fired.schedule) == ("Fired.", name) and fired.scheduled_for
    assert json.loads(stack.command("schedules", "pause", name, "--json").stdout)["paused"]
    assert name in stack.command("schedules").stdout
    for each in client.jobs(schedule=name):
        client.wait(each)
    kinds = [entry.kind for entry in client.audit(user=user)]
    assert kinds == ["schedule.updated", "schedule.updated", "schedule.created"]
    client.delete_user(user)
    assert refusal(client.get_schedule, name).status == 404


@pytest.mark.parametrize(
    ("wrong", "fix"),
    [
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "@daily"}, "five fields"),
        ({"cron": "0 8 * * *", "timezone": "Tokyo"}, "Asia/Tokyo"),
        ({"cron": "0 8 * * *", "every": 60}, "either"),
        ({"every": 0.1}, "every"),
        ({"every": 60, "job": {"input": "x", "agent": "nobody"}}, "no worker has published"),
        ({"every": 60, "job": {"input": "x", "if_busy": "steer"}}, "a job of its own"),
    ],
)
def test_a_wrong_schedule_is_refused_with_the_fix(sqlite_stack, wrong, fix):
    reply = sqlite_stack.api.put("/v1/schedules/wrong", json={"job": {"input": "x"}} | wrong)
    assert reply.status_code == 422 and fix in reply.json()["error"]["message"]


def test_a_job_commits_or_rolls_back_with_a_session(stack, client, engine):
    prompt, key = stack.model.script("Kept."), unique()
    with Session(engine) as session:
        dropped = client.submit(prompt, within=session)
        session.rollback()
        kept, repeat = (client.submit(prompt, within=session, idempotency_key=key) for _ in range(2))
        wrong = client.submit(prompt, within=session, max_steps=0)
        session.commit()
    done = client.wait(kept)
    assert (done.id, done.conversation_id, done.output) == (kept.id, kept.conversation_id, "Kept.")
    assert client.get(repeat).id == kept.id
    assert client.get(wrong).error.code == "invalid_request" and refusal(client.retry, wrong).status == 409
    assert refusal(client.get, dropped).status == 404


def test_a_role_with_one_grant_commits_late_and_is_not_skipped(postgres_stack):
    stack, role = postgres_stack, f"role_{unique()}".replace("-", "_")
    url = stack.database_url.replace("+psycopg", "")
    with Client(stack.url) as client, closing(psycopg.connect(url)) as slow, psycopg.connect(url) as quick:
        slow.execute(f"CREATE ROLE {role}; GRANT INSERT ON toolq_submissions TO {role}; SET ROLE {role}")
        late = client.submit(stack.model.script("Late."), within=slow)
        early = client.submit(stack.model.script("Early."), within=quick)
        quick.commit()
        assert client.wait(early).output == "Early."
        slow.commit()
        until(lambda: list(client.jobs(conversation_id=late.conversation_id, status="completed")))


def test_async_sessions_and_connections_are_taken(postgres_stack):
    stack = postgres_stack

    async def submit_both():
        engine = create_async_engine(sqlalchemy_url(stack.database_url))
        plain = await psycopg.AsyncConnection.connect(stack.database_url.replace("+psycopg", ""))
        async with AsyncClient(stack.url) as client:
            async with plain, AsyncSession(engine) as session, session.begin():
                jobs = [
                    await client.submit(stack.model.script("Hi."), within=each) for each in (plain, session)
                ]
                with Client(stack.url) as blocking, pytest.raises(TypeError, match="AsyncClient"):
                    blocking.submit("x", within=session)
            await engine.dispose()
            return [(await client.wait(job)).output for job in jobs]

    assert asyncio.run(submit_both()) == ["Hi.", "Hi."]


def test_another_database_is_refused():
    with Client() as client, sqlalchemy.create_engine("sqlite://").connect() as connection:
        with pytest.raises(ValueError, match="toolq's tables"):
            client.submit("x", within=connection)
        with pytest.raises(TypeError, match="not Engine"):
            client.submit("x", within=connection.engine)


def test_an_openai_request_does_not_stay_open_for_a_call_that_is_due_tomorrow(deploy, tmp_path):
    (tools := tmp_path / "due_tools.py").write_text(DUE_TOOL)
    stack = deploy(redis=False, tools=tools)
    prompt = stack.model.script(call("pay", due=after(86400).isoformat()), "Paid.")
    body = {"model": "scripted", "messages": [{"role": "user", "content": prompt}]}
    first, again = (stack.api.post("/v1/chat/completions", json=body).json()["error"] for _ in range(2))
    assert (first["code"], first["job_id"]) == ("call_scheduled", again["job_id"])
    assert stack.job({"id": first["job_id"]})["waiting"]["reason"] == "scheduled"
