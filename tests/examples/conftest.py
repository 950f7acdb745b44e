"""One deployment of examples/accounts_payable: PostgreSQL, Redis, stored keys and the application itself."""

import runpy
import subprocess
import sys
from contextlib import ExitStack, closing
from types import SimpleNamespace

import httpx2
import pytest

from tests.examples.payables import EXAMPLE, PASSWORD, SLACK_SECRET
from tests.harness import Stack
from tests.harness.processes import Process, free_port, until
from toolq import Client
from toolq.store.engine.version import migrate


@pytest.fixture(scope="package")
def site(postgres, tmp_path_factory):
    with ExitStack() as cleanup:
        outside = cleanup.enter_context(runpy.run_path(str(EXAMPLE / "stand_ins.py"))["StandIns"]())
        port, database = free_port(), postgres.new_database()
        url = f"http://127.0.0.1:{port}"
        settings = {
            "PYTHONPATH": EXAMPLE,
            "DATABASE_URL": database.replace("postgresql://", "postgresql+psycopg://"),
            "SESSION_SECRET": "made-up",
            "BANK_URL": f"{outside.url}/bank",
            "SLACK_URL": f"{outside.url}/slack/",
            "SLACK_BOT_TOKEN": "made-up",
            "SLACK_SIGNING_SECRET": SLACK_SECRET,
            "SLACK_CHANNEL": "payments",
            "TOOLQ_CORS_ORIGINS": url,
            "TOOLQ_WEBHOOK_URL": f"{url}/hooks/toolq",
            "TOOLQ_WEBHOOK_SECRET": "whsec_" + "bWFkZS11cCEh" * 4,
            "TOOLQ_LEASE_SECONDS": 5,  # so that a killed orchestrator's step is soon taken over
        }
        folder = tmp_path_factory.mktemp("payables")
        stack = cleanup.enter_context(closing(Stack(folder, database, tools="payables.tools", **settings)))
        migrate(stack.database_url)
        subprocess.run([sys.executable, "-m", "payables.seed", PASSWORD], env=stack.env, check=True)

        def create_key(name, *scopes):
            options = ["--tenant=payables", *(f"--scope={scope}" for scope in scopes)]
            created = stack.command("keys", "create", name, *options)
            assert created.returncode == 0, created.stderr
            return created.stdout.strip()

        keys = {
            "TOOLQ_API_KEY": create_key("web"),
            "SLACK_BOT_TOOLQ_KEY": create_key("slack-bot", "approve", "vouch", "admin"),
        }
        stack.api.headers["authorization"] = f"Bearer {keys['TOOLQ_API_KEY']}"
        stack.start()
        command = [sys.executable, "-m", "uvicorn", "payables.web:app", "--port", str(port)]
        web = Process(command, folder / "web.log", env=stack.env | keys, cwd=folder)
        cleanup.callback(web.destroy)
        until(lambda: stack.assert_running(web) and httpx2.get(url, trust_env=False).is_success)
        toolq = cleanup.enter_context(Client(stack.url, keys["TOOLQ_API_KEY"]))

        yield SimpleNamespace(url=url, stack=stack, toolq=toolq, outside=outside)

        assert "Traceback" not in web.log(), web.log()
