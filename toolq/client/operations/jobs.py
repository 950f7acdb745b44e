"""Submitting jobs, following them, and listing them."""

import json
import math
import time
from collections.abc import AsyncGenerator
from datetime import date
from functools import partial
from typing import Any, ClassVar, Literal, Unpack
from uuid import UUID

from toolq.client import transactions
from toolq.client.connection import as_json, given
from toolq.client.errors import ApiError
from toolq.client.fields import (
    JobFields,
    JobSettings,
    by_name,
    id_of,
    idempotency_header,
    job_body,
    name_of,
    output_type_of,
    with_output,
)
from toolq.client.files import Input, input_with_ids
from toolq.client.operations.base import job_path, period
from toolq.client.operations.files import FileOperations
from toolq.client.stream import JobEvents
from toolq.models import (
    Event,
    Job,
    Page,
    ResolvedSettings,
    Step,
)
from toolq.tools.agent import Agent


class JobOperations(FileOperations):
    _joins_django: ClassVar[bool] = True

    async def run(
        self,
        input: Input,
        *,
        output_type: Any = None,
        max_wait: float | None = None,
        idempotency_key: str | int | UUID | None = None,
        **fields: Unpack[JobFields],
    ) -> Job:
        """`submit`, then `wait`. A job that fails is returned too, with its `error`."""
        if "within" in dict(fields):
            raise TypeError(
                "`run` cannot wait for a job that is not committed. Use `submit`, commit, and `wait`."
            )
        await transactions.refuse_in_atomic_block("run", self._blocking)
        job = await self.submit(input, output_type=output_type, idempotency_key=idempotency_key, **fields)
        return await self.wait(job, output_type=output_type_of(output_type, fields), max_wait=max_wait)

    async def submit(
        self,
        input: Input,
        *,
        output_type: Any = None,
        idempotency_key: str | int | UUID | None = None,
        within: Any = None,
        **fields: Unpack[JobFields],
    ) -> Job:
        """Store a job and return at once. The schema of `output_type` is its `output_schema`.

        `input` is a text, a list of messages, or a list of texts and files. Each `File` is uploaded.

        `within` is a SQLAlchemy session or connection, or a psycopg connection, on toolq's database. The job
        then commits or rolls back with that transaction. Under `toolq.django` an atomic block does the same.
        """
        body, headers = job_body(input, output_type, fields), idempotency_header(idempotency_key)
        upload = partial(self.upload, user=fields.get("user")) if within is None else None
        body["input"] = await input_with_ids(input, upload)
        if within is not None or (self._joins_django and transactions.has_django()):
            # The body is copied, since the caller may change its parts before the commit.
            key = None if idempotency_key is None else headers["Idempotency-Key"]
            tied = transactions.Submission(json.loads(as_json(body)), self._api.key_digest, key)
            if within is not None:
                await transactions.write(within, tied, self._blocking)
                return tied.as_job()
            sent = {"id": tied.id, "conversation_id": tied.conversation_id, "job": tied.body}
            send = partial(self._api.send_blocking, "POST", "submissions", body=sent, headers=headers)
            if await transactions.join_django(tied, send, self._blocking):
                return tied.as_job()
        return await self._api.fetch(Job, "POST", "jobs", body=body, headers=headers)

    async def get(self, job: Job | str) -> Job:
        """The job as it is now."""
        return await self._api.fetch(Job, "GET", job_path(job))

    async def wait(self, job: Job | str, *, output_type: Any = None, max_wait: float | None = None) -> Job:
        """The job once it is final or requires action, or as it is after `max_wait` seconds.

        A completed job's `parsed` is an instance of `output_type`, any type that Pydantic can validate.
        """
        until = time.monotonic() + (math.inf if max_wait is None else max_wait)
        while True:
            try:
                job = await self._api.fetch(Job, "GET", job_path(job), wait_until=until)
            except ApiError as error:
                error.job_id = id_of(job)
                raise
            if job.final or job.status == "requires_action" or time.monotonic() >= until:
                return with_output(job, output_type)
            await self._api.transport.sleep(0.05)  # a server that is stopping answers at once

    def events(
        self, job: Job | str, *, after: str | None = None, timeout: float | None = None, results: bool = True
    ) -> AsyncGenerator[Event, None]:
        """The job's events, from its first or from `after` an event's id.

        They end when the job is final, or after `timeout` seconds. The job then goes on.
        """
        return JobEvents(self._api, job_path(job), after, {"results": results and None}).read(timeout)

    async def cancel(self, job: Job | str) -> Job:
        """Stop the job and its running tools. One that has ended stays as it is."""
        return await self._api.fetch(Job, "POST", f"{job_path(job)}/cancel")

    async def retry(self, job: Job | str, **changes: Unpack[JobSettings]) -> Job:
        """Take a failed job on from its last stored step, with any of its settings changed."""
        return await self._api.fetch(
            Job, "POST", f"{job_path(job)}/retry", body=by_name(changes), repeatable=False
        )

    async def replay(
        self, job: Job | str, *, agent: Agent | str | None = None, **changes: Unpack[JobSettings]
    ) -> Job:
        """Start the job again in a fork, with no tool. With `agent`, on that agent's newest version."""
        body = by_name({**changes, **given({"agent": agent})})
        return await self._api.fetch(Job, "POST", f"{job_path(job)}/replay", body=body, repeatable=False)

    def jobs(
        self,
        *,
        status: str | None = None,
        conversation_id: str | None = None,
        tool: str | None = None,
        agent: Agent | str | None = None,
        agent_version: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        user: str | int | UUID | None = None,
        replay_of: Job | str | None = None,
        schedule: str | None = None,
        with_call: Literal["failed", "resolvable"] | None = None,
        results: bool = True,
        order: Literal["desc", "asc"] = "desc",
        limit: int | None = None,
    ) -> AsyncGenerator[Job, None]:
        """The jobs that match, newest first: all of them, or the first `limit`."""
        filters = {"status": status, "conversation_id": conversation_id, "tool": tool, "order": order}
        return self._api.items(
            Page[Job],
            "jobs",
            limit,
            agent=name_of(agent),
            agent_version=agent_version,
            **period(since, until),
            user=user,
            replay_of=None if replay_of is None else id_of(replay_of),
            with_call=with_call,
            schedule=schedule,
            results=results,
            **filters,
        )

    async def steps(self, job: Job | str) -> list[Step]:
        """The job's model calls, with their tokens and failed tries."""
        return [step async for step in self._api.items(Page[Step], f"{job_path(job)}/steps")]

    async def settings(self, job: Job | str) -> ResolvedSettings:
        """What the job runs with: its own fields, its agent's, and the defaults."""
        return await self._api.fetch(ResolvedSettings, "GET", f"{job_path(job)}/settings")
