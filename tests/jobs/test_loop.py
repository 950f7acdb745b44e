"""From the input, through workers, to the answer."""

import json

from tests.harness import error_codes, told, unique
from toolq.testing import RESULTS, HttpError, Turn, call

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def test_rounds_of_calls_lead_to_an_answer(stack):
    job = stack.run(call("add", a=1, b=2), lambda sums: call("add", a=int(sums[0]), b=4), RESULTS)
    assert told(job) == ["3", "7"]
    assert [(c["step"], c["status"], c["result"]) for c in job["tool_calls"]] == [
        (1, "completed", 3),
        (2, "completed", 7),
    ]
    tokens = {"input_tokens": 300, "output_tokens": 30, "total_tokens": 330}
    assert job["usage"] == tokens | {
        "cached_tokens": 0,
        "cache_write_tokens": 0,
        "reasoning_tokens": 0,
        "estimated": False,
        "cost": None,
    }
    steps = stack.get(f"/v1/jobs/{job['id']}/steps")["data"]
    assert [(step["number"], step["usage"]["total_tokens"]) for step in steps] == [
        (1, 110),
        (2, 110),
        (3, 110),
    ]


def test_parallel_calls_run_side_by_side_and_are_answered_in_order(stack):
    keys = [unique() for _ in range(3)]
    job = stack.submit([call("work", key=key, hold=True) for key in keys], RESULTS)
    for key in keys:
        stack.started(key)
    for key in reversed(keys):
        stack.open_gate(key)
    job = stack.wait(job)
    assert told(job) == [f"{key}:1" for key in keys]
    _, asked, *answers, _ = stack.messages(job)
    assert [each["id"] for each in asked["tool_calls"]] == [answer["tool_call_id"] for answer in answers]


def test_a_step_of_128_calls_resumes_once(stack):
    job = stack.run([call("add", a=n, b=0) for n in range(128)], RESULTS)
    assert told(job) == [str(n) for n in range(128)]
    assert len(stack.requests(job)) == 2


def test_a_step_of_129_calls_names_the_limit_and_runs_none(stack):
    job = stack.run([call("add", a=n, b=0) for n in range(129)], RESULTS)
    assert job["error"]["code"] == "max_tool_calls" and "TOOLQ_MAX_STEP_CALLS" in job["error"]["message"]
    assert {(c["status"], len(c["attempts"])) for c in job["tool_calls"]} == {("cancelled", 0)}


def test_the_next_job_inherits_the_messages_and_no_setting(stack):
    first = stack.run(call("add", a=4000, b=321), RESULTS, instructions="Speak like a pirate.", model="one")
    second = stack.run("Again.", conversation_id=first["conversation_id"], model="another")
    sent = json.dumps(stack.requests(second)[0].body)
    assert "pirate" in json.dumps(stack.requests(first)[0].body)
    assert "4321" in sent and "another" in sent and "pirate" not in sent
    assert [m["role"] for m in stack.messages(second)] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
    ]


def test_bad_calls_go_back_to_the_model_and_do_not_run(stack):
    key = unique()
    bad = [
        call("work"),
        call("work", key=key, hold="maybe"),
        call("work", key=key, colour=1),
        call("nö\0such"),
        call("add"),
    ]
    job = stack.run(bad, RESULTS, tools=["work"])
    assert error_codes(job) == ["invalid_arguments"] * 3 + ["unknown_tool"] * 2
    assert all(
        name in answer for name, answer in zip(("key", "hold", "colour", "work"), told(job), strict=False)
    )
    assert not stack.ledger(key)


def test_a_clients_costly_schema_is_paid_for_once_in_a_step(sqlite_stack):
    costly = {"name": "check", "parameters": {"properties": {"text": {"pattern": "^(a|a?)+(a|aa)+$"}}}}
    job = sqlite_stack.run([call("check", text="a" * 200 + "!")] * 100, RESULTS, tools=[costly])
    first, *others = told(job)
    assert "too costly" in first and all("an earlier call" in answer for answer in others)


def test_malformed_arguments_are_kept_on_the_call(stack):
    broken = {"id": "a", "type": "function", "function": {"name": "add", "arguments": '{"a": 1,'}}
    job = stack.run(Turn(message={"role": "assistant", "content": None, "tool_calls": [broken]}), RESULTS)
    assert error_codes(job) == ["invalid_arguments"]
    assert job["tool_calls"][0]["raw_arguments"] == '{"a": 1,'


def test_a_truncated_call_is_not_run(stack):
    key = unique()
    assert error_codes(stack.run(Turn(calls=[call("work", key=key)], finish_reason="length"), RESULTS)) == [
        "truncated"
    ]
    assert not stack.ledger(key)


def test_an_answer_says_that_it_was_cut_off(stack):
    job = stack.run(Turn(text="It was a dark and", finish_reason="length"))
    assert (job["status"], job["truncated"]) == ("completed", True)


def test_text_that_databases_dislike_comes_back_whole(stack):
    odd = "a\0b \u2028 😀 '; --"
    job = stack.run(
        call("echo", value={odd: odd}),
        call("context"),
        odd,
        conversation_id=unique() + odd,
        user=odd,
        metadata={odd: odd},
    )
    echoed, context = (each["result"] for each in job["tool_calls"])
    assert echoed == job["metadata"] == context["metadata"] == {odd: odd}
    assert job["output"] == job["user"] == context["user"] == odd
    assert (context["job_id"], context["conversation_id"]) == (job["id"], job["conversation_id"])


def test_structured_output_is_repaired(stack):
    job = stack.run("Sunny", '{"town": NaN}', '```json\n{"city": "北京"}\n```', output_schema=CITY)
    assert job["parsed"] == {"city": "北京"}


def test_the_third_bad_answer_fails_the_job_until_it_is_retried(stack):
    job = stack.run("{}", "{}", "{}", '{"city": "Oslo"}', output_schema=CITY)
    assert job["error"]["code"] == "invalid_output" and "city" in job["error"]["message"]
    assert stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"))["parsed"] == {"city": "Oslo"}


def test_a_retry_never_asks_the_model_to_follow_its_own_message(stack):
    job = stack.run("{}", '{"city": "Oslo"}', output_schema=CITY, max_steps=1)
    assert job["error"]["code"] == "max_steps"
    stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"))
    assert [m["role"] for m in stack.messages(job)] == ["user", "assistant", "user", "assistant"]


def test_a_forced_choice_holds_for_the_first_step_only(stack):
    job = stack.run(call("add", a=1, b=1), RESULTS, tool_choice="required")
    assert [request.body.get("tool_choice") for request in stack.requests(job)] == ["required", None]


def test_a_forced_choice_is_asked_for_again_where_the_server_ignores_it(stack):
    forced = {"type": "function", "function": {"name": "add"}}
    job = stack.run("No need.", call("echo", value=1), call("add", a=1, b=1), RESULTS, tool_choice=forced)
    assert (job["output"], [each["name"] for each in job["tool_calls"]]) == ('["2"]', ["add"])
    assert ["tool_choice" in request.body for request in stack.requests(job)] == [True, True, True, False]
    error = stack.run("No need.", tool_choice="required")["error"]
    assert error["code"] == "invalid_output" and "tool_choice" in error["message"]


def test_beside_tools_a_format_is_sent_only_to_repair_an_answer(postgres_stack):
    turns = "Hm.", call("add", a=1, b=1), "Sunny", '<think>A {city}.</think>\n{"city": "Oslo"}'
    job = postgres_stack.run(*turns, output_schema=CITY, tool_choice="required")
    formats = ["response_format" in request.body for request in postgres_stack.requests(job)]
    assert (job["parsed"], formats) == ({"city": "Oslo"}, [False, False, False, True])


def test_an_answer_may_be_a_list(stack):
    job = stack.run('{"wrapped_answer": [1, 2]}', output_schema={"type": "array"}, tools=[])
    assert (job["output"], job["parsed"]) == ("[1, 2]", [1, 2])


def test_no_tool_runs_where_the_choice_is_none(stack):
    assert error_codes(stack.run(call("add", a=1, b=1), RESULTS, tool_choice="none")) == ["unknown_tool"]


def test_a_job_at_a_limit_fails_and_its_conversation_goes_on(stack):
    rounds = [[call("add", a=n, b=0), call("add", a=n, b=1)] for n in range(9)]
    for code, limit in (
        ("max_steps", {"max_steps": 2}),
        ("max_tool_calls", {"max_tool_calls": 3}),
        ("token_budget", {"max_total_tokens": 200}),
    ):
        job = stack.run(*rounds, **limit)
        assert (job["error"]["code"], job["steps"]) == (code, 2)
        assert [c["status"] for c in job["tool_calls"]] == ["completed"] * 2 + ["cancelled"] * 2
        assert stack.run("Fine.", conversation_id=job["conversation_id"])["output"] == "Fine."


def test_a_retry_has_fresh_limits_and_runs_no_tool_again(stack):
    key = unique()
    job = stack.run(call("work", key=key), call("add", a=1, b=1), call("add", a=2, b=2), RESULTS, max_steps=2)
    job = stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"))
    assert (told(job)[0], told(job)[2], job["error"], len(stack.ledger(key))) == (f"{key}:1", "4", None, 1)
    assert stack.api.post(f"/v1/jobs/{job['id']}/retry").status_code == 409


def test_only_a_conversations_latest_job_can_be_retried(stack):
    job = stack.run(HttpError(401))
    stack.run("Later.", conversation_id=job["conversation_id"])
    assert stack.api.post(f"/v1/jobs/{job['id']}/retry").json()["error"]["code"] == "not_latest"


def test_a_model_that_repeats_itself_is_told_so_unless_the_tool_is_for_polling(stack):
    key, polled = unique(), unique()
    job = stack.run(*[[call("work", key=key), call("poll", key=polled)]] * 4, RESULTS, max_repeats=2)
    assert [c["error"] and c["error"]["code"] for c in job["tool_calls"][::2]] == [
        None,
        None,
        "repeated_call",
        "repeated_call",
    ]
    assert (len(stack.ledger(key)), len(stack.ledger(polled))) == (2, 4)


def test_a_models_passing_faults_are_stored_and_retried_when_it_says(stack):
    job = stack.run(
        Turn(
            text="Done.",
            failures=[
                HttpError(429, headers={"retry-after": "1"}),
                HttpError(503, headers={"retry-after-ms": "1"}),
            ],
        )
    )
    first, second, _ = stack.requests(job)
    assert (job["output"], job["steps"]) == ("Done.", 1) and second.at - first.at >= 0.99
    [step] = stack.get(f"/v1/jobs/{job['id']}/steps")["data"]
    assert len(step["failed_tries"]) == 2


def test_a_model_that_keeps_failing_ends_the_job_in_its_own_words(stack):
    job = stack.run(HttpError(500, {"error": {"message": "The GPU is on fire."}}, {"retry-after-ms": "1"}))
    assert job["error"]["code"] == "model_error" and "The GPU is on fire." in job["error"]["message"]
    assert len(stack.requests(job)) == 3


def test_old_turns_are_left_out_whole_past_the_context_budget(stack):
    conversation = unique()
    rules = [
        {"role": "system", "content": "House rules."},
        {"role": "user", "content": stack.model.script("Noted.")},
    ]
    stack.wait(stack.post("/v1/jobs", input=rules, conversation_id=conversation))
    for word in ("oldest", "middle", "newest"):
        stack.run(call("echo", value=word * 400), "Done.", conversation_id=conversation)
    job = stack.run(
        call("add", a=1, b=1), RESULTS, conversation_id=conversation, tools=["add"], max_context_tokens=2000
    )
    sent = json.dumps(stack.requests(job)[-1].body)
    assert [word in sent for word in ("House rules.", "oldest", "middle", "newest")] == [
        True,
        False,
        False,
        True,
    ]
    tiny = stack.run(call("add", a=1, b=1), RESULTS, conversation_id=conversation, max_context_tokens=1)
    assert told(tiny) == ["2"]
