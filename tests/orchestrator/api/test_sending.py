import asyncio
from types import SimpleNamespace

import pytest

from toolq.orchestrator.api import sending
from toolq.orchestrator.documents import Document


@pytest.mark.parametrize("stalls", [False, True])
def test_a_stream_is_broken_off_for_a_reader_that_stalls_and_not_for_being_quiet(stalls, monkeypatch):
    monkeypatch.setattr(sending, "_STALLED_SECONDS", 0.02)
    bodies, closed = [], []

    async def documents():
        try:
            yield Document(["one"])
            await asyncio.sleep(0.1)
            yield Document(["two"])
        finally:
            closed.append(True)

    async def send(message):
        bodies.append(message.get("body"))
        if stalls and message.get("body") == b"two":
            await asyncio.Future()

    stream = sending.Stream(SimpleNamespace(runtime=SimpleNamespace(store=None)), documents(), 200, {})
    asyncio.run(asyncio.wait_for(stream({}, asyncio.Future, send), 30))
    assert closed and bodies[1:] == [b"one", b"two", *([] if stalls else [None])]
