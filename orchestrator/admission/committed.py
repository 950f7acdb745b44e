"""Admits what applications have committed to `toolq_submissions`, by the rules of a request's body."""

import logging
import time
from contextlib import suppress
from dataclasses import replace

from toolq.core.errors import Refused
from toolq.core.ids import id_prefix
from toolq.core.message import preview_of
from toolq.core.spec import JobSpec
from toolq.orchestrator.admission.bodies import JobRequest
from toolq.orchestrator.admission.draft import Idempotency, JobDraft
from toolq.orchestrator.admission.limits import check_reread_fields
from toolq.orchestrator.api.parsing import parse_body
from toolq.orchestrator.runtime import Runtime
from toolq.store.access.keys import digest_of
from toolq.store.jobs import committed
from toolq.store.jobs.committed import Committed, Taken
from toolq.store.jobs.creation import Submission

log = logging.getLogger("toolq.submissions")

_UNKNOWN_KEY_RETRY_SECONDS = 30
_UNKNOWN_KEY_DAYS = 7


class CommittedSubmissions:
    """Its methods block, so a coroutine calls them in a thread."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._settings, self._store = runtime, runtime.settings, runtime.store
        self._keys_in_settings = {digest_of(key.secret): key for key in self._settings.keys}

    def admit(self, submission_id: str, sender: tuple[str, str] | None = None) -> None:
        """Turn a submission into its job. `sender` is the digest and tenant of a caller who is admitted."""
        row = self._store.first(committed.READ(id=submission_id, most_bytes=self._settings.max_body_bytes))
        if row is None:
            return
        if row.has_job:
            self._store.run(committed.drop, row.id)
            return
        is_senders = sender and sender[0] == row.key_digest
        tenant, refusal = (sender[1], None) if sender and is_senders else self._authorize(row.key_digest)
        with suppress(Taken):
            if tenant is None:
                self._await_key(row)
            else:
                self._admit(row, tenant, refusal)

    def job_id_for(self, given_id: str) -> str:
        """The job that an id from `within=` stands for. One that is still only committed is admitted now."""
        for each in self._store.rows(committed.WITH_THOSE_BEFORE(id=given_id)):
            self.admit(each)
        return self._store.first(committed.SAME_AS(id=given_id)) or given_id

    def admit_of_user(self, user: str) -> None:
        """Erasure goes by jobs, so it would miss these."""
        for each in self._store.rows(committed.OF_USER(user=user)):
            self.admit(each)

    def _admit(self, row: Committed, tenant: str, refusal: Refused | None) -> None:
        draft = JobDraft(job_id=row.id)
        try:
            draft = self._draft_of(row)
            if refusal:
                raise refusal
            job_id = self._runtime.admission.admit(draft, tenant, committed.submit)
        except Refused as refused:
            self._store.run(committed.fail, self._refused_job(row, draft, tenant), refusal or refused)
        else:
            if job_id != row.id:
                self._store.run(committed.point_to, row.id, job_id)

    def _draft_of(self, row: Committed) -> JobDraft:
        if row.body is None:
            most = self._settings.max_body_bytes
            raise Refused(413, "body_too_large", f"The body is over TOOLQ_MAX_BODY_BYTES ({most:,}).")
        sent, body = parse_body(bytearray(row.body.encode()), JobRequest, self._settings)
        assert isinstance(body, JobRequest)
        idempotency = Idempotency(row.idempotency_key, sent) if row.idempotency_key else None
        draft = body.draft(idempotency, row.traceparent)
        return replace(draft, job_id=row.id, conversation_id=draft.conversation_id or row.conversation_id)

    def _refused_job(self, row: Committed, draft: JobDraft, tenant: str) -> Submission:
        metadata = {}
        with suppress(Refused):  # their size may be the reason
            check_reread_fields({"metadata": draft.metadata}, self._settings)
            metadata = draft.metadata
        return Submission(
            job_id=row.id,
            tenant=tenant,
            conversation_id=str(row.conversation_id)[:1000],
            messages=[],
            spec=JobSpec(model=self._settings.model),
            preview=preview_of(draft.messages),
            user=draft.user,
            private=draft.private,
            metadata=metadata,
            webhooks=self._settings.webhook_url is not None,
            traceparent=row.traceparent,
        )

    def _authorize(self, digest: str) -> tuple[str | None, Refused | None]:
        """The key's tenant if it has one, and why the key may not submit."""
        catalog, settings = self._runtime.catalog, self._settings
        catalog.refresh_access(
            1 if digest in self._keys_in_settings or digest in catalog.access.keys else 0.05
        )
        if key := self._keys_in_settings.get(digest) or catalog.access.keys.get(digest):
            forbidden = Refused(403, "forbidden", "This needs a key with the scope `submit`.")
            return key.tenant, None if "submit" in key.scopes else forbidden
        if not (settings.keys or settings.oidc_issuer or catalog.access.has_made_keys):
            return "default", None
        revoked = Refused(401, "unauthorized", "The key that submitted the job has been revoked.")
        tenant = self._store.first(committed.TENANT_OF_KEY(digest=digest))
        if tenant:  # the key may be newer than this process's copy
            catalog.refresh_access(0)
        return self._authorize(digest) if digest in catalog.access.keys else (tenant, revoked)

    def _await_key(self, row: Committed) -> None:
        """With no tenant it cannot even fail. It is kept, since a deploy may be about to bring its key."""
        if row.id < id_prefix("job", time.time() - _UNKNOWN_KEY_DAYS * 86400):
            log.error("Dropped the submission %r, whose API key never became known.", row.id[:100])
            self._store.run(committed.drop, row.id)
        else:
            log.error(
                "The submission %r has an unknown API key. It runs once that key is in TOOLQ_API_KEYS.",
                row.id[:100],
            )
            self._store.run(committed.postpone, row.id, _UNKNOWN_KEY_RETRY_SECONDS)
