"""Admitting a stored body, with no request and no orchestrator around it."""

from types import SimpleNamespace

import pytest
from sqlalchemy import select

from tests.store.rig import LEASE, TENANT, TOOLS
from toolq.core.agent import AgentDefinition
from toolq.core.errors import Refused
from toolq.database.sql import Sql
from toolq.orchestrator.admission.admit import Admission
from toolq.orchestrator.admission.bodies import JobRequest, validated
from toolq.orchestrator.admission.draft import Idempotency
from toolq.orchestrator.budgets import Budgets
from toolq.orchestrator.catalog import Catalog
from toolq.orchestrator.providers.models_file import Models
from toolq.orchestrator.providers.prices import Prices
from toolq.settings import Settings
from toolq.store.engine import tables
from toolq.store.fleet import registry
from toolq.store.queries import reads

SETTINGS = Settings.model_construct()


def publish(rig, instructions):
    agents = [
        AgentDefinition("clerk", "Files.", {"instructions": instructions, "tools": ["plain"]}),
        AgentDefinition("desk", "", {"instructions": instructions, "tools": ["clerk"], "max_steps": 7}),
    ]
    rig.run(registry.serve, "own", "worker", LEASE, [TOOLS["plain"]], published=agents)


@pytest.fixture
def admit(rig):
    budgets = Budgets(dict, Models(), Prices(SETTINGS, Models()))
    admission = Admission(SETTINGS, rig.store, Catalog(rig.store), budgets, SimpleNamespace(heard=False))

    def admit(body, key=None):
        draft = validated(JobRequest, body, SETTINGS).draft(key and Idempotency(key, body))
        return admission.admit(draft, TENANT)

    return admit


def test_a_stored_body_is_admitted_once_for_its_key_or_refused_with_a_code(rig, admit):
    body = {"input": "Go.", "tools": []}
    assert admit(body, "monday") == admit(body, "monday") != admit(body, "tuesday")
    for wrong, code in (({"max_steps": 0}, "invalid_request"), ({"agent": "nobody"}, "unknown_agent")):
        with pytest.raises(Refused) as raised:
            admit(body | wrong)
        assert raised.value.code == code
    assert len(rig.snapshot().jobs) == 2


def test_an_agents_version_is_stored_once_and_a_job_keeps_it_after_a_deploy(rig, admit):
    publish(rig, "Old rules.")
    old = [admit({"input": "Go.", "agent": "desk"}) for _ in range(3)]
    publish(rig, "New rules.")
    new = admit({"input": "Go.", "agent": "desk", "max_steps": 2})

    assert str(rig.store.rows(Sql(select(tables.agent_versions))())).count("Old rules.") == 2
    assert "rules" not in str(rig.snapshot().jobs)
    for job_id, rules, steps in ((old[0], "Old rules.", 7), (new, "New rules.", 2)):
        spec = reads.setup_of(rig.store, TENANT, job_id).spec
        assert (spec.instructions, spec.team["clerk"].spec.instructions, spec.max_steps) == (
            rules,
            rules,
            steps,
        )
