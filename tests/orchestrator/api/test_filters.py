"""A list's filter either works or is refused."""

from tests.harness import unique
from toolq import Client


def test_jobs_and_calls_are_filtered_by_time(stack):
    with Client(stack.url) as client:
        user = unique()
        first, second = (client.call("add", {"a": 1, "b": 2}, user=user) for _ in range(2))
        middle = first.finished_at
        assert [call.id for call in client.tool_calls(user=user, since=middle)] == [second.id]
        assert next(client.tool_calls(until=middle)).id == first.id
        assert [job.id for job in client.jobs(user=user, since="2020-01-01", until=middle)] == [first.job_id]
        for nothing in ({"since": "2099-01-01"}, {"until": "0001-01-01"}, {"agent_version": "none"}):
            assert list(client.jobs(**nothing)) == list(client.tool_calls(**nothing)) == []


def test_an_unknown_name_or_an_unreadable_time_is_refused(sqlite_stack):
    for query, complaint in [
        ("jobs?colour=red", "It takes status"),
        ("tool-calls?usr=ada", "Did you mean `user`?"),
        ("me?verbose=1", "It takes none"),
        ("jobs?since=2026", "write it as"),
        ("audit?kind=approved", "kind"),
    ]:
        reply = sqlite_stack.api.get(f"/v1/{query}")
        assert reply.status_code == 422 and complaint in reply.json()["error"]["message"]
    assert sqlite_stack.api.get("/v1/jobs?_=1&limit=1").status_code == 200
