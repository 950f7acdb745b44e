"""The load generator's client of toolq's API."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from benchmarks.workload import Plan, require

Job = dict[str, Any]
_LONGEST_WAIT = 300


class Api:
    def __init__(self, session: aiohttp.ClientSession, url: str, key: str | None = None) -> None:
        self._session, self._url = session, url
        self._headers = {"authorization": f"Bearer {key}"} if key else {}

    async def fetch(self, method: str, path: str, body: object = None, **query: str | int) -> bytes:
        async with self._session.request(
            method, self._url + path, json=body, params=query, headers=self._headers
        ) as reply:
            content = await reply.read()
        require(reply.ok, f"{method} {path} gave {reply.status}: {content[:300]!r}")
        return content

    async def get(self, path: str, **query: str | int) -> Any:
        return json.loads(await self.fetch("GET", path, **query))

    async def submit(self, plan: Plan, wait: bool = False, **fields: object) -> Job:
        body = {"input": plan.prompt, "tools": [plan.tool], **fields}
        job: Job = json.loads(await self.fetch("POST", "/v1/jobs", body, wait=_LONGEST_WAIT if wait else 0))
        return job

    async def run(self, plan: Plan, **fields: object) -> Job:
        return checked(plan, await self.submit(plan, wait=True, **fields))

    async def finish(self, plan: Plan, job: Job) -> Job:
        return checked(plan, await self.get(f"/v1/jobs/{job['id']}", wait=_LONGEST_WAIT))

    async def submit_for_approval(self, plan: Plan) -> Job:
        job = await self.submit(plan, wait=True)
        require(job["status"] == "requires_action", f"A job that needs approval is {job['status']}.")
        return job

    async def approve_and_finish(self, plan: Plan, job: Job) -> Job:
        for call in job["tool_calls"]:
            await self.fetch("POST", f"/v1/tool-calls/{call['id']}/approve", {})
        return await self.finish(plan, job)

    @asynccontextmanager
    async def events(self, job: Job) -> AsyncIterator[AsyncIterator[str]]:
        """The names of the job's events, as they come."""
        async with self._session.get(
            f"{self._url}/v1/jobs/{job['id']}/events", headers=self._headers
        ) as reply:
            require(reply.ok, f"An event stream gave {reply.status}.")
            yield (line[6:].strip().decode() async for line in reply.content if line.startswith(b"event:"))

    async def texts(self, job: Job) -> AsyncIterator[str]:
        """The pieces of the job's text, as they come."""
        url, name = f"{self._url}/v1/jobs/{job['id']}/events", b""
        async with self._session.get(url, headers=self._headers) as reply:
            async for line in reply.content:
                if name == b"event: text.delta\n":
                    yield json.loads(line.removeprefix(b"data:"))["text"]
                name = line


def checked(plan: Plan, job: Job) -> Job:
    require(job["status"] == "completed", f"A job is {job['status']}: {job['error']}")
    plan.check(job["output"])
    return job


async def follow_to_the_end(plan: Plan, events: AsyncIterator[str]) -> None:
    names = [name async for name in events]
    whole = names[-1:] == ["job.completed"] and names.count("tool_call.completed") == plan.rounds * plan.width
    require(whole, f"An event stream lacks events: {names}")
