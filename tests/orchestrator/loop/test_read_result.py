import json
import re

from tests.harness import told
from toolq.testing import RESULTS, call

TOOLS = ["echo", "toolq_read_result"]
HAY = "hay é\n" * 6000 + "The Needle (a+b) is 4711.\n" + "hay\n" * 1000


def read(call_id, **arguments):
    return call("toolq_read_result", call_id=call_id, **arguments)


def test_the_note_on_a_cut_result_leads_to_the_rest_of_it(stack):
    def as_the_note_says(results):
        call_id, offset = re.search(r'call_id="(\w+)" and offset=(\d+)', results[0]).groups()
        return [
            read(call_id, offset=int(offset)),
            read(call_id, search="needle (A+B)"),
            read(call_id, search="z"),
        ]

    job = stack.run(call("echo", value=HAY), as_the_note_says, RESULTS, tools=TOOLS)
    first, rest, found, missed = told(job)
    assert first.partition("\n[Cut")[0] + rest.partition("\n[Characters")[0] == HAY
    assert "4711" in found and len(found) < 1000 and "Not found" in missed


def test_a_search_with_many_hits_says_where_to_go_on(sqlite_stack):
    def search(results):
        return read(re.search(r'call_id="(\w+)"', results[0])[1], search="hay")

    found = told(sqlite_stack.run(call("echo", value=HAY), search, RESULTS, tools=TOOLS))[1]
    assert "Search again with offset=" in found and len(found) < 31_000


def test_only_a_job_that_lists_it_can_read_and_only_in_its_conversation(stack):
    first = stack.run(call("echo", value=HAY), RESULTS)
    assert "toolq_read_result" not in told(first)[0]
    asked, same = read(first["tool_calls"][0]["id"], offset=10**30), first["conversation_id"]
    assert "That is the end" in told(stack.run(asked, RESULTS, tools=TOOLS, conversation_id=same))[0]
    assert json.loads(told(stack.run(asked, RESULTS, conversation_id=same))[0])["error"] == "unknown_tool"

    models_id = stack.messages(first)[2]["tool_call_id"]
    other = stack.run([asked, read(models_id), read("\0\ud800")], RESULTS, tools=TOOLS)
    assert [each["error"]["code"] for each in other["tool_calls"]] == ["not_found"] * 3


def test_a_replay_is_told_what_the_first_job_read(sqlite_stack):
    def search(results):
        return read(re.search(r'call_id="(\w+)"', results[0])[1], search="needle")

    job = sqlite_stack.run(call("echo", value=HAY), search, RESULTS, tools=TOOLS)
    again = sqlite_stack.wait(sqlite_stack.api.post(f"/v1/jobs/{job['id']}/replay").json())
    assert told(again) == told(job) and "4711" in told(again)[1]


def test_a_fork_reads_the_results_in_its_history_and_no_later_one(stack):
    def fork(conversation, **body):
        return stack.post(f"/v1/conversations/{conversation}/fork", **body)["id"]

    first = stack.run(call("echo", value=HAY), "Read.")
    source = first["conversation_id"]
    later = stack.run(call("echo", value="later"), "Read.", conversation_id=source)
    models_id, later_models_id = (
        each["tool_call_id"] for each in stack.messages(first) if "tool_call_id" in each
    )
    copy = fork(fork(source, before_job=later["id"]))
    ids = [first["tool_calls"][0]["id"], models_id, later["tool_calls"][0]["id"], later_models_id]
    job = stack.run([read(each, search="needle") for each in ids], RESULTS, tools=TOOLS, conversation_id=copy)
    assert ["4711" in each for each in told(job)[:2]] == [True, True]
    assert [each["error"]["code"] for each in job["tool_calls"][2:]] == ["not_found"] * 2

    assert stack.api.delete(f"/v1/conversations/{source}").status_code == 204
    job = stack.run(read(models_id), "Read.", tools=TOOLS, conversation_id=copy)
    assert job["tool_calls"][0]["result"].startswith(HAY[:1000])
