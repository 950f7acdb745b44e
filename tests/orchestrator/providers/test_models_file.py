import asyncio
import json

import pytest

from toolq.core.errors import SetupError
from toolq.core.message import Message, Origin
from toolq.core.usage import Usage
from toolq.orchestrator.providers import open_provider
from toolq.orchestrator.providers.checks import check_providers
from toolq.orchestrator.providers.models_file import Models, load_models
from toolq.orchestrator.providers.openai.replies import read_bill
from toolq.orchestrator.providers.prices import Prices, priced
from toolq.orchestrator.providers.router import FAILURES_TO_OPEN, OPEN_SECONDS, Router
from toolq.orchestrator.providers.types import Bill
from toolq.settings import Settings
from toolq.testing import ScriptedModel
from toolq.testing.server import Response, Server

SECRET = "gsk_n0t4realKey12345"
URL = "http://127.0.0.1:9/v1"
TWO = f"""
providers.first.base_url = "{URL}"
providers.second.base_url = "{URL}/second"
models.smart = {{provider = "first", fallback = ["spare"]}}
models.spare = {{provider = "second", price = {{input = 0.1, cached_input = 0.025, output = 0.3}}}}
"""


@pytest.fixture
def settings_with(tmp_path):
    def make(text, encoding="utf-8", **more):
        (tmp_path / "models.toml").write_text(text, encoding)
        more = {"openai_api_key": None, "openai_base_url": URL} | more
        return Settings(models_file=str(tmp_path / "models.toml"), **more)

    return make


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("[models", "not TOML"),
        ("[model.a]", "model: there is no such field. Use: providers, models"),
        ("[providers.a]", "providers.a.base_url: it is missing"),
        (f'providers.a.base_url = "ann:{SECRET}@host"', "providers.a.base_url: must be a URL"),
        (f'providers.a = {{base_url = "{URL}", api_key = "{SECRET}"}}', "name that in api_key_env"),
        (f'providers.a = {{base_url = "{URL}", api_key_env = "{SECRET}"}}', "never the key"),
        ('models.a.provider = "b"', "models.a.provider: add [providers.b]"),
        ('models.a.fallback = ["b"]', "models.a.fallback: add [models.b]"),
        ('models.a.fallback = ["a"]', "tried twice"),
        ('models.a.fallback = "b"', "must be a list"),
        ("[models.gpt-4.1]", '[models."gpt-4.1"]'),
        ("models.a.price = {input = -1, output = 1}", "models.a.price.input"),
        (
            "models.a.price = {input = 1, output = 1, cached = 1}",
            "Use: input, cached_input, cache_write, output",
        ),
    ],
)
def test_a_wrong_file_names_the_entry_and_the_fix_and_no_key(settings_with, text, told):
    with pytest.raises(SetupError) as error:
        load_models(settings_with(text))
    assert told in str(error.value) and SECRET not in str(error.value)


def test_a_file_that_notepad_saved_is_read(settings_with):
    saved = load_models(settings_with(TWO.replace("\n", "\r\n"), "utf-8-sig"))
    assert saved == load_models(settings_with(TWO))


def test_cost_is_exact_and_unknown_without_a_price(settings_with):
    settings = settings_with(TWO, openai_base_url="http://127.0.0.1:9/proxy")
    models = load_models(settings)
    prices = Prices(settings, models)
    used = read_bill(
        {"usage": {"input_tokens": 3, "output_tokens": 1, "input_tokens_details": {"cached_tokens": 2}}}
    )
    one = priced(used, prices.of(models.entry("spare")))
    assert sum([one] * 1000, Usage()).cost == 0.00045
    assert priced(Bill(Usage(1000, 1000)), prices.of(models.entry("gpt-4o"))).cost == 0.0125
    unknown = priced(used, prices.of(models.entry("smart")))
    assert (unknown.cost, (one + unknown).cost, Usage().cost) == (None, None, None)


@pytest.mark.parametrize(
    ("usage", "tier", "times"),
    [
        ({"prompt_tokens_details": {"cache_write_tokens": 100_000}}, "default", 1.25),
        ({}, "priority", 2),
        ({}, "a tier of tomorrow", 1),
        ({"cost": 0}, "priority", 0),
        ({"cost": "free"}, None, 1),
    ],
)
def test_a_published_price_follows_cache_writes_the_tier_and_the_servers_own_cost(usage, tier, times):
    tariff = Prices(Settings(openai_base_url=None), Models()).of(Models().entry("gpt-6.2-sol"))
    plain = priced(Bill(Usage(100_000)), tariff).cost
    bill = read_bill({"usage": {"prompt_tokens": 100_000} | usage, "service_tier": tier})
    assert priced(bill, tariff).cost == pytest.approx(plain * times)


def test_a_failing_provider_is_passed_over_then_probed_once_and_used_again(settings_with):
    settings, now = settings_with(TWO), 0
    models = load_models(settings)
    router = Router(settings, models, open_provider(settings), lambda: now)

    def choose(name="smart", **tried):
        return router.choose([(entry, None) for entry in models.with_fallbacks(name)], tried)

    first = choose()
    for _ in range(FAILURES_TO_OPEN):
        assert choose().entry.name == "smart"
        first.breaker.failed()
    assert (choose().entry.name, choose().has_next) == ("spare", True)
    assert (choose(spare=False).entry.name, choose(spare=False).has_next) == ("smart", False)
    now += OPEN_SECONDS
    assert [choose().entry.name for _ in range(2)] == ["smart", "spare"]
    first.breaker.answered()
    assert [choose().entry.name for _ in range(2)] == ["smart", "smart"]


def test_reasoning_goes_only_to_the_provider_that_wrote_it(settings_with):
    settings = settings_with(TWO)
    listed = load_models(settings).providers
    providers = {name: open_provider(settings, name, listed.get(name)) for name in (None, *listed)}
    unmarked = {"api": "chat", "model": "m", "message": {"reasoning": "hm"}, "calls": []}

    def sent_to(raw):
        message = Message({"role": "assistant", "content": "Hi."}, Origin.MODEL, raw)
        return [name for name, each in providers.items() if b"hm" in each.encode(message, "m")]

    assert sent_to(unmarked | {"provider": "second"}) == ["second"]
    assert sent_to(unmarked) == [None, "first"], "which is at OPENAI_BASE_URL too"


@pytest.mark.parametrize(("context", "status"), [(4096, "warning"), (32768, "ok")])
def test_doctor_loads_an_ollama_model_to_see_its_context(context, status):
    loaded = []

    async def ollama(path, body):
        if path == "/api/generate":
            loaded.append({"name": json.loads(body)["model"] + ":latest", "context_length": context})
        return Response.of(
            200, {"models": loaded} if path == "/api/ps" else {"data": [{"id": "qwen:latest"}]}
        )

    server = Server(ollama, 0)
    settings = Settings(
        openai_base_url=f"http://127.0.0.1:{server.port}/v1", openai_api_key=None, model="qwen"
    )
    verdict = asyncio.run(check_providers(settings))
    server.stop()
    assert verdict[0] == status and ("OLLAMA_CONTEXT_LENGTH" in verdict[1]) == (status == "warning")


def test_doctor_speaks_of_each_provider(settings_with):
    with ScriptedModel() as model:
        text = f"""
        providers.good.base_url = {json.dumps(model.url)}
        providers.lost.base_url = {json.dumps(model.url + "/nowhere")}
        providers.keyless = {{base_url = {json.dumps(model.url)}, api_key_env = "NO_SUCH_VARIABLE"}}
        models.smart = {{provider = "good", model = "scripted"}}
        """
        status, message = asyncio.run(check_providers(settings_with(text, model="smart")))
    assert status == "failed" and "good: The server answers, and has scripted." in message
    assert "lost: Check its base_url" in message and "NO_SUCH_VARIABLE is not set" in message
