import asyncio
import gc
import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import httpx2
import pytest

from tests.orchestrator.providers.helpers import ask, ask_once, chunk, completion, events, provider_at
from toolq.core.errors import SetupError
from toolq.core.message import Message, Origin
from toolq.orchestrator.providers import open_provider
from toolq.orchestrator.providers.models_file import ProviderEntry
from toolq.orchestrator.providers.openai import wire
from toolq.orchestrator.providers.types import ModelFailure, ModelRequest
from toolq.settings import Settings
from toolq.testing import RESULTS, Disconnect, HttpError, Turn, call

ANSWER = json.dumps(completion(content="ok")).encode()
OK = b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(ANSWER), ANSWER)
ENDLESS = b"HTTP/1.1 200 OK\r\ncontent-length: 99999\r\n\r\n"


@asynccontextmanager
async def bare_server(response, tls=None):
    """Gives its address, and a queue that gets each request's head and then "closed"."""
    seen = asyncio.Queue()

    async def serve(reader, writer):
        seen.put_nowait((await reader.readuntil(b"\r\n\r\n")).decode().lower())
        writer.write(response)
        await reader.read()
        seen.put_nowait("closed")
        writer.close()

    async with asyncio.timeout(30), await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", seen


def test_a_conversation_runs_and_may_change_its_api(model, api, stream):
    prompt = model.script(
        Turn(text="One moment.", calls=[call("add", a=1), call("add", a=2)]), call("x"), RESULTS
    )
    stored, pieces = [({"role": "user", "content": prompt}, None)], []

    async def step(api):
        async with provider_at(model.url, api) as provider:
            history = [provider.encode(Message(body, Origin.MODEL, raw), "m") for body, raw in stored]
            reply = await provider.ask(ModelRequest("m", history, "Be brief.", stream=stream), pieces.append)
        stored.append((reply.message, reply.raw))
        stored.extend(
            ({"role": "tool", "tool_call_id": c.id, "content": str(c.arguments)}, None) for c in reply.calls
        )
        return reply

    other = "chat" if api == "responses" else "responses"
    last = [asyncio.run(step(each)) for each in (api, other, api)][-1]
    assert json.loads(last.text) == ["{'a': 1}", "{'a': 2}", "{}"]
    assert (last.bill.tokens.input_tokens, last.bill.tokens.output_tokens) == (100, 10)
    assert "".join(pieces) == ("One moment." + last.text if stream else "")


def test_passing_faults_are_reported_once_each_and_the_provider_goes_on(model, api, stream):
    busy = {"Retry-After": "2"}
    faults = [
        HttpError(429, headers=busy),
        HttpError(200, "<p>Busy</p>", busy),
        Disconnect(),
        Turn(text="a b", cut=True),
    ]
    prompt = model.script(Turn(text="ok", failures=faults))

    async def run():
        async with provider_at(model.url, api) as provider:
            for wait in (2, 2, None, None):
                with pytest.raises(ModelFailure) as raised:
                    await ask(provider, prompt, stream=stream)
                assert (raised.value.retryable, raised.value.retry_after) == (True, wait)
            return await ask(provider, prompt, stream=stream)

    assert asyncio.run(run()).text == "ok" and len(model.requests(prompt)) == 5


def test_an_error_holds_neither_the_key_nor_the_urls_password(model):
    prompt = model.script(HttpError(401, {"error": "Neither sk-secret-1 nor p@ss is right"}))
    url = model.url.replace("//", "//me:p%40ss@")
    with pytest.raises(ModelFailure, match=r"Neither \*\*\* nor \*\*\* is right") as raised:
        ask_once(url, prompt, settings={"openai_api_key": "sk-secret-1"})
    assert not raised.value.retryable


def test_a_key_that_cannot_be_a_header_is_named(model):
    with pytest.raises(SetupError, match="OPENAI_API_KEY"):
        ask_once(model.url, "hi", settings={"openai_api_key": "“sk-1”"})


def test_a_server_that_is_down_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ModelFailure, match=url) as raised:
            ask_once(url, "hi")
    assert raised.value.retryable


def test_the_timeout_bounds_a_stream_that_keeps_dripping(model, api):
    prompt = model.script(Turn(text="word " * 50, pace=0.1))
    with pytest.raises(ModelFailure, match=r"within 0\.3 s") as raised:
        ask_once(model.url, prompt, api, {"model_timeout": 0.3}, stream=True)
    assert raised.value.retryable


@pytest.mark.parametrize("sent", [b"", ENDLESS + events(chunk(content="a"))], ids=["waiting", "streaming"])
def test_cancelling_closes_the_request(sent):
    async def run():
        async with bare_server(sent) as (address, seen), provider_at(f"http://{address}") as provider:
            began = asyncio.Event()
            task = asyncio.create_task(ask(provider, "hi", lambda text: began.set(), stream=True))
            await seen.get()
            if sent:
                await began.wait()
            task.cancel()
            assert await seen.get() == "closed" and task.cancelled()

    asyncio.run(run())


def test_a_finished_stream_need_not_be_closed_by_the_server():
    async def run():
        sent = ENDLESS + events(chunk("stop", content="ok"), "[DONE]")
        async with bare_server(sent) as (address, _), provider_at(f"http://{address}") as provider:
            return await ask(provider, "hi", stream=True)

    assert asyncio.run(run()).text == "ok"


def test_a_server_that_does_not_speak_http_is_a_failure():
    async def run():
        async with (
            bare_server(b"-ERR what\r\n\r\n") as (address, _),
            provider_at(f"http://{address}") as provider,
        ):
            await ask(provider, "hi")

    with pytest.raises(ModelFailure):
        asyncio.run(run())


def test_the_proxy_the_query_and_the_sdks_variables_are_honoured(model, monkeypatch):
    async def run():
        async with bare_server(OK) as (address, seen):
            monkeypatch.setenv("http_proxy", f"http://{address}")
            monkeypatch.setenv("no_proxy", "")
            monkeypatch.delenv("NO_PROXY", raising=False)
            monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
            monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
            monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: blue")
            url = f"{model.url}/chat/completions?api-version=1"
            async with provider_at(url, openai_api_key="sk-1") as provider:
                await ask(provider, "hi")
            return await seen.get()

    lines = asyncio.run(run()).splitlines()
    assert lines[0] == f"post {model.url}/chat/completions?api-version=1 http/1.1"
    assert {
        "authorization: bearer sk-1",
        "openai-organization: org-1",
        "openai-project: proj-1",
        "x-team: blue",
    } <= set(lines)


@pytest.mark.parametrize("exempt", ["a.example, 127.0.0.1", "a.example,*"])
def test_no_proxy_exempts_the_server(model, monkeypatch, exempt):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{unheard.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", exempt)
        assert ask_once(model.url, model.script("ok")).text == "ok"


def test_a_socks_proxy_is_used(model, monkeypatch):
    async def socks(reader, writer):
        await reader.readexactly(3)
        writer.write(b"\5\0")
        await reader.readexactly(10)
        writer.write(b"\5\0\0\1" + bytes(6))
        await reader.readuntil(b"\r\n\r\n")
        writer.write(OK)
        await reader.read()
        writer.close()

    async def run():
        async with await asyncio.start_server(socks, "127.0.0.1", 0) as proxy:
            monkeypatch.setenv("http_proxy", f"socks5h://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
            monkeypatch.setenv("no_proxy", "a.example")
            async with provider_at(model.url) as provider:
                return await ask(provider, "no script has this prompt")

    assert asyncio.run(run()).text == "ok"


@pytest.mark.parametrize("setting", ["max_reply_bytes", "max_reply_values"])
def test_a_reply_past_a_limit_is_refused_for_good(model, api, stream, setting):
    prompt = model.script("1," * 100_000)
    with pytest.raises(ModelFailure, match=setting.upper()) as raised:
        ask_once(model.url, prompt, api, {setting: 10_000}, stream=stream)
    assert not raised.value.retryable


def test_a_large_reply_is_parsed_off_the_event_loop(model, api, stream, monkeypatch):
    threads, parse = [], wire.parse

    def watched(text):
        if len(text) > 500_000:
            threads.append(threading.current_thread())
        return parse(text)

    monkeypatch.setattr(wire, "parse", watched)
    pieces, answer = [], "x" * 1_000_000
    assert ask_once(model.url, model.script(answer), api, on_text=pieces.append, stream=stream).text == answer
    assert "".join(pieces) == (answer if stream else "")
    assert threads and threading.current_thread() not in threads


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_a_certificate_is_trusted_only_once_ssl_cert_file_names_it(tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")

    async def run():
        async with bare_server(OK, tls) as (address, _), provider_at(f"https://{address}") as provider:
            return await ask(provider, "hi")

    with pytest.raises(ModelFailure, match="certificate"):
        asyncio.run(run())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    assert asyncio.run(run()).text == "ok"


def test_hundreds_of_calls_are_open_at_once(model):
    gate = threading.Event()
    prompt = model.script(Turn(text="ok", gate=gate))

    async def run():
        async with asyncio.timeout(60), provider_at(model.url) as provider:
            replies = asyncio.gather(*(ask(provider, prompt) for _ in range(300)))
            while len(model.requests(prompt)) < 300:
                await asyncio.sleep(0.01)
            assert not replies.done()
            gate.set()
            return await replies

    assert {reply.text for reply in asyncio.run(run())} == {"ok"}


def test_check_lists_the_models_or_says_why_not(model):
    async def check(url):
        async with provider_at(url) as provider:
            return await provider.check(["scripted"])

    assert asyncio.run(check(model.url)) == {"scripted": None}
    with pytest.raises(ModelFailure, match="404"):
        asyncio.run(check(model.url.removesuffix("/v1")))


def test_the_default_servers_headers_go_to_no_other(monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: secret-1\nauthorization: Bearer secret-2")
    monkeypatch.setenv("OPENAI_ORG_ID", "secret-3")

    async def run():
        async with bare_server(OK) as (address, seen):
            settings = Settings(openai_base_url=f"http://{address}/default", openai_api_key="secret-4")
            provider = open_provider(settings, "other", ProviderEntry(base_url=f"http://me:pw@{address}"))
            await ask(provider, "hi")
            await provider.close()
            return await seen.get()

    head = asyncio.run(run())
    assert "secret" not in head and "authorization: basic bwu6chc=" in head


def test_a_provider_of_openais_apis_imports_no_other_library():
    code = "import sys, toolq.orchestrator.providers.openai.client, toolq.orchestrator.main, toolq.testing"
    code += "; print({'pydantic_ai', 'anthropic', 'boto3', 'mistralai'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_an_answered_request_is_freed_without_a_garbage_collection(model):
    def requests():
        return sum(type(each) is httpx2.Request for each in gc.get_objects())

    async def run():
        async with provider_at(model.url) as provider:
            before = requests()
            for _ in range(3):
                await ask(provider, model.script("Done."))
            return requests() - before

    gc.disable()
    try:
        assert asyncio.run(run()) == 0
    finally:
        gc.enable()


def test_a_pause_between_reads_gathers_tokens_and_loses_none(model, api):
    pauses, pieces, words = [], [], "word " * 40
    fields = {"stream": True, "on_text": pieces.append, "read_pause": lambda: pauses.append(0.2) or 0.2}
    reply = ask_once(model.url, model.script(Turn(text=words, pace=0.005)), api, **fields)
    assert "".join(pieces) == reply.text == words and pauses and len(pieces) < 40
