"""What only the OpenAI endpoints need. A job has a row for each request that began or resumed it."""

from sqlalchemy import Boolean, Column, Double, Integer, Table

from toolq.database.sql import Json
from toolq.store.engine.tables.columns import Key, metadata, partial_index, required

# `store/openai/requests.py` says what the columns mean. An `unstored` row holds only hashes and ids, and
# outlives its job. Its `prune_in` names the job's conversation until that job is gone.
openai_requests = Table(
    "toolq_openai_requests",
    metadata,
    Column("job_id", Key, primary_key=True),
    Column("step", Integer, primary_key=True),
    required("event", Integer),
    required("created_at", Double),
    Column("fingerprint", Key),
    Column("retry", Integer),
    Column("waiter", Key),
    Column("history_hash", Key),
    required("unstored", Boolean),
    Column("idempotency_key", Key),
    Column("prune_in", Key),
    partial_index(
        "toolq_openai_requests_equal", "fingerprint", "created_at", where="fingerprint IS NOT NULL"
    ),
    partial_index(
        "toolq_openai_requests_by_history", "history_hash", "created_at", where="history_hash IS NOT NULL"
    ),
    partial_index("toolq_openai_requests_by_key", "idempotency_key", where="idempotency_key IS NOT NULL"),
    partial_index("toolq_openai_requests_to_prune", "job_id", where="prune_in IS NOT NULL"),
    partial_index("toolq_openai_requests_pruned", "created_at", where="unstored = true AND prune_in IS NULL"),
)

responses = Table(
    "toolq_responses",
    metadata,
    Column("job_id", Key, primary_key=True),
    Column("step", Integer, primary_key=True),
    required("created_at", Double),
    required("request", Json),
    Column("input", Json),
)
