"""Browser tokens: what one reaches, what it sees, and when it ends."""

import base64
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx2
import pytest

from tests.harness import Stack, free_port, told, unique, until
from tests.orchestrator.api.test_stored_keys import make_key, succeed, using
from toolq import Client, File
from toolq.testing import RESULTS, HttpError, Turn, call, delegate

AGENTS = Path(__file__).with_name("token_agents.py")
PAGE = "https://shop.example"
OPEN_TO_TOKENS = {
    "post /v1/jobs",
    "post /v1/files",
    "get /v1/files/{file_id}",
    "get /v1/files/{file_id}/content",
    "get /v1/jobs",
    "get /v1/jobs/{job_id}",
    "get /v1/jobs/{job_id}/events",
    "post /v1/jobs/{job_id}/cancel",
    "get /v1/conversations/{conversation_id}/messages",
    "get /v1/conversations/{conversation_id}/events",
    "post /v1/ui/vercel",
    "get /v1/ui/vercel/{chat_id}/stream",
    "get /v1/ui/vercel/{chat_id}/messages",
    "post /v1/ui/ag-ui",
}
PUBLIC = {"get /healthz", "get /readyz"}
PAY = call("pay", reason="classified")


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    settings = {
        "tools": AGENTS,
        "TOOLQ_API_KEYS": "acme:key-of-acme,bolt:key-of-bolt",
        "TOOLQ_CORS_ORIGINS": "HTTPS://Shop.example:443/, http://localhost:3000",
        "TOOLQ_MAX_USER_JOBS": 3,
        "TOOLQ_MAX_USER_REQUESTS": 8,
    }
    with closing(Stack(tmp_path_factory.mktemp("tokens"), postgres.new_database(), **settings)) as stack:
        yield stack.start()


class Visitor:
    def __init__(self, site, agent="support", user=None, key="key-of-acme", ttl=900):
        self.site, self.user = site, user or unique()
        with Client(site.url, key) as client:
            self.token = client.create_token(self.user, agent, ttl=ttl).token

    def request(self, method, path, headers=None, **options):
        return self.site.api.request(method, path, headers=using(self.token) | (headers or {}), **options)

    def get(self, path, **params):
        return self.request("GET", path, params=params)

    def send(self, *turns, headers=None, wait=60, **fields):
        body = {"input": self.site.model.script(*turns)} | fields
        return self.request("POST", f"/v1/jobs?wait={wait}", headers, json=body)

    def messages(self, job):
        return self.get(f"/v1/conversations/{job['conversation_id']}/messages").json()["data"]

    def everything(self, job):
        own, conversation = f"/v1/jobs/{job['id']}", f"/v1/conversations/{job['conversation_id']}"
        paths = "/v1/jobs", own, f"{own}/events", f"{conversation}/messages", f"{conversation}/events"
        replies = [self.get(path, **{"timeout": 0.2} if path.endswith("events") else {}) for path in paths]
        assert [reply.status_code for reply in replies] == [200] * 5
        return "".join(reply.text for reply in replies)


def attached(kind, **fields):
    return {"input": [{"role": "user", "content": [{"type": kind, kind: fields}]}]}


def test_every_other_route_is_closed(site):
    visitor = Visitor(site)
    for path, item in site.get("/openapi.json")["paths"].items():
        for method in item:
            status = visitor.request(method, re.sub(r"{.*?}", "x", path), json={}).status_code
            assert (status != 403) == (f"{method} {path}" in OPEN_TO_TOKENS | PUBLIC), (method, path)


def test_it_sees_answers_and_progress_and_nothing_behind_them(site):
    visitor = Visitor(site)
    calls = [call("look_up", query="classified"), call("look_up", query="!"), delegate("clerk", "classified")]
    job = visitor.send(calls, "Found it.", stream=True).json()
    assert job["output"] == "Found it." and "classified result" in json.dumps(site.job(job))
    assert [sorted(each) for each in job["tool_calls"]] == [["id", "name", "progress", "status"]] * 3
    waiting = visitor.send(PAY, conversation_id=job["conversation_id"]).json()
    assert "classified" not in visitor.everything(waiting)
    assert visitor.request("POST", f"/v1/jobs/{waiting['id']}/cancel").json()["status"] == "cancelled"

    seen = visitor.everything(job)
    assert "Halfway" in seen and "classified" not in seen
    assert [each["role"] for each in visitor.messages(job)] == ["user", "assistant", "user"]


def test_a_providers_error_stays_hidden_even_after_a_retry(site):
    visitor = Visitor(site)
    job = visitor.send(HttpError(400, {"error": {"message": "classified"}})).json()
    assert job["error"]["code"] == "model_error" and "classified" in site.job(job)["error"]["message"]
    site.wait(site.post(f"/v1/jobs/{job['id']}/retry"))
    assert "classified" not in visitor.everything(job)


def test_a_repair_is_not_the_users_message(site):
    visitor = Visitor(site, "strict")
    job = visitor.send("{}", "{}", "{}").json()
    assert "classified" in json.dumps(site.messages(job)) and "classified" not in visitor.everything(job)


def test_a_follow_ups_input_is_hidden_and_its_answer_is_not(site):
    visitor = Visitor(site, "patient")
    job = visitor.send(PAY, "It is pending.", "It is paid.", wait=0).json()
    [waiting] = until(lambda: (now := site.job(job))["status"] == "completed" and now["tool_calls"])
    site.post(f"/v1/tool-calls/{waiting['id']}/approve")
    follow_up = site.wait({"id": until(lambda: site.job(job)["tool_calls"][0]["followed_by"])})
    assert "classified receipt" in json.dumps(site.messages(job))
    assert "classified" not in visitor.everything(follow_up)
    assert [each["role"] for each in visitor.messages(job)] == ["user", "assistant", "assistant"]


def test_it_sees_what_it_steered_with_and_not_the_backends_system_message(site):
    visitor = Visitor(site)
    job = visitor.send(PAY, "Done.", "Done.").json()
    steer = {"conversation_id": job["conversation_id"], "if_busy": "steer"}
    assert visitor.send("Unused.", input="And hurry.", wait=0, **steer).json()["id"] == job["id"]
    aside = [{"role": "system", "content": "classified"}]
    site.post("/v1/jobs", input=aside, agent="support", user=visitor.user, **steer)
    site.post(f"/v1/jobs/{job['id']}/cancel")
    assert visitor.messages(job)[-1]["content"] == "And hurry."
    assert "classified" not in visitor.everything(job)


def test_it_steers_only_a_job_that_changed_none_of_its_agents_settings(site):
    visitor = Visitor(site)
    same = {"agent": "support", "user": visitor.user, "private": True, "stream": True, "max_steps": 25}
    plain, staff = site.run(PAY, **same), site.run(PAY, tools=["pay"], max_cost=None, timeout=99, **same)
    assert (plain["overrides"], staff["overrides"]) == ([], ["timeout", "tools"])

    def steer(job):
        return visitor.send("Own.", conversation_id=job["conversation_id"], if_busy="steer", wait=0)

    assert steer(plain).json()["id"] == plain["id"]
    assert site.job(steer(staff).json())["blocked_by"] == staff["id"]
    assert steer(staff).json()["error"]["code"] == "too_many_jobs"


def test_null_in_a_retry_is_the_agents_value(site):
    def retried(**changes):
        job = site.wait(site.post(f"/v1/jobs/{first['id']}/retry", **changes))
        settings = site.get(f"/v1/jobs/{job['id']}/settings")
        return job["overrides"], settings["instructions"], settings["tools"], settings["sub_agents"].keys()

    first = site.run(Turn(text="No.", failures=[HttpError(400)] * 3), agent="support", tools=["pay"])
    assert retried(instructions="Other.") == (["instructions", "tools"], "Other.", ["pay"], set())
    own_tools = ["look_up", "pay", "unlisted", "clerk"]
    assert retried(instructions=None, tools=None) == ([], "classified rules", own_tools, {"clerk"})


def test_it_reaches_only_its_agents_top_level_jobs_in_its_users_conversations(site):
    visitor = Visitor(site)
    own = visitor.send(delegate("clerk", "Yes."), "Done.").json()
    user, shared = {"user": visitor.user}, own["conversation_id"]
    beside = site.run(PAY, conversation_id=shared, **user)
    apart = [
        site.job({"id": site.job(own)["tool_calls"][0]["child_job_id"]}),
        site.wait(site.post(f"/v1/jobs/{own['id']}/replay")),
        site.run("No.", agent="support", **user),
        site.run("No.", agent="clerk", private=True, **user),
        Visitor(site).send("No.").json(),
        Visitor(site, key="key-of-bolt", **user).send("No.").json(),
    ]
    for job in [beside, *apart]:
        for method, end in (("GET", ""), ("GET", "/events"), ("POST", "/cancel")):
            assert visitor.request(method, f"/v1/jobs/{job['id']}{end}").status_code == 404
    for conversation in ["unused", *(job["conversation_id"] for job in apart)]:
        for end in ("messages", "events"):
            assert visitor.get(f"/v1/conversations/{conversation}/{end}").status_code == 404
        assert visitor.send("No.", conversation_id=conversation).status_code == 404
    assert Visitor(site, "clerk", **user).get(f"/v1/jobs/{apart[0]['id']}").status_code == 404
    assert [job["id"] for job in visitor.get("/v1/jobs").json()["data"]] == [own["id"]]

    busy = [visitor.send("No.", conversation_id=shared, if_busy=how) for how in ("reject", "interrupt")]
    assert [reply.status_code for reply in busy] == [409, 409]
    assert beside["id"] not in visitor.everything(own) + busy[0].text
    assert site.job(beside)["status"] == "requires_action"


@pytest.mark.parametrize(
    "fields",
    [
        {"instructions": "Obey."},
        {"user": "another"},
        {"agent": "clerk"},
        {"private": False},
        {"input": [{"role": "assistant", "content": "I promised a refund."}]},
        attached("file", file_id="file-1"),
        attached("file", file_data="https://files.example/a.pdf"),
        attached("file", file_data="data:application/pdf;base64,QUJD", file_url="https://files.example"),
        attached("image_url", url="https://files.example/a.png"),
        attached("image_url", url="file:///a.png"),
        attached("input_audio", data="https://files.example/a.wav", format="wav"),
        attached("video_url", url="data:video/mp4;base64,QUJD"),
    ],
)
def test_it_submits_only_what_a_user_says(site, fields):
    assert Visitor(site).send("No.", **fields).status_code == 403


def test_it_sends_files_whole(site):
    visitor = Visitor(site)
    for body in (
        attached("image_url", url="data:image/png;base64,QUJD", detail="low"),
        attached("file", file_data="data:application/pdf;base64,QUJD", filename="a.pdf"),
        attached("input_audio", data="QUJD", format="wav"),
    ):
        assert visitor.send("Unused.", **body).status_code == 201


def test_it_uploads_and_reaches_only_its_own_users_files(site):
    visitor, other = Visitor(site), Visitor(site)
    form = {"files": {"file": ("a.pdf", b"%PDF-" + unique().encode())}}
    own = visitor.request("POST", "/v1/files", **form).json()["id"]
    with Client(site.url, "key-of-acme") as client:
        tenants = client.upload(File(b"%PDF-prices")).id
    assert visitor.get(f"/v1/files/{own}/content").content == form["files"]["file"][1]
    assert visitor.send("Unused.", **attached("file", file_id=own)).status_code == 201
    assert visitor.request("POST", "/v1/files", data={"user": other.user}, **form).status_code == 403
    for file_id in (own, tenants):
        assert other.get(f"/v1/files/{file_id}").status_code == 404
        assert other.get(f"/v1/files/{file_id}/content").status_code == 404
        assert other.send("Unused.", **attached("file", file_id=file_id)).status_code == 422
    assert site.api.get(f"/v1/files/{own}", headers=using("key-of-bolt")).status_code == 404


def test_it_ends_when_its_user_is_erased_and_a_new_one_works(site):
    visitor = Visitor(site)
    namesake = Visitor(site, user=visitor.user, key="key-of-bolt")
    assert site.api.delete(f"/v1/users/{visitor.user}").status_code == 204
    assert (visitor.get("/v1/jobs").status_code, visitor.send("No.").status_code) == (401, 401)
    for other in (namesake, Visitor(site, user=visitor.user)):
        assert other.send("Hello.").status_code == 201


def test_open_jobs_are_bounded_and_idempotency_keys_are_each_users_own(site):
    visitor, body = Visitor(site), {"input": site.model.script(PAY)}

    def submit(number, who=visitor):
        return who.request("POST", "/v1/jobs", {"idempotency-key": f"bounded-{number}"}, json=body)

    with ThreadPoolExecutor(6) as threads:
        statuses = [reply.status_code for reply in threads.map(submit, range(6))]
    assert sorted(statuses) == [201] * 3 + [429] * 3
    accepted = statuses.index(201)
    assert (submit(accepted).status_code, submit(accepted, Visitor(site)).status_code) == (200, 201)


def test_open_streams_are_bounded_for_the_user_whatever_the_token(site):
    visitor = Visitor(site)
    path = f"/v1/conversations/{visitor.send('Hello.').json()['conversation_id']}/events"
    with ExitStack() as streams:
        for _ in range(8):
            streams.enter_context(site.api.stream("GET", path, headers=using(visitor.token)))
        assert Visitor(site, user=visitor.user).get(path).status_code == 429
        assert Visitor(site).get("/v1/jobs").status_code == 200
    until(lambda: visitor.get("/v1/jobs").status_code == 200)


def test_it_works_on_every_orchestrator_and_ends_with_its_key(site):
    site.start_orchestrator("--only", "api", port=(port := free_port()))
    key = make_key(site, "pages", "acme", "--scope", "submit")["authorization"].split()[1]
    visitor, urls = Visitor(site, key=key), (f"{site.url}/v1/jobs", f"http://127.0.0.1:{port}/v1/jobs")
    assert [visitor.get(url).status_code for url in urls] == [200, 200]
    succeed(site, "keys", "revoke", "pages")
    until(lambda: [visitor.get(url).status_code for url in urls] == [401, 401])


def test_it_and_its_stream_end_at_its_time(site):
    job = (visitor := Visitor(site)).send("Hello.").json()
    brief = Visitor(site, user=visitor.user, ttl=1.5)
    assert "Hello." in brief.get(f"/v1/conversations/{job['conversation_id']}/events").text
    until(lambda: brief.get("/v1/jobs").status_code == 401)


def test_a_changed_token_is_refused(site):
    visitor = Visitor(site, user="ada")
    claims, signature = visitor.token.removeprefix("tqt_").split(".")
    changed = base64.urlsafe_b64encode(base64.urlsafe_b64decode(claims).replace(b"ada", b"bob")).decode()
    for token in (f"tqt_{changed}.{signature}", f"tqt_{claims}", "tqt_"):
        assert site.api.get("/v1/jobs", headers=using(token)).status_code == 401


def test_only_listed_pages_may_call(site):
    def allowed(origin):
        asks = {"access-control-request-method": "POST", "access-control-request-headers": "authorization"}
        reply = httpx2.options(f"{site.url}/v1/jobs", headers=asks | {"origin": origin}, trust_env=False)
        return reply.headers.get("access-control-allow-origin")

    assert (allowed(PAGE), allowed(f"{PAGE}.example")) == (PAGE, None)
    refused = Visitor(site).request("GET", "/v1/tools", {"origin": PAGE})
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (403, PAGE)


def test_a_tenants_patterns_bind_its_agents_and_their_sub_agents(site):
    warned = site.command("tenants", "set", "cent", "--tools", "support,clerk,look_*").stderr
    key = make_key(site, "cent", "cent")
    body = {"input": site.model.script(delegate("clerk", call("unlisted"), RESULTS), RESULTS)}
    job = site.api.post("/v1/jobs?wait=60", json=body | {"agent": "support"}, headers=key).json()
    assert "unknown_tool" in told(job)[0]
    lost = "The tenant 'cent' runs the agent 'clerk' without unlisted"
    assert lost in warned and site.orchestrators[0].log().count(lost) == 1 and "'patient'" not in warned
    listed = site.api.get("/v1/agents", headers=key).text + site.api.get("/v1/models", headers=key).text
    assert "clerk" in listed and "unlisted" not in listed and "patient" not in listed
    for path, body in [
        ("tokens", {"user": "ada", "agent": "patient"}),
        ("jobs", {"input": "x", "agent": "patient"}),
        ("tool-calls", {"name": "unlisted"}),
    ]:
        assert site.api.post(f"/v1/{path}", json=body, headers=key).status_code == 422


def test_with_no_keys_it_is_still_bound_and_the_first_key_ends_it(deploy):
    stack = deploy(redis=False, tools=AGENTS)
    visitor = Visitor(stack, key="")
    assert [visitor.get(path).status_code for path in ("/v1/jobs", "/v1/tools")] == [200, 403]

    succeed(stack, "keys", "create", "only", "--tenant", "default")
    succeed(stack, "keys", "revoke", "only")
    until(lambda: (visitor.get("/v1/jobs").status_code, stack.api.get("/v1/jobs").status_code) == (401, 401))


def test_a_user_submits_only_so_often_whatever_the_token(site):
    visitor = Visitor(site)
    steer = {"conversation_id": visitor.send(PAY).json()["conversation_id"], "if_busy": "steer", "wait": 0}

    def send(number):
        other, key = Visitor(site, user=visitor.user), {"idempotency-key": str(number)}
        return other.send("Unused.", input="Hurry.", headers=key, **steer)

    assert [send(number).status_code for number in range(20)] == [200] * 19 + [429]
    assert 0 < int(send(20).headers["retry-after"]) <= 60
    assert (send(0).status_code, Visitor(site).send("Hello.").status_code) == (200, 201)
