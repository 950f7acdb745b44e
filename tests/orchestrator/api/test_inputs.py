"""Listing what was submitted to a conversation."""

from tests.harness import unique
from toolq.testing import call


def said(content, role="user"):
    return {"role": role, "content": content}


def test_inputs_are_whole_and_in_order_before_and_after_they_join_the_history(stack):
    same = {"conversation_id": f"a/{unique()}", "user": unique()}
    path = f"/v1/conversations/{same['conversation_id']}/inputs"
    prompt = stack.model.script(call("gated", key=unique()), "Done.")
    given = [said("Earlier."), said("Yes?", "assistant"), said("Hello."), said(prompt)]
    job = stack.wait(stack.post("/v1/jobs", input=given, **same))
    photo = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    stack.post("/v1/jobs", input=[said("No."), said([photo])], if_busy="steer", **same)
    queued = stack.post("/v1/jobs", input="long " * 1000, **same)
    stack.post("/v1/jobs", input="Stop.", if_busy="steer", **same)

    def listed(*names, **query):
        return [tuple(each[name] for name in names) for each in stack.get(path, **query)["data"]]

    texts = [
        ("job", f"Hello.\n\n{prompt}"),
        ("steer", "No.\n\n[image_url]"),
        ("job", "long " * 1000),
        ("steer", "Stop."),
    ]
    assert listed("kind", "text") == texts
    assert listed("input_position", "text", text=False) == [(3, None), *[(None, None)] * 3]
    stack.post(f"/v1/tool-calls/{job['tool_calls'][0]['id']}/reject")
    stack.wait(queued)
    assert listed("kind", "text") == texts
    assert listed("input_position", "end_position") == [(3, 10), (6, 8), (10, 12), (8, 9)]
    assert listed("kind", "text", after=stack.get(path, limit=3)["next"]) == texts[3:]
    assert listed("job_id", from_job=queued["id"]) == [(queued["id"],)]
    for stranger in (stack.run("Done.")["id"], "\0"):
        assert stack.api.get(path, params={"from_job": stranger}).status_code == 404
