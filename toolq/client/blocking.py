"""The blocking client: `AsyncClient`'s methods over a transport that never suspends.

Such a coroutine runs to its end in one `send`, so there is no event loop and no thread, and the client
works inside a running loop too, as in a notebook. A method is written in `AsyncClient`, and named in one
line here, which is what lets editors and type checkers see it.
"""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar

from toolq.client.asynchronous import AsyncClient
from toolq.client.connection import run_to_end
from toolq.client.transport import BlockingTransport

P = ParamSpec("P")
T = TypeVar("T")


class _OverBlockingTransport(AsyncClient):
    _transport = BlockingTransport
    _blocking = True


def _call(
    method: Callable[Concatenate[AsyncClient, P], Awaitable[T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_to_end(method(self._client, *args, **kwargs))

    return call


def _iterate(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate["Client", P], Generator[T, None, None]]:
    @wraps(method)
    def iterate(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Generator[T, None, None]:
        items = method(self._client, *args, **kwargs)
        try:
            while True:
                yield run_to_end(anext(items))
        except StopAsyncIteration:
            return
        finally:
            run_to_end(items.aclose())

    return iterate


class Client:
    """A client of toolq's API. Threads may share one.

    Args:
        url: The orchestrator's address. By default TOOLQ_URL, or else http://127.0.0.1:8000.
        api_key: By default TOOLQ_API_KEY.
        retry_seconds: How long a request is tried again while the orchestrator is away.
    """

    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, retry_seconds: float = 60
    ) -> None:
        self._client = _OverBlockingTransport(url, api_key, retry_seconds=retry_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _call(AsyncClient.close)
    run = _call(AsyncClient.run)
    submit = _call(AsyncClient.submit)
    get = _call(AsyncClient.get)
    wait = _call(AsyncClient.wait)
    events = _iterate(AsyncClient.events)
    conversation_events = _iterate(AsyncClient.conversation_events)
    cancel = _call(AsyncClient.cancel)
    retry = _call(AsyncClient.retry)
    replay = _call(AsyncClient.replay)
    approve = _call(AsyncClient.approve)
    reject = _call(AsyncClient.reject)
    submit_result = _call(AsyncClient.submit_result)
    cancel_call = _call(AsyncClient.cancel_call)
    resolve = _call(AsyncClient.resolve)
    jobs = _iterate(AsyncClient.jobs)
    tool_calls = _iterate(AsyncClient.tool_calls)
    call = _call(AsyncClient.call)
    get_tool_call = _call(AsyncClient.get_tool_call)
    upload = _call(AsyncClient.upload)
    download = _call(AsyncClient.download)
    steps = _call(AsyncClient.steps)
    messages = _call(AsyncClient.messages)
    summaries = _call(AsyncClient.summaries)
    fork = _call(AsyncClient.fork)
    delete_conversation = _call(AsyncClient.delete_conversation)
    delete_user = _call(AsyncClient.delete_user)
    put_schedule = _call(AsyncClient.put_schedule)
    get_schedule = _call(AsyncClient.get_schedule)
    schedules = _iterate(AsyncClient.schedules)
    delete_schedule = _call(AsyncClient.delete_schedule)
    create_token = _call(AsyncClient.create_token)
    tools = _call(AsyncClient.tools)
    remove_tool = _call(AsyncClient.remove_tool)
    pause = _call(AsyncClient.pause)
    resume = _call(AsyncClient.resume)
    pause_all = _call(AsyncClient.pause_all)
    resume_all = _call(AsyncClient.resume_all)
    audit = _iterate(AsyncClient.audit)
    usage = _call(AsyncClient.usage)
    agents = _call(AsyncClient.agents)
    remove_agent = _call(AsyncClient.remove_agent)
    settings = _call(AsyncClient.settings)
