import io
import json
import logging
import sys
from datetime import datetime

import pytest

from tests.harness import unique
from tests.signals.conftest import KEY
from toolq import logs
from toolq.settings import Settings
from toolq.testing import HttpError, call

HOSTILE = "\x1b[2J\x07\r\u202e\ud800\n2030-01-01T00:00:00.000+00:00 ERROR   toolq forged"
SECRETS = {
    "api_keys": "acme:tenant-secret",
    "webhook_secret": "whsec_c2lnbmluZy1zZWNyZXQ=",
}
log = logging.getLogger("shop")


@pytest.fixture
def configure(monkeypatch):
    """Sets logging up as a server does, and undoes it after the test."""
    level = logging.root.level
    monkeypatch.setattr(logging.root, "handlers", [])
    yield lambda **settings: logs.configure(Settings(**{"log_level": "info"} | settings))
    logging.root.setLevel(level)
    logging.captureWarnings(False)
    logging.setLogRecordFactory(logging.LogRecord)


def test_a_plain_line_has_the_ids_only_while_they_are_in_hand(configure, capsys):
    configure(log_format="plain")
    with logs.about(job_id="job_1", call_id="call_2"):
        log.warning("Out of %s.", "stock")
    log.info("Idle.")
    log.debug("Not shown.")

    times, rests = zip(*(line.split(" ", 1) for line in capsys.readouterr().err.splitlines()), strict=True)
    assert rests == ("WARNING shop job_id=job_1 call_id=call_2 Out of stock.", "INFO    shop Idle.")
    assert datetime.fromisoformat(times[0]).tzinfo


def test_a_json_record_is_one_line_with_its_text_and_traceback_whole(configure, capsys):
    configure(log_format="json")
    with logs.about(job_id="job_1"):
        log.error("%s", HOSTILE, exc_info=ValueError("bad"))

    [line] = capsys.readouterr().err.splitlines()
    assert line.isascii() and line.isprintable()
    record = json.loads(line)
    assert datetime.fromisoformat(record.pop("time")).tzinfo
    assert record == {
        "level": "error",
        "logger": "shop",
        "message": HOSTILE,
        "job_id": "job_1",
        "traceback": "ValueError: bad",
    }


def test_plain_text_can_neither_drive_a_terminal_nor_pass_for_a_record(configure, capsys):
    configure(log_format="plain")
    log.error("%s", HOSTILE, exc_info=ValueError(HOSTILE))

    first, *others = capsys.readouterr().err.splitlines()
    assert first.endswith(r"\x1b[2J\x07\r\u202e\ud800")
    assert len(others) == 3
    assert all(line.startswith("    ") and line.isprintable() for line in others)


@pytest.mark.parametrize("log_format", ["plain", "json"])
def test_secrets_are_masked_in_messages_and_tracebacks(configure, capsys, monkeypatch, log_format):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-model-secret")
    configure(log_format=log_format, **SECRETS)
    text = f"sk-model-secret tenant-secret {SECRETS['webhook_secret']} postgresql://app:p@ss@db/orders"
    log.error("%s", text, exc_info=ValueError(text))
    assert capsys.readouterr().err.count("*** *** *** postgresql://***@db/***") == 2


@pytest.mark.parametrize(
    ("text", "logged"),
    [
        ('GET https://h:8/a?api_key=1 "HTTP/1.1 200 OK"', 'GET https://h:8/*** "HTTP/1.1 200 OK"'),
        ("404 for url 'https://h/T01/o'k,(x)y'.", "404 for url 'https://h/***'."),
        ("https://h?key=1 and https://h/ and https://h", "https://h?*** and https://h/ and https://h"),
        ("https://h:8/bot1:x/to/ann@mail.test", "https://h:8/***"),
        ("redis://:p@ss/word@db:6379 https://token@h", "redis://***@db:6379 https://***@h"),
        (
            "Max retries exceeded with url: /T01/x (Caused by",
            "Max retries exceeded with url: /*** (Caused by",
        ),
        ("connection broken by 'Timeout()': /T01/x", "connection broken by 'Timeout()': /***"),
        ('https://h:443 "POST /T01/x HTTP/1.1" 200', 'https://h:443 "POST /*** HTTP/1.1" 200'),
        ("Invalid URL 'h.test/T01/x': No scheme", "Invalid URL 'h.test/***': No scheme"),
        ("control characters. '/a?key=1'", "control characters. '/***'"),
        (r"Illegal header value b'Bearer a.b-c\n'", r"Illegal header value b'Bearer ***\n'"),
        ("{'Authorization': 'Basic YTpi'}", "{'Authorization': 'Basic ***'}"),
        (r"bad key two\nlines/+ or two%0Alines%2F%2B", "bad key *** or ***"),
        ('File "/srv/shop/tools.py": 3/4 of a monkey', 'File "/srv/shop/tools.py": 3/4 of a monkey'),
    ],
)
def test_a_librarys_line_is_redacted_for_an_applications_own_handler(configure, monkeypatch, text, logged):
    configure()
    monkeypatch.setenv("BANK_PRIVATE_KEY", "two\nlines/+\n")
    logging.root.handlers[:] = [logging.StreamHandler(written := io.StringIO())]
    logging.getLogger("httpx").info("%s", text)
    assert written.getvalue() == logged + "\n"


def test_a_printed_secret_is_masked_when_escaped_or_flushed_in_pieces(monkeypatch, capfd):
    monkeypatch.setenv("SMTP_PASSWORD", secret := 'made-up"p\u00e4ss')
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", sys.stdout)
        patch.setattr(sys, "stderr", sys.stderr)
        logs.redact_printing(Settings())
        print("sent", json.dumps(secret), json.dumps(secret, ensure_ascii=False), secret.encode())
        for character in f"made {secret} made\n50%":
            print(character, end="", flush=True)
    assert capfd.readouterr().out == """sent "***" "***" b'***'\nmade *** made\n50%"""


@pytest.mark.parametrize("password", ["short", "open,sesame)"])
def test_the_sentinels_password_is_masked_where_a_client_lists_its_options(configure, capsys, password):
    configure(broker_url=f"redis+sentinel://one/main?sentinel_password={password}")
    log.error("No master found: <Connection(db=0,password=%s,host=one)>", password)
    assert "(db=0,password=***,host=one)" in capsys.readouterr().err


def test_a_tools_own_log_and_its_traceback_are_in_its_workers_log_with_the_ids(untraced):
    text = unique()
    job = untraced.run(call("complain", text=f"{text} \x1b[2J {KEY}"), "Done.")

    [written] = [worker.log() for worker in untraced.workers if text in worker.log()]
    for words in ("About to fail", "Tool complain failed"):
        [line] = [line for line in written.splitlines() if words in line]
        assert job["id"] in line and job["tool_calls"][0]["id"] in line
    assert "raise RuntimeError(text)" in written
    assert "\x1b" not in written and KEY not in written
    assert "Traceback" not in json.dumps(job)


def test_a_models_failure_is_in_an_orchestrators_log_with_the_jobs_id(untraced):
    job = untraced.run(HttpError(400, "no such model"))
    lines = (line for process in untraced.orchestrators for line in process.log().splitlines())
    assert any(job["id"] in line and "no such model" in line for line in lines)
