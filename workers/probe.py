"""A worker's `/healthz`. Its event loop answers, so a worker that is stuck does not.

It asks neither the database nor the broker: a restart would not end their outage, and would kill calls.
"""

from aiohttp import web

from toolq.network import bind


async def serve_probe(host: str, port: int) -> None:
    async def answer(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    app = web.Application()
    app.router.add_get("/healthz", answer)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.SockSite(runner, bind(host, port)).start()
