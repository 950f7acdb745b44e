"""The retries that OpenAI's SDKs make by themselves, which must not start a job a second time."""

import asyncio
import time
from contextlib import suppress

from toolq.core import jsontext
from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.orchestrator.api.routing import ApiRequest
from toolq.store.engine.rows import new_id
from toolq.store.jobs import waiters
from toolq.store.jobs.origins import SdkTry, Waiter
from toolq.store.jobs.waiters import StillAwaited

_SAME_IN_EACH_TRY = ("authorization", "user-agent", "idempotency-key")
_TIMEOUT_HEADERS = ("x-stainless-read-timeout", "x-stainless-timeout")
_LONGEST_TIMEOUT = 24 * 3600
# The longest `Retry-After` that an SDK waits out.
_LONGEST_PAUSE = 120
# A client's clock starts before its request arrives.
_CLOCK_SLACK = 2
_POLL_SECONDS = 0.2


class Try:
    """One HTTP request, which may be the first of its kind or a retry."""

    waiter: Waiter

    def __init__(self, request: ApiRequest) -> None:
        self._request, self._service, headers = request, request.service, request.headers
        self._arrived = time.monotonic()
        self._from_sdk = "x-stainless-retry-count" in headers
        self._timeout = max(_number(headers.get(name), _LONGEST_TIMEOUT) for name in _TIMEOUT_HEADERS)

    def identify(self) -> None:
        """Set `waiter`. This hashes the body, so it is for a thread."""
        headers = self._request.headers
        same = [*map(headers.get, _SAME_IN_EACH_TRY), jsontext.dumps(self._request.sent)]
        self.waiter = Waiter(
            id=new_id("req"),
            request=jsontext.fingerprint(*same),
            retry=int(_number(headers.get("x-stainless-retry-count"), 1000)),
            orchestrator=self._service.runtime.id,
        )

    def of_sdk(self) -> SdkTry | None:
        return SdkTry(self._arrived, self._since_first()) if self._from_sdk else None

    def _since_first(self) -> float:
        return self.waiter.retry * ((self._timeout or 3600) + _LONGEST_PAUSE)

    async def earlier_job(self, history_hash: str) -> str | None:
        """The job of an earlier try, which this one now waits for."""
        if not self.waiter.retry:
            return None
        seconds = self._since_first()
        # By then a dead orchestrator has lost its lease.
        give_up_at = self._arrived + self._service.settings.lease_seconds + _CLOCK_SLACK
        while True:
            try:
                return await self._service.threads.run(waiters.join, history_hash, self.waiter, seconds)
            except StillAwaited:
                if time.monotonic() > give_up_at:
                    raise
            await asyncio.sleep(_POLL_SECONDS)
            await self.stop_if_gone()

    async def is_gone(self) -> bool:
        return await self._request.is_disconnected()

    async def stop_if_gone(self) -> None:
        if await self.is_gone():
            raise Refused(400, "invalid_request", "The client has disconnected.")

    async def answered(self, job_id: str, *, too_late: bool = False) -> None:
        """So that no retry of an equal request, by another caller, takes this job for its own."""
        if self._from_sdk:
            with suppress(DatabaseUnavailable):
                await self._service.threads.run(waiters.leave, job_id, self.waiter, timed_out=too_late)

    def abandon(self, job_id: str, *, may_retry: bool = False) -> None:
        """Cancel the job. After what looks like the SDK's timeout, its retry first gets time to come."""
        timed_out = 0 < self._timeout <= time.monotonic() - self._arrived + _CLOCK_SLACK
        self._service.in_background(self._abandon(job_id, may_retry and timed_out))

    async def _abandon(self, job_id: str, awaits_retry: bool) -> None:
        while True:
            with suppress(DatabaseUnavailable):
                if awaits_retry:
                    await self._service.threads.run(waiters.leave, job_id, self.waiter, timed_out=True)
                    await asyncio.sleep(self.waiter.grace)
                    awaits_retry = False
                return await self._service.threads.run(waiters.abandon, job_id, self.waiter)
            await asyncio.sleep(1)


def _number(text: str | None, most: float) -> float:
    with suppress(ValueError):
        if (number := float(text or 0)) > 0:
            return min(number, most)
    return 0
