"""Agents as a worker publishes them, through the API, the OpenAI endpoint and the commands."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import openai
import psutil
import pytest

from tests.clients.terminal import Terminal
from tests.harness import Stack, unique, until
from tests.signals.collector import Collector
from toolq import ApiError, Client
from toolq.testing import RESULTS, Turn, call, delegate

TEAM = Path(__file__).with_name("team.py")


@pytest.fixture(scope="module")
def collector():
    with closing(Collector()) as server:
        yield server


@pytest.fixture(scope="module")
def stack(postgres, collector, tmp_path_factory):
    """One worker with one slot."""
    settings = {
        "PYTHONPATH": Path(__file__).parents[2],
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_BSP_SCHEDULE_DELAY": 50,
    }
    with closing(
        Stack(tmp_path_factory.mktemp("team"), postgres.new_database(), tools=TEAM, **settings)
    ) as made:
        made.start(workers=0).start_worker(concurrency=1)
        made.await_workers(1)
        yield made


@pytest.fixture
def client(stack):
    with Client(stack.url, "") as client:
        yield client


@pytest.fixture
def chat(stack):
    with openai.OpenAI(base_url=f"{stack.url}/v1", api_key="none", timeout=60, max_retries=0) as client:
        yield client


def asking_deep_down(stack, key):
    return stack.model.script(delegate("clerk", delegate("clerk", call("gated", key=key))), "All done.")


def refusal_of(action, *arguments, **fields):
    with pytest.raises(ApiError) as refused:
        action(*arguments, **fields)
    return refused.value.status, refused.value.code


def test_a_direct_call_of_an_agent_is_told_to_submit_a_job(client):
    with pytest.raises(ApiError, match="'clerk' is an agent"):
        client.call("clerk", {"input": "Hello."})


def test_a_job_has_its_agents_settings_where_it_gives_none(stack, client):
    prompt = stack.model.script("Hello.")
    job = client.run(prompt, agent="front", max_steps=3, user=(user := unique()))
    [request] = stack.model.requests(prompt)
    assert (request.body["messages"][0]["content"], request.body["temperature"]) == ("Help.", 0)
    assert [each["function"]["name"] for each in request.body["tools"]] == ["gated", "clerk", "counter"]

    versions = {agent.name: agent.version for agent in client.agents()}
    ran_with = client.settings(job)
    assert (job.agent, job.agent_version) == ("front", versions.pop("front"))
    assert (ran_with.max_steps, ran_with.instructions, ran_with.sub_agents) == (3, "Help.", versions)

    plain = client.run(stack.model.script("Hello."), user=user)
    assert not {"clerk", "counter", "front"} & {*client.settings(plain).tools}
    assert [each.id for each in client.jobs(agent="front", user=user)] == [job.id]
    assert next(client.jobs(agent="front")).id == job.id
    assert list(client.jobs(agent="no\0body")) == []
    assert refusal_of(client.run, "Hello.", agent="nobody") == (422, "unknown_agent")
    assert refusal_of(client.remove_agent, "front") == (409, "agent_in_use")


def test_a_child_is_its_parents_and_cannot_be_taken_on_or_deleted_alone(stack, client):
    prompt = stack.model.script(delegate("clerk", call("context")), "Done.")
    job = client.run(prompt, agent="front", user=(user := unique()), metadata={"shop": 7})
    child = client.get(job.tool_calls[0].child_job_id)
    assert (child.parent_call_id, child.root_job_id, child.model) == (job.tool_calls[0].id, job.id, "small")
    seen = child.tool_calls[0].result
    assert (seen["user"], seen["metadata"], child.tool_calls[0].detached) == (user, {"shop": 7}, False)

    assert (
        refusal_of(client.retry, child) == refusal_of(client.delete_conversation, child) == (409, "child_job")
    )
    joining = {"conversation_id": child.conversation_id, "user": user}
    assert refusal_of(client.submit, "Hello.", **joining) == (409, "wrong_user")
    client.delete_user(user)
    assert refusal_of(client.get, child) == refusal_of(client.messages, child) == (404, "not_found")


def test_a_cancel_kills_a_tool_two_levels_down(stack, client):
    key = unique()
    prompt = stack.model.script(delegate("clerk", delegate("clerk", call("work", key=key, hold=True))), "No.")
    job = client.submit(prompt, agent="front")
    pid = stack.started(key)["pid"]
    client.cancel(job)
    assert [each.status for each in client.tool_calls(tree=job)] == ["cancelled"] * 3
    until(lambda: not psutil.pid_exists(pid))


def test_a_childs_spans_are_below_its_call(stack, client, collector):
    job = client.run(
        stack.model.script(delegate("clerk", call("work", key=unique())), "Done."), agent="front"
    )
    spans = {span.id: span for span in collector.trace_of(job.model_dump(), 8)}
    path = [next(span for span in spans.values() if span.name == "execute_tool work")]
    while path[-1].parent in spans:
        path.append(spans[path[-1].parent])
    assert [span.name for span in path[1:]] == [
        "invoke_agent clerk",
        "execute_tool clerk",
        "invoke_agent front",
    ]
    assert (
        sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in spans.values())
        == job.usage.input_tokens
    )


def test_an_agent_is_a_model_on_the_chat_endpoint_and_keeps_its_settings_when_resumed(stack, client, chat):
    assert "agent/front" in [model.id for model in chat.models.list()]
    prompt = stack.model.script(delegate("clerk", "Found."), call("locate"), RESULTS)
    messages = [{"role": "user", "content": prompt}]
    own = {
        "model": "agent/front",
        "tools": [{"type": "function", "function": {"name": "locate"}}],
        "top_p": 1,
    }
    first = chat.chat.completions.with_raw_response.create(messages=messages, **own)
    asked = first.parse().choices[0].message
    messages += [asked, {"role": "tool", "tool_call_id": asked.tool_calls[0].id, "content": "Oslo"}]
    for other in ("scripted", "agent/clerk"):
        with pytest.raises(openai.BadRequestError, match="only with `agent/front`"):
            chat.chat.completions.create(messages=messages, **own | {"model": other})
    last = chat.chat.completions.create(messages=messages, **own)

    assert json.loads(last.choices[0].message.content) == ["Found.", "Oslo"]
    job, sent = client.get(first.headers["x-toolq-job-id"]), stack.model.requests(prompt)[-1].body
    assert (job.agent, sent["model"], sent["messages"][0]["content"]) == ("front", "scripted", "Help.")
    assert (sent["temperature"], sent["top_p"], len(sent["tools"])) == (0, 1, 4)
    assert first.parse().usage.total_tokens + last.usage.total_tokens == job.usage.total_tokens


def test_an_agent_is_a_model_for_responses_and_a_sub_agents_call_is_an_item(stack, client, chat):
    prompt = stack.model.script(delegate("clerk", "Found."), call("locate"), RESULTS)
    own = {"model": "agent/front", "tools": [{"type": "function", "name": "locate"}]}
    first = chat.responses.create(input=prompt, **own)
    delegated, asked = first.output
    given = [{"type": "function_call_output", "call_id": asked.call_id, "output": "Oslo"}]
    last = chat.responses.create(input=given, previous_response_id=first.id, **own)

    assert (delegated.name, delegated.output) == ("clerk", "Found.")
    assert json.loads(last.output_text) == ["Found.", "Oslo"]
    assert stack.model.requests(prompt)[-1].body["messages"][0]["content"] == "Help."
    used = client.get(last._request_id).usage
    assert first.usage.total_tokens + last.usage.total_tokens == used.total_tokens


def test_an_agent_keeps_its_instructions_ahead_of_a_clients(stack, chat):
    prompt = stack.model.script("Hello.")
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": prompt}]
    chat.chat.completions.create(model="agent/front", messages=messages)
    chat.responses.create(model="agent/front", input=prompt, instructions="Be brief.")
    chat.responses.create(model="agent/front", input=messages)
    stack.wait(stack.post("/v1/jobs", agent="front", input=messages))
    told = [[m["content"] for m in request.body["messages"][:-1]] for request in stack.model.requests(prompt)]
    assert ["\n\n".join(each) for each in told] == ["Help.\n\nBe brief."] * 4


def test_a_response_goes_on_from_the_follow_up_of_the_previous_one(stack, client, chat):
    gate, later = threading.Event(), stack.model.script("You are welcome.")
    prompt = stack.model.script(call("gated", key=unique()), "Sent.", Turn(text="Refused.", gate=gate))
    first = chat.responses.create(model="agent/clerk", input=prompt)
    conversation = client.get(first._request_id).conversation_id
    client.reject(first.output[0].id)
    asked = {"model": "agent/clerk", "input": later, "previous_response_id": first.id}
    with ThreadPoolExecutor(1) as thread:
        second = thread.submit(chat.responses.create, **asked)
        try:
            until(lambda: second.done() or len([*client.jobs(conversation_id=conversation)]) == 3)
        finally:
            gate.set()
    second, branch = (client.get(r._request_id) for r in (second.result(), chat.responses.create(**asked)))
    assert second.conversation_id == conversation != branch.conversation_id
    said = [[m["content"] for m in request.body["messages"][-2:]] for request in stack.model.requests(later)]
    assert said == [["Refused.", later]] * 2


@pytest.mark.parametrize("stream", [False, True])
def test_the_chat_endpoint_names_an_approval_deep_in_the_tree(stack, client, chat, stream):
    messages = [{"role": "user", "content": asking_deep_down(stack, unique())}]
    with pytest.raises(openai.ConflictError) as refused:
        chat.chat.completions.create(model="agent/front", messages=messages, stream=stream)
    job_id = refused.value.response.headers["x-toolq-job-id"]
    [waiting] = client.tool_calls(tree=job_id, status="awaiting_approval")
    assert waiting.id in refused.value.message
    client.approve(waiting)
    assert client.wait(job_id).output == "All done."


def test_the_commands_list_agents_draw_the_tree_and_ask_about_an_approval_in_it(stack, client):
    assert "Answers customers." in stack.command("agents").stdout
    stopped = stack.command("run", "--agent", "front", asking_deep_down(stack, key := unique()))
    job = next(client.jobs(agent="front"))
    [waiting] = client.tool_calls(tree=job, status="awaiting_approval")
    assert stopped.returncode == 3 and f"toolq approve {waiting.id}" in stopped.stderr

    drawn = stack.command("jobs", job.id).stdout
    assert f"     └─ {waiting.id}" in drawn and waiting.job_id in drawn
    with Terminal(stack, "jobs", job.id, "--follow") as terminal:
        terminal.answer("[l]ater:", "y\n")
        terminal.expect("All done.")
        assert terminal.status() == 0 and len(stack.ledger(key)) == 1


def test_a_deploy_changes_no_child_that_a_running_job_has_yet_to_start(stack, client):
    def tone_below(job):
        return client.settings(client.wait(job).tool_calls[-1].child_job_id).instructions

    old = client.run(
        stack.model.script(call("gated", key=unique()), delegate("clerk"), "Done."), agent="front"
    )
    stack.workers.pop().terminate()
    stack.start_worker(concurrency=1, TONE="brief")
    until(lambda: old.agent_version not in [agent.version for agent in client.agents()])
    new = client.submit(stack.model.script(delegate("clerk"), "Done."), agent="front")
    client.approve(old.tool_calls[0])
    assert (tone_below(old), tone_below(new)) == ("Be kind.", "Be brief.")
    assert client.get(old).agent_version == old.agent_version != new.agent_version


def test_a_worker_may_have_only_agents_and_one_that_is_left_can_be_removed(stack, client):
    (file := stack.folder / "lone.py").write_text(
        "from toolq import Agent\nAgent('lone', tools=['work', 'wrok'])"
    )
    worker = stack.start_worker(file)
    until(lambda: stack.assert_running(worker) and "lone" in [agent.name for agent in client.agents()])
    with pytest.raises(ApiError, match="with the agent 'lone': no worker has registered 'wrok'"):
        client.submit("Hello.", agent="lone")
    stack.workers.pop().terminate()
    assert worker.wait(30) == 0
    client.remove_agent("lone")
    assert refusal_of(client.submit, "Hello.", agent="lone") == (422, "unknown_agent")


def test_a_thousand_children_end_on_one_slot(stack, client):
    leaves = [delegate("clerk", call("work", key="leaf")), *[delegate("clerk")] * 98]
    job = client.run(
        stack.model.script([delegate("clerk", leaves)] * 10, "Done."), agent="front", max_wait=240
    )
    assert [each.result for each in job.tool_calls] == ["Done."] * 10 and len(stack.ledger("leaf")) == 10
    assert job.usage.total_tokens == 110 * (2 + 10 * (2 + 2 + 98))
