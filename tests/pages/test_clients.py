"""The AI SDK and AG-UI's client, from npm, against a real deployment."""

import json
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.harness import Stack, unique, until
from tests.harness.node import installed
from tests.orchestrator.api.test_tokens import AGENTS, PAY
from toolq.testing import Turn, call

CLIENTS = Path(__file__).with_name("clients")
LOOK = Turn(text="Let me see.", calls=call("look_up", query="classified"))
DISCARDED = Turn(text="Wrong words here.", cut=True, pace=0.1)


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    installed(CLIENTS)
    settings = {"tools": AGENTS, "TOOLQ_LEASE_SECONDS": 3}
    with closing(Stack(tmp_path_factory.mktemp("pages"), postgres.new_database(), **settings)) as stack:
        yield stack.start()


@pytest.fixture(scope="module")
def js(site):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", "drive.js"], cwd=CLIENTS, **pipes) as node:

        def run(code, **values):
            print(
                json.dumps({"code": code, "values": values | {"url": site.url}}), file=node.stdin, flush=True
            )
            outcome = json.loads(node.stdout.readline())
            assert "error" not in outcome, outcome["error"]
            return outcome.get("value")

        yield run
        node.kill()


def token_for(site, agent="support"):
    return site.post("/v1/tokens", user=unique(), agent=agent)["token"]


def shown(message):
    return [part.get("text") or part["toolMetadata"]["status"] for part in message["parts"]]


def send(js, text):
    return js(
        "await chat.sendMessage({text}); if (chat.error) throw chat.error; return chat.lastMessage", text=text
    )


def approve(site, job_id):
    site.post(f"/v1/tool-calls/{site.job({'id': job_id})['tool_calls'][0]['id']}/approve")


def test_three_turns_lose_a_discarded_text_and_are_the_same_after_a_reload(site, js):
    js("chat = await openChat(url, token)", token=(token := token_for(site)))
    first = send(js, site.model.script(LOOK, Turn(text="Found it.", failures=[DISCARDED])))
    assert shown(first) == ["Let me see.", "completed", "Found it."] and "classified" not in json.dumps(first)
    assert first["parts"][1]["toolMetadata"]["progress"]["message"] == "Halfway"
    assert shown(send(js, site.model.script("Two."))) == ["Two."]
    file = {
        "type": "file",
        "mediaType": "text/plain",
        "filename": "a.txt",
        "url": "data:text/plain;base64,aGk=",
    }
    js("await chat.sendMessage({text, files: [file]})", text=site.model.script("Three."), file=file)

    code = "chat = await openChat(url, token); await chat.regenerate(); return chat.messages"
    again = js(code, token=token)
    assert [shown(each) for each in again[1::2]] == [shown(first), ["Two."], ["Three."]]
    assert site.api.get(again[4]["parts"][0]["url"]).text == "hi"
    assert len(js("return chat.history()")) == 6
    assert js("return (await openChat(url, token)).messages", token=token_for(site)) == []


def test_an_answer_survives_a_reload_and_a_killed_orchestrator(site, js):
    gate, token = threading.Event(), token_for(site)
    prompt = site.model.script(LOOK, Turn(text="Found it.", gate=gate))
    so_far = "return chat.lastMessage.parts[1]?.state === 'output-available' && chat.status === 'streaming'"
    js("chat = await openChat(url, token); chat.sendMessage({text})", token=token, text=prompt)
    until(lambda: js(so_far))
    js("await chat.stop(); chat = await openChat(url, token); reading = chat.resumeStream()", token=token)
    until(lambda: js(so_far))

    site.orchestrators[-1].destroy()
    assert js("await reading; return [chat.status, chat.lastMessage.metadata.pending]") == ["error", True]
    site.start_orchestrator()
    js("reading = chat.resumeStream()")
    until(lambda: js(so_far))
    gate.set()
    _, answer = js("await reading; return chat.messages")
    assert shown(answer) == ["Let me see.", "completed", "Found it."] and not answer["metadata"]["pending"]


def test_an_approval_ends_the_stream_and_that_of_a_message_behind_it(site, js):
    js("chat = await openChat(url, token)", token=token_for(site))
    waiting = send(js, site.model.script(PAY, "Paid."))
    behind = send(js, site.model.script("Hello."))
    assert shown(waiting) == ["awaiting_approval"] and behind["metadata"]["pending"]
    approve(site, waiting["id"])
    until(lambda: not js("return (await chat.history()).some((each) => each.metadata?.pending)"))
    assert [shown(each) for each in js("return chat.history()")[1::2]] == [["completed", "Paid."], ["Hello."]]


def test_ag_ui_loses_a_discarded_text_and_gets_a_follow_up(site, js):
    def run(text=None):
        code = """if (text) thread.addMessage({id: crypto.randomUUID(), role: 'user', content: text});
            const {result} = await thread.runAgent();
            const answers = thread.messages.filter((m) => m.role === 'assistant');
            return [result, answers.map((m) => m.content ?? '')]"""
        return js(code, text=text)

    js("thread = openThread(url, token)", token=(token := token_for(site, "patient")))
    result, said = run(site.model.script(PAY, Turn(text="Pending.", failures=[DISCARDED]), "Paid."))
    assert result["pending"] and said == ["", "Pending."]
    approve(site, result["jobId"])
    until(lambda: not run()[0]["pending"])
    assert run()[1] == ["", "Pending.", "Paid."]
    js("thread = openThread(url, token)", token=token)
    assert run()[1] == ["", "Pending.", "Paid."]


def test_the_openai_provider_sends_earlier_items_by_reference(site, js):
    code = """const model = createOpenAI({baseURL: `${url}/v1`, apiKey: 'none'})('agent/support');
        const messages = [{role: 'user', content: first}];
        messages.push(...(await generateText({model, messages})).response.messages);
        messages.push({role: 'user', content: second});
        return (await generateText({model, messages})).text"""
    second = site.model.script("Two.")
    assert js(code, first=site.model.script(LOOK, "Found it."), second=second) == "Two."
    assert "Found it." in json.dumps(site.model.requests(second)[0].body["messages"][2:])
