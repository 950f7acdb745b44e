"""docker-compose.yml with no Docker engine: Compose reads it, and its commands run as plain processes."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2
import psycopg
import pytest

from tests.harness import free_port, unique, until
from tests.harness.processes import Process, clean_environment
from tests.harness.services import program
from toolq import Client
from toolq.testing import ScriptedModel, call

ROOT = Path(__file__).parents[2]
SECRETS = {
    "POSTGRES_PASSWORD": "p@ss/w:rd?",
    "REDIS_PASSWORD": "redis0secret@/:%41?#; é",
    "TOOLQ_API_KEYS": "acme:api0secret",
    "FLOWER_BASIC_AUTH": "admin:flower0secret",
}
TOOLS = '''
from toolq import tool

@tool(retries=0)
def shout(text: str) -> str:
    """Shout."""
    if text.endswith("?"):
        raise ValueError(text)
    return text.upper()
'''


def read_compose(folder, shell=(), **settings):
    """`docker compose config`, with .env.example filled in as a user would."""
    docker = shutil.which("docker")
    has_plugin = (
        docker and subprocess.run([docker, "compose", "version"], capture_output=True).returncode == 0
    )
    compose = [docker, "compose"] if has_plugin else [program("docker-compose")]
    shutil.copy(ROOT / "docker-compose.yml", folder)
    filled = "".join(f"{name}='{value}'\n" for name, value in settings.items())
    (folder / ".env").write_text((ROOT / ".env.example").read_text() + filled)
    env = {name: value for name, value in clean_environment().items() if name in ("PATH", "HOME")}
    command = [*compose, "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=env | dict(shell), capture_output=True, text=True)


def services_of(folder, **settings):
    read = read_compose(folder, **SECRETS, **settings)
    assert read.returncode == 0, read.stderr
    return json.loads(read.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_a_missing_secret_is_named(tmp_path, missing):
    read = read_compose(tmp_path, **SECRETS | {missing: ""})
    assert read.returncode != 0 and f"set {missing} in .env" in read.stderr


def test_services_are_checked_private_and_given_only_their_own_secrets(tmp_path):
    services = services_of(
        tmp_path,
        OPENAI_API_KEY="model0secret",
        TOOLQ_WEBHOOK_SECRET="hook0secret",
        TOOLQ_API_KEY="api0secret",
        OPENAI_CUSTOM_HEADERS="X-Key: header0secret",
        ANY_NEW_NAME="other0secret",
        TOOLQ_MAX_RESULT_BYTES=7,
        TOOLQ_SHUTDOWN_SECONDS=300,
    )
    assert services["worker"]["stop_grace_period"] == "5m10s"
    assert services["migrate"]["environment"]["TOOLQ_SHUTDOWN_SECONDS"] == "300"
    for name in ("orchestrator", "worker"):
        assert services[name]["environment"]["TOOLQ_MAX_RESULT_BYTES"] == "7"
    assert "flower0secret" not in str(services["worker"])
    assert set(services) == {"postgres", "redis", "migrate", "orchestrator", "worker", "flower"}
    assert {name for name, service in services.items() if "healthcheck" not in service} == {"migrate"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {
        "127.0.0.1"
    }
    assert all(services[name]["volumes"][0]["type"] == "volume" for name in ("postgres", "redis"))
    for secret in ("model0secret", "api0secret", "hook0secret", "header0secret", "other0secret"):
        assert [name for name, service in services.items() if secret in str(service)] == ["orchestrator"]
    assert not {"container_name", "hostname", "ports"} & set(services["worker"]), "it could not be scaled"
    [tools] = services["worker"]["volumes"]
    assert tools["read_only"] and (ROOT / Path(tools["source"]).relative_to(tmp_path)).is_dir()
    assert re.findall(r"^USER (.*)", (ROOT / "Dockerfile").read_text(), re.MULTILINE) == ["10001"]


def test_the_models_file_and_its_keys_reach_only_the_orchestrator(tmp_path):
    (tmp_path / "models.env").write_text("SPARE_KEY=spare0secret\nOPENAI_API_KEY=model0secret")
    services = services_of(tmp_path, shell={"TOOLQ_MODEL": "smart"}, TOOLQ_MODELS_FILE="models.toml")
    given = services["orchestrator"]["environment"]
    assert (given["OPENAI_API_KEY"], given["TOOLQ_MODEL"]) == ("model0secret", "smart")
    [mount] = services["orchestrator"]["volumes"]
    assert mount["source"] == str(tmp_path / "models.toml")
    assert services["orchestrator"]["environment"]["TOOLQ_MODELS_FILE"] == mount["target"]
    assert [name for name, service in services.items() if "spare0secret" in str(service)] == ["orchestrator"]


class Host:
    """Runs services with their addresses moved to loopback, and the tests' PostgreSQL for theirs."""

    def __init__(self, folder, services, postgres, cleanup):
        self._folder, self._services, self._cleanup = folder, services, cleanup
        self.ports = {"5432": postgres.port} | {
            port: free_port() for port in ("6379", "8000", "8001", "5555")
        }
        self._programs = {
            "toolq": str(Path(sys.executable).with_name("toolq")),
            "python": sys.executable,
            **{name: program(name) for name in ("pg_isready", "redis-server", "redis-cli")},
        }

    def start(self, name, *more):
        service = self._services[name]
        command = [*self._command(service["command"]), *more]
        process = Process(command, self._folder / f"{name}.log", **self._options(name))
        self._cleanup.callback(process.destroy)
        return process

    def healthy(self, name):
        command = self._command(self._services[name]["healthcheck"]["test"][1:])
        return subprocess.run(command, capture_output=True, **self._options(name)).returncode == 0

    def _command(self, words):
        return [self._programs[words[0]], *map(self._moved, words[1:])]

    def _options(self, name):
        service = self._services[name]
        env = {key: self._moved(value) for key, value in service["environment"].items() if value is not None}
        mounts = {volume["target"]: volume["source"] for volume in service.get("volumes", [])}
        return {"env": env, "cwd": mounts.get(service.get("working_dir"), self._folder / "home")}

    def _moved(self, text):
        text = re.sub(r"(?<=[@/])(postgres|redis)(?=:)|0\.0\.0\.0", "127.0.0.1", text)
        return re.sub(r"\b\d{4}\b", lambda port: str(self.ports.get(port[0], port[0])), text)


@pytest.fixture(scope="module")
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture(scope="module")
def host(tmp_path_factory, postgres, model):
    folder = tmp_path_factory.mktemp("compose")
    for name in ("home", "tools"):
        (folder / name).mkdir()
    (folder / "tools" / "my_tools.py").write_text(TOOLS)
    services = services_of(folder, OPENAI_BASE_URL=model.url, COMPOSE_TOOLS="my_tools.py")
    user = services["postgres"]["environment"]["POSTGRES_USER"]
    with psycopg.connect(postgres.url(), autocommit=True) as connection:  # as the image does
        connection.execute(f"CREATE ROLE {user} LOGIN")
        connection.execute(f"CREATE DATABASE {user} OWNER {user}")
    with ExitStack() as cleanup:
        host = Host(folder, services, postgres, cleanup)
        host.start("redis", "--bind", "127.0.0.1")
        until(lambda: host.healthy("postgres") and host.healthy("redis"))
        migrate = host.start("migrate")
        assert migrate.wait(90) == 0, migrate.log()
        for name in ("flower", "worker", "orchestrator"):
            host.start(name)
        for port in ("5555", "8000"):
            until(lambda port=port: httpx2.get(f"http://127.0.0.1:{host.ports[port]}/healthz"), 90)
        yield host


@pytest.fixture(scope="module")
def client(host):
    with Client(f"http://127.0.0.1:{host.ports['8000']}", "api0secret") as client:
        until(client.tools)
        yield client


@pytest.fixture(scope="module")
def flower(host):
    url = f"http://127.0.0.1:{host.ports['5555']}"
    with httpx2.Client(base_url=url, auth=("admin", "flower0secret"), timeout=60) as flower:
        yield flower


def test_the_services_run_a_mounted_tool_and_pass_their_health_checks(host, client, model):
    job = client.run(model.script(call("shout", text="hi"), "Done."), max_wait=60)
    assert job.tool_calls[0].result == "HI"
    assert all(map(host.healthy, ("orchestrator", "worker", "flower")))


def test_flower_shows_neither_users_data_nor_the_brokers_password(client, model, flower):
    private = unique()

    def tasks():
        client.run(model.script([call("shout", text=private), call("shout", text=f"{private}?")], "Done."))
        seen = flower.get("/api/tasks").json()
        return {(t["name"], t["state"]) for t in seen.values()} >= {
            ("tool.shout", "SUCCESS"),
            ("tool.shout", "FAILURE"),
        } and seen

    paths = ["/", "/broker", "/tasks", "/api/tasks", "/api/workers", "/api/queues/length"]
    paths += [f"/task/{task_id}" for task_id in until(tasks)]
    [worker] = until(lambda: flower.get("/api/workers?refresh=1").json())
    for path in [*paths, f"/worker/{worker}"]:
        page = flower.get(path)
        assert page.is_success, path
        assert private not in page.text.lower() and "redis0secret" not in page.text, path


def test_flower_asks_for_its_password_and_changes_nothing(client, flower):
    assert flower.get("/api/tasks", auth=("admin", "wrong")).status_code == 401
    [worker] = until(lambda: flower.get("/api/workers").json() or flower.get("/api/workers?refresh=1").json())
    for path in (f"/api/worker/shutdown/{worker}", "/api/task/send-task/tool.shout", "/api/task/revoke/any"):
        assert flower.post(path, json={}).status_code == 403
