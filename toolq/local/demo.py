"""`toolq demo`: one job through a deployment that lasts as long as it does."""

import json
import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from toolq.cli.command import Status, status_of
from toolq.cli.following import show_trace
from toolq.client import ApiError, Client
from toolq.core.errors import SetupError
from toolq.local.children import free_port
from toolq.local.deployment import Deployment, stand_in_model, without_settings
from toolq.local.terminal import ending_like_ctrl_c, own_settings, say
from toolq.testing import ScriptedModel, call
from toolq.testing.turns import AnyTurn

_SHARES = {"AAPL": 10, "MSFT": 5}
PROMPT = (
    f"I hold {' and '.join(f'{count} {symbol}' for symbol, count in _SHARES.items())}. "
    "Look up the prices and the euro rate, then work out what the shares are worth in euros."
)


def run_demo() -> Status:
    try:
        with ending_like_ctrl_c(), ExitStack() as cleanup:
            return _demonstrate(cleanup)
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except ApiError as error:
        raise SetupError(f"The demo's orchestrator failed: {error.message}") from None


def _demonstrate(cleanup: ExitStack) -> Status:
    settings, model_env = own_settings("demo"), {}
    if settings.has_model:
        say("The model is ", (settings.model, "bold"), ".")
    else:
        say(
            ("No model is set, so a scripted one stands in. ", "yellow"),
            "Its calls go through the real queue, and its answer is built from their results.",
        )
        model = cleanup.enter_context(ScriptedModel())
        model.script(next_turn, prompt=PROMPT)
        model_env = stand_in_model(model.url) | {"TOOLQ_MODEL": "scripted"}

    folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="toolq-demo-")))
    # With TMPDIR, what the killed processes leave is removed too.
    env = without_settings(os.environ, keep=("TOOLQ_MODEL",)) | {"TMPDIR": str(folder)}
    deployment = cleanup.enter_context(Deployment(folder, env, free_port(), free_port(), quiet=True))
    broker = Path(deployment.redis).name if deployment.redis else "a broker on files"
    say((f"Starting SQLite, {broker}, an orchestrator, a worker and Flower...", "dim"))
    deployment.start(model_env)
    deployment.serve(["toolq.local.demo_tools"])
    deployment.await_servers()

    say()
    say(("› ", "cyan"), (PROMPT, "bold"))
    say()
    client = cleanup.enter_context(Client(deployment.url, api_key="", retry_seconds=5))
    job = show_trace(client, client.submit(PROMPT, stream=True, max_steps=10))
    say()
    if job.status == "completed":
        say("Next, serve your own tools: ", ("toolq dev my_tools.py", "cyan"))
    elif settings.has_model:
        say("Check the model's settings. With OPENAI_API_KEY and OPENAI_BASE_URL unset, a script stands in.")
    return status_of(job)


def next_turn(texts: list[str]) -> AnyTurn:
    """What a model might do next, given the tools' results so far."""
    results = [json.loads(text) for text in texts]
    if failed := [result for result in results if "error" in result]:
        return f"I cannot say, as a tool failed: {failed[0]['message']}"
    if not results:
        return [call("get_euro_rate"), *(call("get_stock_price", symbol=symbol) for symbol in _SHARES)]

    rate, prices = results[0]["euros_per_dollar"], results[1 : 1 + len(_SHARES)]
    match results[1 + len(_SHARES) :]:
        case []:
            holdings = [
                {"symbol": found["symbol"], "shares": _SHARES[found["symbol"]], "price": found["price"]}
                for found in prices
            ]
            return call("calculate_portfolio_value", holdings=holdings)
        case [portfolio]:
            return call("calculate", expression=f"{portfolio['total']} * {rate}")
        case later:
            dollars, euros = float(later[0]["total"]), float(later[1]["result"])
            return f"At sample prices your shares are worth ${dollars:,.2f}, or €{euros:,.2f} at {rate}."
