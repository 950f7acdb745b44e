"""What a release stored, as record.py kept it, opens whole and its open work goes on to its end."""

import json
from contextlib import closing

import pytest

from tests.harness import error_codes, told, until
from tests.orchestrator.webhooks.receiver import OLD_SECRET, SECRET, Receiver
from tests.upgrade.shop import HERE, LOCATE, PHOTO, Shop, restore
from toolq.store.engine.version import migrate
from toolq.testing import RESULTS


class Upgraded(Shop):
    def open(self, dump):
        restore(dump, self.database_url)
        self.recorded = json.loads(dump.with_suffix(".json").read_text())
        self.jobs = {name: view["job"] for name, view in self.recorded["views"].items()}
        self.model.script("recovered", prompt="retrying")
        self.model.script("asked again", prompt="asking")
        self.model.script("", "", RESULTS, prompt="retried")
        migrate(self.database_url)
        self.start_worker()
        self.start_orchestrator(TOOLQ_WEBHOOK_SECRET=f"{SECRET},{OLD_SECRET}")
        self.first_views = {name: self.view(job) for name, job in self.jobs.items()}
        self.first_reads = {path: self.read(path) for path in self.recorded.get("reads", ())}
        return self


@pytest.fixture(scope="module")
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture(scope="module")
def shop(request, receiver, tmp_path_factory):
    release, kind = request.param.split("-")
    url = request.getfixturevalue("postgres").empty_database() if kind == "postgres" else None
    with closing(Upgraded(tmp_path_factory.mktemp("upgrade"), url, receiver.url)) as shop:
        yield shop.open(HERE / release / f"{kind}.sql")


def pytest_generate_tests(metafunc):
    """The newest release has the most kinds of data, and so it comes first and meets every test."""
    dumps = [f"{dump.parent.name}-{dump.stem}" for dump in sorted(HERE.glob("*/*.sql"), reverse=True)]
    since = getattr(metafunc.function, "since", "")
    metafunc.parametrize("shop", [dump for dump in dumps if dump >= since], indirect=True, scope="module")


def since_0_2(test):
    test.since = "0.2.0"
    return test


def without_additions(new, old):
    """`new`, less the fields that `old` does not have."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: without_additions(value, old[name]) for name, value in new.items() if name in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(without_additions, new, old))
    return new


def test_the_api_shows_each_job_as_the_release_did(shop):
    for name, released in shop.recorded["views"].items():
        assert without_additions(shop.first_views[name], released) == released, name


def test_lists_find_the_stored_jobs_and_calls(shop):
    def found(path, **filters):
        return [each["id"] for each in shop.get(path, order="asc", **filters)["data"]]

    assert {job["id"] for job in shop.jobs.values()} <= set(found("/v1/jobs"))
    assert found("/v1/jobs", conversation_id="desk") == [
        shop.jobs[n]["id"] for n in ("approval", "queued turn")
    ]
    assert found("/v1/jobs", tool="echo") == [shop.jobs["odd text"]["id"]]
    assert found("/v1/tool-calls", name="ship")[0] == shop.jobs["hold and cache"]["tool_calls"][0]["id"]


def test_a_hold_and_an_idempotency_key_still_stop_a_second_run_and_the_cache_starts_empty(shop):
    again = shop.wait(shop.begin("hold and cache", user="ada"))
    assert told(again) == told(shop.jobs["hold and cache"])
    assert {"shipped", "cached"} & set(shop.acts()) == {"cached"}
    reply = shop.submit_idempotent()
    assert (reply.status_code, reply.json()["id"]) == (200, shop.jobs["idempotent"]["id"])


def test_an_approval_runs_its_call_and_then_the_turn_behind_it(shop):
    shop.decide(shop.jobs["approval"], "approve")
    assert told(shop.wait(shop.jobs["approval"])) == ["approved is done"]
    assert shop.wait(shop.jobs["queued turn"])["output"] == "next"
    assert shop.acts().count("approved") == 1


def test_a_clients_call_takes_its_result(shop):
    shop.decide(shop.jobs["client's call"], "result", result="Oslo")
    assert told(shop.wait(shop.jobs["client's call"])) == ["Oslo", "beside is done"]
    assert "beside" not in shop.acts()


def test_an_unknown_outcome_holds_its_effect_and_can_be_settled(shop):
    assert error_codes(shop.wait(shop.begin("unknown outcome"))) == ["outcome_unknown"]
    shop.decide(shop.jobs["unknown outcome"], "resolve", result="paid")
    assert told(shop.wait(shop.begin("unknown outcome"))) == ["paid"]
    assert "lost" not in shop.acts()


def test_a_failed_job_is_retried(shop):
    shop.model.script("at last", prompt="failed")
    assert shop.wait(shop.post(f"/v1/jobs/{shop.jobs['failed']['id']}/retry"))["output"] == "at last"


def test_a_conversation_goes_on_from_its_history(shop):
    first = shop.jobs["odd text"]
    later = shop.run("on", conversation_id=first["conversation_id"])
    *_, echoed, _, _, answer, _ = shop.requests(later)[0].body["messages"]
    assert (echoed["content"], answer["content"]) == (told(first)[0], first["output"])


def test_a_chat_completions_client_resumes_its_job(shop):
    messages = shop.recorded["completion_messages"]
    result = {"role": "tool", "tool_call_id": messages[-1]["tool_calls"][0]["id"], "content": "Oslo"}
    reply = shop.post("/v1/chat/completions", model="m", messages=[*messages, result], tools=[LOCATE])
    assert json.loads(reply["choices"][0]["message"]["content"]) == ["hidden is done", "Oslo"]
    assert shop.job(shop.jobs["completion"])["status"] == "completed"


def test_the_webhooks_that_were_owed_are_delivered(shop, receiver):
    for name, event in [("structured", "job.completed"), ("cancelled", "job.cancelled")]:
        job = shop.jobs[name]
        until(lambda job=job, event=event: event in [hook["type"] for hook in receiver.of(job)])


def test_the_work_that_the_release_died_in_is_finished_and_no_charge_runs_twice(shop):
    ended = {name: shop.wait({"id": job_id}) for name, job_id in shop.recorded["moving"].items()}
    assert ended["queued job"]["output"] == "started"
    assert told(ended["queued call"]) == ["queued is done"]
    assert told(ended["running call"]) == ["running is done"]
    assert error_codes(ended["running charge"]) == ["outcome_unknown"] and "charging" not in shop.acts()


@since_0_2
def test_conversations_settings_responses_and_totals_read_as_in_the_release(shop):
    for path, released in shop.recorded["reads"].items():
        if path.endswith("/settings"):  # `compact` has a new default
            released = released | {"compact": True}
        assert without_additions(shop.first_reads[path], released) == released, path


@since_0_2
def test_a_step_that_was_being_asked_or_retried_is_answered(shop):
    for name, output, code in [
        ("asking", "asked again", "orchestrator_lost"),
        ("retrying", "recovered", "model_error"),
    ]:
        job = shop.wait({"id": shop.recorded["moving"][name]})
        [step] = shop.get(f"/v1/jobs/{job['id']}/steps")["data"]
        assert (job["output"], [each["error"]["code"] for each in step["failed_tries"]]) == (output, [code])


@since_0_2
def test_a_retry_before_the_upgrade_still_renews_the_budget(shop):
    waiting = shop.jobs["retried"]["tool_calls"][-1]
    shop.post(f"/v1/tool-calls/{waiting['id']}/result", result="Oslo")
    job = shop.wait(shop.jobs["retried"])
    assert (told(job), job["usage"]["cost"]) == (["first is done", "Oslo"], 0.6)
    totals = {row["key"]: row["jobs"] for row in shop.read("/v1/usage?group_by=model")}
    assert totals["spare"] == 3, "the job was already counted for its model"


@since_0_2
def test_an_unread_message_reaches_the_model_once_and_keeps_its_key(shop):
    job = shop.jobs["steered"]
    assert shop.steer(job, "And hurry.", key="steered").json()["id"] == job["id"]
    shop.decide(job, "result", result="Tuesday")
    assert told(shop.wait(job)) == ["Tuesday"]
    assert json.dumps(shop.model.requests("steered")[-1].body).count("And hurry.") == 1


@since_0_2
def test_detached_calls_start_their_follow_ups(shop):
    shop.decide(shop.jobs["detached"], "approve")
    shop.post(f"/v1/tool-calls/{shop.jobs['unreported']['tool_calls'][1]['id']}/result", result="Oslo")
    for name in ("detached", "unreported"):
        follow_up = until(lambda name=name: shop.job(shop.jobs[name])["tool_calls"][0]["followed_by"])
        assert shop.wait({"id": follow_up})["output"] == "followed"
        assert f"{name} is done" in shop.messages(shop.jobs[name])[-2]["content"]
    assert "unreported" not in shop.acts()


@since_0_2
def test_a_stored_key_approves_a_sub_agents_call_and_the_tree_ends(shop):
    [waiting] = shop.jobs["child of tree"]["tool_calls"]
    key = {"authorization": f"Bearer {shop.recorded['key']}"}
    assert shop.api.post(f"/v1/tool-calls/{waiting['id']}/approve", headers=key).status_code == 200
    tree = until(lambda: (job := shop.job(shop.jobs["tree"]))["finished_at"] and job)
    assert (told(tree), tree["usage"]["total_tokens"]) == (['["below is done"]'], 440)


@since_0_2
def test_a_direct_call_runs_once_it_is_approved(shop):
    approved = shop.decide(shop.jobs["direct"], "approve")
    assert shop.get(f"/v1/tool-calls/{approved['id']}", wait=60)["result"] == "direct is done"


@since_0_2
def test_a_token_goes_on_with_its_photo(shop):
    body = {"input": "queued turn", "conversation_id": shop.jobs["photo"]["conversation_id"]}
    token = {"authorization": f"Bearer {shop.recorded['token']}"}
    assert shop.api.post("/v1/jobs?wait=60", json=body, headers=token).json()["output"] == "next"
    assert PHOTO["image_url"]["url"] in json.dumps(shop.model.requests("queued turn")[-1].body)


@since_0_2
def test_a_conversation_of_two_users_and_its_fork_go_on_from_their_summary(shop):
    for conversation_id in ("long", "fork"):
        job = shop.run("on", conversation_id=conversation_id, user="bo", compact=True)
        assert "They talked." in json.dumps(shop.requests(job)[0].body)


@since_0_2
def test_a_conversation_of_one_user_is_theirs(shop):
    body = {"input": "Hi.", "conversation_id": shop.jobs["fallback"]["conversation_id"], "user": "bo"}
    assert shop.api.post("/v1/jobs", json=body).json()["error"]["code"] == "wrong_user"


@since_0_2
def test_responses_chains_go_on(shop):
    def respond(previous, given):
        reply = shop.post("/v1/responses", model="m", input=given, previous_response_id=previous["id"])
        return reply["output"][-1]["content"][0]["text"]

    chain, waiting = (shop.recorded["responses"][name] for name in ("chain", "open"))
    assert respond(chain, prompt := shop.model.script("third")) == "third"
    assert "first response" in json.dumps(shop.model.requests(prompt)[0].body)
    result = {"type": "function_call_output", "call_id": waiting["output"][-1]["call_id"], "output": "Oslo"}
    assert respond(waiting, [result]) == '["Oslo"]'
