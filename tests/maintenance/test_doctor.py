import json
import socket
import sqlite3
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import psycopg
import pytest

from tests.store.rig import LEASE, TOOLS
from toolq.core.definition import Policy
from toolq.store.fleet import registry
from toolq.store.upkeep import sweeps
from toolq.testing import ScriptedModel

SECRET = "s3cr3t-of-the-test"


@pytest.fixture
def doctor(toolq):
    """Each check's status and message, once the exit status is known to agree with them."""

    def run(**variables):
        ended = toolq("doctor", "--json", **variables)
        report = json.loads(ended.stdout)
        checks = {check["check"]: f"{check['status']}: {check['message']}" for check in report["checks"]}
        assert list(checks) == ["settings", "database", "schema", "broker", "model", "workers", "loops"]
        assert ended.exit_code == (not report["ok"]) == any(c.startswith("failed") for c in checks.values())
        assert SECRET not in ended.output
        return checks

    return run


@pytest.fixture
def refusing_server():
    """Answers 401, and quotes the key and a terminal's control code. It is a proxy that goes nowhere too."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            self.send_response(401)
            self.end_headers()
            message = f"\x1b[2JWrong key: {self.headers['authorization']}"
            self.wfile.write(json.dumps({"error": {"message": message}}).encode())

        do_CONNECT = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_working_deployment_passes_every_check(stack):
    ended = stack.command("doctor")
    assert ended.returncode == 0, ended.stdout
    statuses = {line.split()[1]: line.split()[0] for line in ended.stdout.splitlines()}
    # Another test may have left a tool that no worker serves any more.
    assert statuses.pop("workers") in ("ok", "warning")
    assert statuses == dict.fromkeys(["settings", "database", "schema", "broker", "model", "loops"], "ok")


def test_with_everything_down_each_failure_names_its_variable_and_no_secret(doctor, closed_port):
    checks = doctor(
        TOOLQ_DATABASE_URL=f"postgres://ann:{SECRET}@127.0.0.1:{closed_port}/toolq",
        TOOLQ_BROKER_URL=f"redis://:{SECRET}@127.0.0.1:{closed_port}/0",
        OPENAI_BASE_URL=f"http://ann:{SECRET}@127.0.0.1:{closed_port}/v1?key={SECRET}",
    )
    assert checks["database"].startswith("failed: TOOLQ_DATABASE_URL")
    assert checks["broker"].startswith("failed: TOOLQ_BROKER_URL")
    assert checks["model"].startswith("failed: Check OPENAI_BASE_URL")
    assert all(checks[name].startswith("skipped") for name in ("schema", "workers", "loops"))


def test_servers_that_accept_and_never_answer_do_not_hang_it(doctor):
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        address = f"127.0.0.1:{frozen.getsockname()[1]}"
        checks = doctor(
            TOOLQ_DATABASE_URL=f"postgres://ann@{address}/toolq",
            TOOLQ_BROKER_URL=f"redis://{address}/0",
            OPENAI_BASE_URL=f"http://{address}/v1",
        )
    assert all(checks[name].startswith("failed") for name in ("database", "broker", "model"))


def test_with_no_model_it_says_so_and_sends_nothing(doctor, refusing_server):
    assert doctor(https_proxy=refusing_server.url)["model"].startswith("failed: No model is set")
    assert not refusing_server.requests


def test_a_refused_key_is_reported_without_the_key_or_the_servers_control_codes(toolq, refusing_server):
    ended = toolq("doctor", OPENAI_BASE_URL=f"{refusing_server.url}/v1", OPENAI_API_KEY=SECRET)
    assert "OPENAI_API_KEY" in ended.stdout and "401" in ended.stdout
    assert SECRET not in ended.output and "\x1b" not in ended.output
    assert refusing_server.requests == ["/v1/models"]


def test_a_model_that_the_server_does_not_list_is_a_warning(doctor):
    with ScriptedModel() as model:
        assert doctor(OPENAI_BASE_URL=model.url, TOOLQ_MODEL="scripted")["model"].startswith("ok")
        said = doctor(OPENAI_BASE_URL=model.url, TOOLQ_MODEL="other")["model"]
    assert said.startswith("warning") and "TOOLQ_MODEL" in said and "scripted" in said


def test_wrong_settings_are_all_named_and_stop_only_the_checks_that_need_them(doctor, rig):
    checks = doctor(
        TOOLQ_DATABASE_URL=rig.url,
        TOOLQ_BROKER_URL=f"amqp://ann:{SECRET}@127.0.0.1/",
        OPENAI_BASE_URL="no-scheme",
        TOOLQ_LEASE_SECONDS="soon",
        TOOLQ_API_KEYS=SECRET,
    )
    for name in ("TOOLQ_BROKER_URL", "OPENAI_BASE_URL", "TOOLQ_LEASE_SECONDS", "TOOLQ_API_KEYS"):
        assert name in checks["settings"]
    assert checks["broker"] == "skipped: Mend TOOLQ_BROKER_URL first."
    assert checks["model"] == "skipped: Mend OPENAI_BASE_URL first."
    assert checks["schema"].startswith("ok")


def test_a_webhook_with_no_secret_fails_the_settings(doctor, refusing_server):
    assert "TOOLQ_WEBHOOK_SECRET" in doctor(TOOLQ_WEBHOOK_URL=refusing_server.url)["settings"]
    assert not refusing_server.requests


def test_a_misspelt_variable_gets_a_suggestion(doctor):
    said = doctor(TOOLQ_DATABSE_URL=SECRET)["settings"]
    assert said == "warning: TOOLQ_DATABSE_URL is not a setting. Did you mean TOOLQ_DATABASE_URL?"


def test_a_missing_database_is_not_made_and_an_empty_one_asks_for_migrate(doctor, tmp_path):
    assert "toolq migrate" in doctor()["database"]
    assert not (tmp_path / ".toolq").exists()
    (tmp_path / "empty.db").touch()
    checks = doctor(TOOLQ_DATABASE_URL="sqlite:///empty.db")
    assert checks["database"].startswith("ok") and "toolq migrate" in checks["schema"]


def test_only_live_workers_and_loops_count(doctor, rig):
    rig.run(registry.beat, "dead worker", "worker", LEASE, [TOOLS["refund"]])
    rig.run(registry.beat, "dead loop", "loop", LEASE)
    rig.pass_time(2 * LEASE, silent=["dead worker", "dead loop"])
    rig.run(registry.beat, "api", "api", LEASE)
    checks = doctor(TOOLQ_DATABASE_URL=rig.url)
    assert checks["workers"].startswith("failed") and "`toolq worker" in checks["workers"]
    assert checks["loops"].startswith("failed") and "`toolq orchestrator" in checks["loops"]

    rig.run(registry.beat, "worker", "worker", LEASE, [TOOLS["plain"]])
    rig.run(registry.beat, "loop", "loop", LEASE)
    checks = doctor(TOOLQ_DATABASE_URL=rig.url)
    assert checks["workers"].startswith("warning: 1 alive, but none serves refund.")
    assert checks["loops"] == "ok: 1 alive."


def test_a_tool_that_its_deploy_has_paused_fails_with_the_fix(doctor, rig):
    for name in ("refund", "repay"):
        served = [replace(TOOLS["plain"], name=name, policy=Policy(once_per=["order"])), TOOLS["plain"]]
        rig.run(registry.serve, name, "worker", LEASE, served)
    said = doctor(TOOLQ_DATABASE_URL=rig.url)["workers"]
    assert said.startswith("failed: `repay` is paused") and 'effect="refund"' in said


def test_a_worker_on_another_broker_is_named_and_serves_nothing(doctor, rig, monkeypatch):
    rig.run(registry.beat, "stray", "worker", LEASE, [TOOLS["refund"]], "Redis database 1")
    said = doctor(TOOLQ_DATABASE_URL=rig.url)["workers"]
    assert said.startswith("failed: Workers that listen on Redis database 1") and "TOOLQ_BROKER_URL" in said

    rig.run(registry.beat, "released", "worker", LEASE, [TOOLS["plain"]])
    for broker, served in (("Redis database 0", {"plain"}), ("Redis database 1", {"plain", "refund"})):
        monkeypatch.setattr(rig.store, "broker", broker)
        tools = registry.read_fleet(rig.store, {}).tools
        assert (
            {name for name in tools if tools[name].workers}
            == sweeps.survey(rig.store, LEASE).served
            == served
        )


def test_a_sqlite_that_is_too_old_fails(doctor, tmp_path, monkeypatch):
    (tmp_path / "old.db").touch()
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    assert "needs 3.35" in doctor(TOOLQ_DATABASE_URL="sqlite:///old.db")["database"]


def test_a_list_of_hosts_reaches_the_one_that_is_up_and_a_read_only_one_fails(
    toolq, doctor, postgres, closed_port
):
    url = postgres.empty_database()
    listed = url.replace("@", f"@127.0.0.1:{closed_port},")
    assert toolq("migrate", TOOLQ_DATABASE_URL=listed).exit_code == 0
    assert doctor(TOOLQ_DATABASE_URL=listed)["database"].startswith("ok")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET default_transaction_read_only = on")
    assert "read-only" in doctor(TOOLQ_DATABASE_URL=url)["database"]


def test_beside_toolq_dev_it_looks_at_that_deployment(doctor, rig, tmp_path):
    (tmp_path / ".toolq").mkdir()
    addresses = f"export TOOLQ_DATABASE_URL={rig.url}\nexport TOOLQ_BROKER_URL=filesystem://{tmp_path}/dev\n"
    (tmp_path / ".toolq/dev.env").write_text(addresses)
    checks = doctor(TOOLQ_BROKER_URL=None)
    assert checks["schema"].startswith("ok") and checks["broker"] == f"ok: Files in {tmp_path}/dev."


def test_the_commands_load_nothing_heavy_until_they_run():
    program = (
        "import sys, toolq.cli; print(*{'sqlalchemy', 'redis', 'openai', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
