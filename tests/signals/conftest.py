"""Deployments that only these tests use, so that every count is known."""

from contextlib import closing
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import Stack, free_port
from tests.harness.stack import TOOLS
from tests.signals.collector import Collector

OWN_TOOLS = Path(__file__).with_name("tools.py")
KEY, OTHER_KEY = "acme-key-4f9a1c", "globex-key-77d2e0"


class Watched(Stack):
    """Two orchestrators and two workers. The second of each logs JSON."""

    def __init__(self, folder, database_url, **settings):
        keys = f"acme:{KEY}:submit+approve+admin+operate,globex:{OTHER_KEY}:read"
        super().__init__(folder, database_url, TOOLQ_API_KEYS=keys, **settings)
        self.second_port = free_port()

    def start(self):
        super().start(workers=0)
        self.start_worker(TOOLS, OWN_TOOLS, concurrency=2, OTEL_SERVICE_NAME="tools")
        self.start_worker(TOOLS, OWN_TOOLS, concurrency=2, OTEL_SERVICE_NAME="tools", TOOLQ_LOG_FORMAT="json")
        self.start_orchestrator(port=self.second_port, TOOLQ_LOG_FORMAT="json")
        self.await_workers(2)
        return self

    def scrape(self, port=None):
        """Each sample by its name, less the prefix, and its labels' values."""
        reply = self.api.get(f"http://127.0.0.1:{port or self.port}/metrics")
        assert reply.status_code == 200, reply.text
        return {
            (sample.name.removeprefix("toolq_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(reply.text)
            for sample in family.samples
        }


@pytest.fixture(scope="session")
def collector():
    with closing(Collector()) as server:
        yield server


@pytest.fixture(scope="session")
def traced(postgres, collector, tmp_path_factory):
    folder, database = tmp_path_factory.mktemp("signals"), postgres.new_database()
    (models := folder / "models.toml").write_text('models.quick.model = "scripted"')
    settings = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "TOOLQ_MODELS_FILE": models}
    with closing(Watched(folder, database, **settings)) as stack:
        yield stack.start()


@pytest.fixture(scope="session")
def untraced(tmp_path_factory):
    with closing(Watched(tmp_path_factory.mktemp("signals"), None)) as stack:
        yield stack.start()


@pytest.fixture(params=["traced", "untraced"], ids=["postgres", "sqlite"])
def watched(request):
    return request.getfixturevalue(request.param)
