"""A second address for a scripted model, as a provider that can have an outage."""

import asyncio

from toolq.testing.server import Response, Server


class Gateway:
    """`state` is `up`, `hanging`, or the status to answer with."""

    def __init__(self, model=None):
        self.model, self.state, self.requests = model, "up", 0
        self._server = Server(self._answer, 0)
        self.url = f"http://127.0.0.1:{self._server.port}/v1"

    def close(self):
        self._server.stop()

    async def _answer(self, path, body):
        self.requests += 1
        while self.state == "hanging":
            await asyncio.sleep(0.05)
        if self.state == "up":
            return await self.model.answer(path, body)
        return Response.error(self.state, "The provider is out.")
