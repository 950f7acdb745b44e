"""Settings as people write them."""

import os

import pytest

from tests.harness.processes import clean_environment
from toolq.core.errors import SetupError
from toolq.envfile import load_env_file
from toolq.settings import api_at, load_settings


@pytest.fixture
def settings_from(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", clean_environment())

    def load(text, encoding="utf-8"):
        (tmp_path / ".env").write_bytes(text.encode(encoding))
        load_env_file(tmp_path / ".env")
        return load_settings()

    return load


def test_a_file_from_windows_with_quotes_exports_and_comments_is_read(settings_from):
    lines = [
        "export TOOLQ_MODEL='small'",
        "# keys",
        'TOOLQ_API_KEYS = "a:one, b:two:Submit+approve,"',
        "TOOLQ_MODEL_API=Chat # for now",
        "TOOLQ_LEASE_SECONDS=",
    ]
    settings = settings_from("\r\n".join(lines), "utf-8-sig")
    assert (settings.model, settings.model_api, settings.lease_seconds) == ("small", "chat", 10)
    assert [(key.tenant, len(key.scopes)) for key in settings.keys] == [("a", 3), ("b", 2)]


@pytest.mark.parametrize(
    "line", ["$env:TOOLQ_API_KEYS=a:b", "TOOLQ_API_KEYS:a:b", "\ufeffTOOLQ_API_KEYS=a:b", "set TOOLQ_MODEL=a"]
)
def test_a_setting_that_would_be_passed_over_is_refused_by_its_line(settings_from, line):
    with pytest.raises(SetupError, match="line 4: write it as NAME=value"):
        settings_from(f"Logging:Level=debug\r\nTOOLQ_MODEL\r\n\r\n{line}")


def test_the_environment_wins_over_the_file(settings_from):
    os.environ["TOOLQ_MODEL"] = "set"
    assert settings_from("TOOLQ_MODEL=filed").model == "set"


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("TOOLQ_DATABASE_URL=postgres://u:p@db/app", "database_url", "postgresql+psycopg://u:p@db/app"),
        ("TOOLQ_DATABASE_URL=postgres://u:p@db/app/", "database_url", "postgresql+psycopg://u:p@db/app"),
        (
            "TOOLQ_DATABASE_URL=postgresql+asyncpg://db/app?sslmode=require",
            "database_url",
            "postgresql+psycopg://db/app?sslmode=require",
        ),
        (
            "TOOLQ_DATABASE_URL=postgres://u:p,q@one:6432,[::1]/app?sslmode=require",
            "database_url",
            "postgresql+psycopg://u:p,q@/app?host=one,%3A%3A1&port=6432,5432"
            "&target_session_attrs=read-write&sslmode=require",
        ),
        ("TOOLQ_DATABASE_URL=postgres:///?host=/run", "database_url", "postgresql+psycopg:///?host=/run"),
        ("TOOLQ_WEBHOOK_SECRET='new, old,'", "webhook_secrets", ["new", "old"]),
        ("TOOLQ_BROKER_URL=rediss://:p@cache:6380/2/", "broker_url", "rediss://:p@cache:6380/2"),
        ("TOOLQ_BROKER_URL=valkey://cache/", "broker_url", "redis://cache"),
    ],
)
def test_urls_work_as_people_write_them(settings_from, line, name, value):
    assert getattr(settings_from(line), name) == value


@pytest.mark.parametrize(
    "line",
    [
        "TOOLQ_DATABASE_URL=mysql://u:hunter2@db/app",
        "TOOLQ_DATABASE_URL=postgres://u:hunter2/x@db/app",
        "TOOLQ_DATABASE_URL=postgres://u:x@hunter2@db/app",
        "TOOLQ_DATABASE_URL=sqlite:///:memory:",
        "TOOLQ_BROKER_URL=amqp://u:hunter2@rabbit",
        "TOOLQ_BROKER_URL=redis://:hunter2@cache/main",
        "TOOLQ_BROKER_URL=redis://:hunter2@cache/0?colour=blue",
        "TOOLQ_BROKER_URL=redis://:hunter2/x@cache",
        "TOOLQ_BROKER_URL=sentinel://:hunter2@one;sentinel://:hunter2@two",
        "OPENAI_BASE_URL=localhost:11434/hunter2",
        "TOOLQ_API_KEYS=hunter2",
        "TOOLQ_API_KEYS=a:hunter2:root",
        "TOOLQ_API_KEYS=a:hunter2,b:hunter2",
        "TOOLQ_API_KEYS=,",
        "TOOLQ_LEASE_SECONDS=hunter2",
        "TOOLQ_MODEL_API=completions",
        "TOOLQ_WEBHOOK_URL=https://hooks.example/hunter2",
    ],
)
def test_a_wrong_setting_names_its_variable_and_shows_no_secret(settings_from, line):
    with pytest.raises(SetupError) as raised:
        settings_from(line)
    assert line.partition("=")[0] in str(raised.value) and "hunter2" not in str(raised.value)


def test_a_file_that_cannot_be_read_says_why(settings_from):
    with pytest.raises(SetupError, match="UTF-8"):
        settings_from("TOOLQ_MODEL=x", "utf-16")
    with pytest.raises(SetupError, match="line 2"):
        settings_from("TOOLQ_MODEL=x\nTOOLQ_API_KEYS='a:hunter2\n")


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("https://mine.openai.azure.com/openai/v1/", "responses"),
        ("https://mine.services.ai.azure.com/models", "chat"),
        ("https://mine.openai.azure.com/openai/deployments/d", "chat"),
        ("https://vllm.westeurope.cloudapp.azure.com/v1", "chat"),
        ("http://localhost:11434/v1", "chat"),
        ("https://mine.services.ai.azure.com/openai/v1", "responses"),
    ],
)
def test_a_servers_address_chooses_its_api(url, api):
    assert api_at(url) == api
