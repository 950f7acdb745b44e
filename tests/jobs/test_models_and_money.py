"""Fallback, cost and budgets, on one deployment. A reply of `spare` costs $0.20, and one of `smart` $0.02."""

import json
import threading
from contextlib import closing

import pytest

from tests.harness import Stack, unique, until
from tests.harness.gateway import Gateway
from toolq.testing import RESULTS, HttpError, Turn, call

KEY = "sk-of-the-first-provider"
MODELS = """
providers.first = {base_url = "URL", api = "responses", api_key_env = "FIRST_KEY"}
providers.slow = {base_url = "URL", timeout = 0.2}
providers.flaky = {base_url = "URL"}
models.smart = {provider = "first", fallback = ["spare"], price = {input = 100, output = 1000}}
models.slow = {provider = "slow", fallback = ["spare"]}
models.flaky = {provider = "flaky", fallback = ["spare"]}
models.spare = {model = "scripted", price = {input = 1000, output = 10000}}
"""
ADD = [call("add", a=n, b=1) for n in range(6)]


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("money")
    settings = {"TOOLQ_MODELS_FILE": folder / "models.toml", "FIRST_KEY": KEY, "TOOLQ_LEASE_SECONDS": 4}
    site = Stack(folder, postgres.new_database(), **settings)
    with closing(site), closing(Gateway(site.model)) as site.gateway:
        (folder / "models.toml").write_text(MODELS.replace("URL", site.gateway.url))
        yield site.start()


@pytest.fixture
def site(shared_site):
    yield shared_site
    shared_site.gateway.state = "up"


def steps_of(site, job):
    return site.get(f"/v1/jobs/{job['id']}/steps")["data"]


def totals(site, group_by, **more):
    return {row["key"]: row for row in site.get("/v1/usage", group_by=group_by, **more)["data"]}


def test_a_job_changes_model_and_api_and_back_and_pays_each_its_price(site):
    out = HttpError(401, {"error": {"message": f"Wrong key {KEY}"}})
    job = site.run(ADD[0], Turn(calls=ADD[1], failures=[out]), RESULTS, model="smart")
    assert (job["output"], job["usage"]["cost"]) == ('["1", "2"]', 0.24)
    steps, requests = steps_of(site, job), site.requests(job)
    assert [(s["model"], s["usage"]["cost"]) for s in steps] == [
        ("smart", 0.02),
        ("spare", 0.2),
        ("smart", 0.02),
    ]
    assert [each["model"] for each in steps[1]["failed_tries"]] == ["smart"]
    assert ["encrypted_content" in json.dumps(each.body) for each in requests] == [False, True, False, True]
    assert KEY not in json.dumps(steps) + site.orchestrators[0].log()


def test_a_wrong_request_does_not_fall_back(site):
    job = site.run(HttpError(400), model="smart")
    assert (job["error"]["code"], len(site.requests(job))) == ("model_error", 1)


def test_a_job_waits_for_an_outage_though_its_fallback_has_no_key(site):
    job = site.run(Turn(text="Back.", failures=[HttpError(503), HttpError(401)]), model="smart")
    assert (job["output"], steps_of(site, job)[0]["model"]) == ("Back.", "smart")
    job = site.run(HttpError(401), model="smart")
    assert "fallback spare" in job["error"]["message"] and len(site.requests(job)) == 2


@pytest.mark.parametrize("refusal", ["Unknown parameter.", "The prompt is too long."])
def test_a_fallback_that_refuses_the_request_is_passed_over(site, refusal):
    failures = [HttpError(503), HttpError(400, {"error": {"message": refusal}})]
    job = site.run(Turn(text="Back.", failures=failures), model="smart")
    assert (job["output"], steps_of(site, job)[0]["model"]) == ("Back.", "smart")


def test_a_failure_of_one_request_or_model_moves_no_other_job(site):
    for status in (403, 413) * 3:
        assert site.run(Turn(text="Ok.", failures=[HttpError(status)]), model="smart")["usage"]["cost"] == 0.2
    assert site.run("Ok.", model="smart")["usage"]["cost"] == 0.02


def test_a_failed_job_says_what_kind_of_failure_it_was(site):
    error = site.run(HttpError(402), model="spare")["error"]
    assert (error["code"], error["kind"], error["status"]) == ("model_error", "no_quota", 402)


def test_an_unusable_reply_is_asked_for_again_and_paid_for(site):
    job = site.run(Turn(text="Ok.", failures=[Turn(text="", finish_reason="gave_up")]), model="spare")
    assert (job["output"], job["steps"], job["usage"]["cost"]) == ("Ok.", 1, 0.4)
    for limit, code in (({"max_cost": 0.1}, "cost_budget"), ({"max_total_tokens": 100}, "token_budget")):
        job = site.run(Turn(text="", finish_reason="gave_up"), model="spare", **limit)
        assert (job["error"]["code"], len(site.requests(job))) == (code, 1)


def test_a_reply_with_no_usage_is_estimated_and_meets_the_budget(site):
    uncounted = HttpError(200, {"choices": [{"message": {"tool_calls": [{"name": "add"}]}}]})
    job = site.run(uncounted, model="spare", max_cost=0.01)
    assert (job["error"]["code"], job["steps"], job["usage"]["estimated"]) == ("cost_budget", 1, True)


def test_json_mode_leaves_the_tools_free_and_is_enforced_when_the_answer_is_prose(site):
    params = {"response_format": {"type": "json_object"}}
    job = site.run(ADD[0], "It is 1.", '{"sum": 1}', model="spare", model_params=params)
    assert job["output"] == '{"sum": 1}'
    assert ["response_format" in each.body for each in site.requests(job)] == [False, False, True]


def test_a_stream_that_changes_model_is_reset(site):
    gate = threading.Event()
    cut = Turn(text="Wrong start", cut=True, gate=gate, pace=0.05)
    job = site.submit(Turn(text="The answer.", failures=[cut]), model="flaky", stream=True)
    text, names = "", []
    for event in site.events(job):
        gate.set()
        names.append(event["event"])
        if event["event"].startswith("text."):
            text = text + event["data"]["text"] if event["event"] == "text.delta" else ""
    assert text == "The answer." and "text.reset" in names


def test_a_hanging_provider_is_passed_over_and_shown_as_failing(site):
    site.gateway.state, before = "hanging", site.gateway.requests
    assert {site.run("Ok.", model="slow")["output"] for _ in range(7)} == {"Ok."}
    assert site.gateway.requests - before == 5
    health = {model["id"]: model["health"] for model in site.get("/v1/models")["data"]}
    assert (health["slow"], health["spare"]) == ("failing", "ok")
    assert (
        'toolq_provider_requests_total{outcome="failed",provider="slow"} 5.0' in site.api.get("/metrics").text
    )


def test_max_cost_stops_a_job_and_a_retry_has_it_afresh(site):
    job = site.run(*ADD, "Done.", model="spare", max_cost=0.5)
    assert (job["error"]["code"], job["steps"], job["usage"]["cost"]) == ("cost_budget", 3, 0.6)
    job = site.wait(site.post(f"/v1/jobs/{job['id']}/retry"))
    assert (job["error"]["code"], job["usage"]["cost"]) == ("cost_budget", 1.2)


def test_a_budget_needs_every_models_price(site):
    refused = site.api.post("/v1/jobs", json={"input": "Hi.", "model": "flaky", "max_cost": 1})
    assert (refused.status_code, refused.json()["error"]["code"]) == (422, "unknown_price")


def test_totals_outlive_their_jobs_and_erasure_drops_only_the_name(site):
    user = unique()
    job = site.run(ADD[0], "Done.", model="spare", user=user)
    site.api.delete(f"/v1/conversations/{job['conversation_id']}").raise_for_status()
    own, days = totals(site, "user")[user], totals(site, "day")
    assert (own["jobs"], own["total_tokens"], own["cost"]) == (1, 220, 0.4)
    assert not totals(site, "user", since="2999-01-01T00:00:00Z")
    assert "$0.40" in site.command("usage", "--group-by", "user").stdout

    site.run("Done.", model="spare", user=user)  # whose fact is still to be added up
    site.api.delete(f"/v1/users/{user}").raise_for_status()
    users = totals(site, "user")
    assert user not in users
    tokens = sum(row["total_tokens"] for row in days.values()) + 110
    assert sum(row["total_tokens"] for row in users.values()) == tokens


def test_a_tenants_jobs_stop_at_its_monthly_budget_until_that_is_raised(site):
    """It comes last, since it leaves the tenant with a budget."""

    def submit():
        return site.api.post("/v1/jobs", json={"input": "Hi.", "model": "flaky", "tools": []})

    spent = sum(row["cost"] or 0 for row in totals(site, "day").values())
    site.command("tenants", "set", "default", "--monthly-budget", f"{spent + 0.5:.2f}")
    until(lambda: submit().status_code == 422)
    job = site.run(*(Turn(calls=each, delay=0.3) for each in ADD * 3), "Done.", model="spare")
    assert job["error"]["code"] == "cost_budget" and "monthly budget" in job["error"]["message"]
    for refused in (submit(), site.api.post(f"/v1/jobs/{job['id']}/retry", json={})):
        assert (refused.status_code, refused.json()["error"]["code"]) == (429, "budget_exceeded")

    site.command("tenants", "set", "default", "--monthly-budget", "1000")
    until(lambda: submit().status_code == 422)
    assert site.run("Done.", model="spare")["output"] == "Done."
