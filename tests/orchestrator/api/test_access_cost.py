"""Keys and budgets are checked against the orchestrator's own copy, with no statement."""

import asyncio
from contextlib import closing
from decimal import Decimal
from itertools import count
from types import SimpleNamespace

import httpx2

from toolq.database.postgres import PostgresConnection
from toolq.orchestrator import catalog
from toolq.orchestrator.api.app import create_app
from toolq.orchestrator.api.service import Service
from toolq.orchestrator.providers.models_file import Models, Price
from toolq.orchestrator.runtime import Runtime
from toolq.settings import Settings
from toolq.store.access import keys, tenants
from toolq.store.engine.version import migrate


def test_a_stored_key_and_a_budget_add_no_statement_to_a_submission(postgres, tmp_path, monkeypatch):
    settings = Settings(database_url=postgres.new_database(), broker_url=f"filesystem://{tmp_path}")
    migrate(settings.database_url)
    sent, exchange = [], PostgresConnection.exchange

    def counted(connection, queries, **options):
        sent.extend(queries)
        return exchange(connection, queries, **options)

    monkeypatch.setattr(PostgresConnection, "exchange", counted)
    # No sweeper runs here to keep the copy young, so its clock hardly moves.
    monkeypatch.setattr(catalog, "time", SimpleNamespace(monotonic=count(0, 1e-6).__next__))

    async def statements_of_a_submission(runtime, headers):
        runtime.catalog.refresh_access(0)
        runtime.catalog.refresh()
        runtime.budgets.refresh(runtime.store)
        transport = httpx2.ASGITransport(create_app(Service(runtime)))
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as api:
            sent.clear()
            (await api.post("/v1/jobs", json={"input": "Go."}, headers=headers)).raise_for_status()
        return len(sent)

    async def compare():
        models = Models(unlisted_price=Price(input=Decimal(1), output=Decimal(1)))
        with closing(Runtime(settings, models=models)) as runtime:
            plain = await statements_of_a_submission(runtime, {})
            key = runtime.store.run(keys.create, "backend", "acme", ["submit"])
            runtime.store.run(tenants.change, "acme", monthly_budget=10**9)
            assert await statements_of_a_submission(runtime, {"authorization": f"Bearer {key}"}) == plain > 0
            assert runtime.catalog.access.monthly_budgets == {"acme": 10**9}

    asyncio.run(compare())
