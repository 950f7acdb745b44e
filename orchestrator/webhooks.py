"""Sends the stored webhooks, signed by Standard Webhooks, until each is delivered or too old."""

import asyncio
import logging
import random
import time
from contextlib import suppress
from datetime import UTC, datetime
from http import HTTPStatus

import httpx2
from standardwebhooks import Webhook

from toolq import logs
from toolq.orchestrator import views
from toolq.orchestrator.documents import Document
from toolq.orchestrator.retry_after import retry_after
from toolq.orchestrator.runtime import Alarm, Runtime, repeat
from toolq.store.engine.store import Store
from toolq.store.fleet import registry
from toolq.store.queries import reads
from toolq.store.upkeep import webhooks

log = logging.getLogger("toolq.webhooks")

_AT_ONCE = 16
_REQUEST_SECONDS = 15
_FIRST_RETRY = 0.5
_LONGEST_RETRY = 300
_POLL_SECONDS = 1
_REPLY_BYTES = 64 * 1024
_LARGE_BYTES = 1_000_000
_TOO_LARGE = (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.BAD_REQUEST)  # Django answers 400


async def deliver_webhooks(runtime: Runtime) -> None:
    if url := runtime.settings.webhook_url:
        async with httpx2.AsyncClient(follow_redirects=False, timeout=None) as client:
            await _Sender(runtime, client, url).run()


class _Sender:
    """Only `_round` writes, so a claim's renewal can never overtake the record of its outcome."""

    def __init__(self, runtime: Runtime, client: httpx2.AsyncClient, url: str) -> None:
        self._runtime, self._client, self._url = runtime, client, url
        self._signers = [Webhook(secret) for secret in runtime.settings.webhook_secrets]
        self._threads, self._lease = runtime.for_sweeper, runtime.settings.lease_seconds
        self._open: dict[asyncio.Task[float | None], webhooks.Hook] = {}
        self._renewed_at = 0.0
        self._alarm = Alarm()
        runtime.notices.on("webhook", self._alarm.ring)

    async def run(self) -> None:
        interval = min(_POLL_SECONDS, registry.beat_interval(self._lease))
        try:
            await repeat("webhook sender", self._round, self._alarm, interval)
        finally:
            for task in self._open:
                task.cancel()

    async def _round(self) -> None:
        await self._record_outcomes()
        if self._open and time.monotonic() - self._renewed_at > registry.beat_interval(self._lease):
            await self._threads.run(
                webhooks.reschedule, [(hook, self._lease) for hook in self._open.values()]
            )
            self._renewed_at = time.monotonic()
        room = _AT_ONCE - len(self._open)
        if not room:
            return
        # The read comes first because a claim, even of nothing, takes SQLite's one write lock.
        if await self._threads.call(Store.rows, webhooks.ANY_DUE()):
            for hook in await self._threads.run(webhooks.claim, room, self._lease):
                task = asyncio.create_task(self._try(hook))
                task.add_done_callback(lambda _: self._alarm.ring())
                self._open[task] = hook

    async def _record_outcomes(self) -> None:
        if done := [task for task in self._open if task.done()]:
            await self._threads.run(webhooks.reschedule, [(self._open[task], task.result()) for task in done])
        for task in done:
            del self._open[task]
            if (delay := task.result()) is not None:
                self._alarm.ring(delay)

    async def _try(self, hook: webhooks.Hook) -> float | None:
        """Send a webhook once. Return the seconds until the next try, or None if there is to be none."""
        asked, gone = 0.0, False
        try:
            body = await self._threads.call(self._body, hook)
            if body is None or (reply := await self._post(hook["id"], body)).is_success:
                return None
            cause = f"the receiver answered {reply.status_code}"
            asked, gone = retry_after(reply.headers) or 0, reply.status_code == HTTPStatus.GONE
            if reply.status_code in _TOO_LARGE and len(body) > _LARGE_BYTES:
                hook["without_results"] = True
        except Exception as error:
            cause = type(error).__name__  # its text may quote the URL, which may hold a secret
        left: float = self._runtime.settings.webhook_retry_seconds - hook["age"]
        with logs.about(job_id=hook["job_id"]):
            if gone or left <= 0:
                log.error("Gave up on the webhook %s after %d tries: %s.", hook["id"], hook["tries"], cause)
                return None
            level = logging.WARNING if hook["tries"] == 1 else logging.DEBUG
            log.log(
                level, "The webhook %s was not delivered, and will be tried again: %s.", hook["id"], cause
            )
        doubled: float = min(_FIRST_RETRY * 2 ** min(hook["tries"] - 1, 16), _LONGEST_RETRY)
        return min(max(doubled, asked) * random.uniform(1, 1.25), left)

    def _body(self, store: Store, hook: webhooks.Hook) -> str | None:
        """Return the webhook's body, or None if its job has been deleted."""
        item = hook["event"] | {"at": hook["created_at"]}
        job = reads.job(store, hook["tenant"], hook["job_id"], whole=True)
        fleet, results = self._runtime.catalog.fleet, not hook["without_results"]
        events = views.read_events(store, job, [item], fleet, results) if job else None
        if not events:
            return None
        data = events[0] | {"tenant": hook["tenant"]}
        return Document.of({"type": item["event"], "timestamp": data["at"], "data": data}).read(store)

    async def _post(self, webhook_id: str, body: str) -> httpx2.Response:
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "user-agent": "toolq",
            "webhook-id": webhook_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(signer.sign(webhook_id, now, body) for signer in self._signers),
        }
        request = self._client.build_request("POST", self._url, content=body, headers=headers)
        async with asyncio.timeout(_REQUEST_SECONDS):
            response = await self._client.send(request, stream=True)
        try:
            # The status has decided. A short body is read only so that the connection can serve again.
            with suppress(httpx2.HTTPError, TimeoutError):
                async with asyncio.timeout(1):
                    async for _ in response.aiter_raw():
                        if response.num_bytes_downloaded > _REPLY_BYTES:
                            break
        finally:
            await response.aclose()
        return response
