"""Files through a whole deployment: uploads, what the model gets, and how long bytes stay."""

import base64
import json
import os
import struct
from functools import partial

import openai
import pytest
from pydantic import BaseModel
from typer.testing import CliRunner

from tests.harness import unique, until
from toolq import ApiError, Client, File
from toolq.cli import app
from toolq.orchestrator.loop import attachments
from toolq.testing import RESULTS, HttpError, call


def png(width=1, height=1):
    return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + os.urandom(3000)


def encoded(data):
    return base64.b64encode(data).decode()


def inline(data):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded(data)}"}}


@pytest.fixture
def client(stack):
    with Client(stack.url) as made:
        yield made


def sent(stack, prompt):
    return json.dumps(stack.model.requests(prompt)[-1].body)


def test_the_model_gets_an_upload_or_a_note_and_a_repeat_is_the_same_job(stack, client):
    picture, sheet = File(png()), File(b"PK sheet", name="a.xlsx")
    prompt, same = stack.model.script("Seen."), {"user": unique(), "idempotency_key": unique()}
    job = client.run([prompt, picture, sheet], **same)
    assert job.output == "Seen." and client.run([prompt, picture, sheet], **same).id == job.id
    file_id = client.messages(job)[0]["content"][1]["file"]["file_id"]
    request = sent(stack, prompt)
    assert file_id in request and encoded(picture.data) in request and encoded(sheet.data) not in request
    with pytest.raises(ApiError, match="no file") as refused:
        client.run([prompt, {"type": "file", "file": {"file_id": file_id}}], user="another")
    assert refused.value.status == 422
    assert stack.api.delete(f"/v1/files/{file_id}").status_code == 409
    client.delete_conversation(job.conversation_id)
    client.delete_user(same["user"])
    assert stack.api.get(f"/v1/files/{file_id}").status_code == 404


def test_a_tool_takes_and_returns_a_file_and_only_the_model_gets_its_bytes(stack, client):
    picture = File(png(), name="a.png")
    file_id = client.upload(picture).id
    prompt = stack.model.script(call("mirror", picture=file_id), RESULTS)
    job = client.run([prompt, picture])
    [made], mirrored = job.tool_calls, File(picture.data[::-1], "image/png", "mirrored.png")
    assert client.download(made.result) == mirrored and encoded(mirrored.data) in sent(stack, prompt)
    shown = json.dumps([client.messages(job), [event.data for event in client.events(job)]])
    assert made.result["file_id"] in shown and encoded(mirrored.data) not in shown

    replay = client.wait(client.replay(job))
    client.delete_conversation(job.conversation_id)
    assert replay.status == "completed" and client.download(replay.tool_calls[0].result) == mirrored
    client.delete_conversation(replay.conversation_id)
    assert stack.api.get(f"/v1/files/{made.result['file_id']}").status_code == 404


def test_a_job_goes_on_when_the_provider_refuses_a_tools_picture(stack, client):
    def refuse_pictures(results):
        no = HttpError(400, {"error": {"message": "This model takes no images."}})
        return "Unseen." if attachments.NOTE in results[0] else no

    file_id = client.upload(sheet := File(png(), "application/zip")).id
    job = client.run([stack.model.script(call("mirror", picture=file_id), refuse_pictures), sheet])
    assert (job.error, job.output) == (None, "Unseen.")


def test_a_direct_call_and_mcp_take_an_upload(stack, client):
    picture, user = File(png(), name="a.png"), unique()
    made = client.call("mirror", {"picture": picture}, user=user)
    assert client.download(made.result).data == picture.data[::-1]
    assert client.call("mirror", made.arguments, user="another").error.code == "not_found"

    params = {"name": "mirror", "arguments": made.arguments, "_meta": {"toolq/user": user}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    reply = stack.api.post("/mcp", json=message, headers={"accept": "application/json, text/event-stream"})
    assert f'"data":"{encoded(picture.data[::-1])}"' in reply.text and '"type":"image"' in reply.text


def test_an_inline_picture_reads_as_it_was_sent_and_has_its_id_only_for_a_tool_that_takes_files(
    stack, client
):
    part, prompt = inline(png()), stack.model.script("Seen.")
    job = client.run([prompt, part], tools=[])
    assert part["image_url"]["url"] in sent(stack, prompt) and "file_id" not in sent(stack, prompt)
    fork = client.fork(job)
    client.run(prompt, conversation_id=job.conversation_id, tools=["mirror"])
    assert "file_id" in sent(stack, prompt)
    client.delete_conversation(job.conversation_id)
    assert client.messages(fork.id)[0]["content"][1] == part


def test_the_openai_sdk_uploads_and_names_files(stack):
    with openai.OpenAI(base_url=f"{stack.url}/v1", api_key="none") as sdk:
        data, url, prompt = png(), inline(png())["image_url"]["url"], stack.model.script("Seen.")
        upload = sdk.files.create(file=("a.png", data), purpose="vision")
        parts = [
            {"type": "input_text", "text": prompt},
            {"type": "input_image", "file_id": upload.id},
            {"type": "input_image", "image_url": url},
        ]
        response = sdk.responses.create(model="m", input=[{"role": "user", "content": parts}])
        assert encoded(data) in sent(stack, prompt) and url in sent(stack, prompt)
        assert sdk.responses.input_items.list(response.id).data[0].content[2].image_url == url
        assert sdk.files.content(upload.id).content == data
        assert sdk.files.delete(sdk.files.create(file=("b.png", png()), purpose="vision").id).deleted


def test_a_page_is_only_a_download_and_bad_input_is_refused(stack, client):
    page = client.upload(File(b"<script>1</script>", name='"é\r\n.html'))
    assert page.filename.startswith('"é')
    headers = stack.api.get(f"/v1/files/{page.id}/content").headers
    assert headers["content-type"] == "application/octet-stream"
    assert headers["content-disposition"].startswith("attachment;")
    assert stack.api.post("/v1/files", json={"file": "a"}).status_code == 422
    assert stack.api.post("/v1/files", files={"file": bytes(32 * 1024 * 1024 + 1)}).status_code == 413
    with pytest.raises(ApiError, match="TOOLQ_MAX_MESSAGE_PARTS"):
        client.submit(["a"] * 10_001)


def test_a_branch_of_a_response_keeps_the_files_of_the_step_that_it_answers(stack, client):
    file_id = client.upload(picture := File(png())).id
    prompt = stack.model.script([call("mirror", picture=file_id), call("locate")], "Seen.")
    parts = [{"type": "input_text", "text": prompt}, {"type": "input_image", "file_id": file_id}]
    fields = {
        "model": "m",
        "tools": [{"type": "function", "name": "locate", "parameters": {"type": "object"}}],
    }
    with openai.OpenAI(base_url=f"{stack.url}/v1", api_key="none") as sdk:
        first = sdk.responses.create(input=[{"role": "user", "content": parts}], **fields)
        for city in ("Oslo", "Bergen"):
            result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": city}
            sdk.responses.create(input=[result], previous_response_id=first.id, **fields)
            assert city in sent(stack, prompt) and encoded(picture.data[::-1]) in sent(stack, prompt)


def test_a_clients_result_and_a_deferred_one_hold_files(stack, client):
    class Scan(BaseModel):
        pages: list[File]

    locate, user = {"type": "function", "function": {"name": "locate"}}, unique()
    prompt = stack.model.script(call("locate"), call("work", key=unique(), then="defer"), "Seen.")
    photo, page = File(png()), File(png(), name="page.png")
    job = client.run(prompt, tools=[locate, "work"], user=user)
    others = {"type": "file", "file": {"file_id": client.upload(page, user="another").id}}
    for wrong, code in (
        (others, "unknown_file"),
        (inline(b"") | {"image_url": {"url": "data:,"}}, "invalid_request"),
    ):
        with pytest.raises(ApiError) as refused:
            client.submit_result(job.tool_calls[0], [wrong])
        assert (refused.value.status, refused.value.code) == (422, code)
    for _ in range(2):
        located = client.submit_result(job.tool_calls[0], photo)
    assert client.download(located.result) == photo

    [deferred] = until(lambda: list(client.tool_calls(job=job, status="awaiting_result")))
    upload = client.upload(large := File(png(), name="large.png"), user=user)
    result = [Scan(pages=[page]), {"type": "file", "file": {"file_id": upload.id}}]
    scan, named = client.submit_result(deferred, result).result
    assert (client.download(scan["pages"][0]), client.download(named)) == (page, large)
    assert client.wait(job).output == "Seen."
    assert all(sent(stack, prompt).count(encoded(each.data)) == 1 for each in (photo, page, large))
    client.delete_conversation(job.conversation_id)
    assert stack.api.get(f"/v1/files/{located.result['file_id']}").status_code == 404


@pytest.mark.parametrize("store", [True, False])
def test_a_functions_output_holds_a_picture_in_a_response_and_in_its_branch(stack, store):
    prompt, tools = stack.model.script(call("locate"), "Seen."), [{"type": "function", "name": "locate"}]
    pictures, asked = [png(), png()], [{"role": "user", "content": prompt}]
    with openai.OpenAI(base_url=f"{stack.url}/v1", api_key="none") as sdk:
        create = partial(sdk.responses.create, model="m", tools=tools, store=store)
        first = create(input=asked)
        history, previous = ([], first.id) if store else ([*asked, *first.output], None)
        for picture in pictures[: 2 if store else 1]:
            image = {"type": "input_image", "image_url": inline(picture)["image_url"]["url"]}
            output = [{"type": "input_text", "text": "A map."}, image]
            result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": output}
            assert create(input=[*history, result], previous_response_id=previous).output_text == "Seen."
            assert [each for each in pictures if encoded(each) in sent(stack, prompt)] == [picture]
            assert "A map." in sent(stack, prompt)


def test_tokens_go_by_a_pictures_area_and_a_documents_pages():
    document = {"file_data": f"data:application/pdf;base64,{encoded(b'/Type /Pages' + b'/Type /Page ' * 3)}"}
    parts = [
        inline(png(10, 10)),
        inline(png(750, 1000)),
        inline(png(9000, 9000)),
        {"type": "file", "file": document},
    ]
    assert [attachments.found_in({"content": [part]}).tokens for part in parts] == [85, 1000, 1600, 4500]


def test_a_detached_calls_file_comes_with_its_outcome(stack, client):
    file_id = client.upload(picture := File(png())).id
    prompt = stack.model.script(call("mirror", picture=file_id), "Done.")
    job = client.run([prompt, picture], detach_after=0.001)
    until(lambda: encoded(picture.data[::-1]) in sent(stack, prompt))
    assert job.status == "completed"


def test_the_command_line_sends_and_saves_files(stack, tmp_path):
    def toolq(*arguments):
        ended = CliRunner().invoke(app, list(map(str, arguments)), env={"TOOLQ_URL": stack.url})
        assert ended.exit_code == 0, ended.output
        return ended.stdout

    (path := tmp_path / "a.png").write_bytes(data := png())
    toolq("run", prompt := stack.model.script("Seen."), "--file", path)
    made = json.loads(toolq("call", "mirror", "--file", f"picture={path}", "--json"))
    toolq("download", made["result"]["file_id"], tmp_path / "b.png")
    assert encoded(data) in sent(stack, prompt) and (tmp_path / "b.png").read_bytes() == data[::-1]
