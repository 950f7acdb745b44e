"""The deployment that a release's data is recorded from, and that opens the data again."""

from contextlib import closing
from pathlib import Path

from sqlalchemy import NullPool, create_engine

from tests.harness import Stack
from tests.orchestrator.webhooks.receiver import SECRET
from toolq.orchestrator.loop.summaries import INSTRUCTIONS
from toolq.testing import RESULTS, HttpError, Turn, call

HERE = Path(__file__).parent
DECADES = 10**9  # the limit of a timeout, so that the recorded work stays open
ODD_TEXT = "nul \0, é, 日本, 🙂, 'quoted', \\, 100%\nand a line"
LOCATE = {"type": "function", "function": {"name": "locate"}}
PHOTO = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 500}}
MODELS = """
providers.first = {base_url = "URL", api = "responses"}
models.smart = {provider = "first", fallback = ["spare"], price = {input = 100, output = 1000}}
models.spare = {model = "scripted", price = {input = 1000, output = 10000}}
"""
"""A reply of `smart` costs $0.02, and one of `spare` $0.20."""

SCRIPTS = {
    "odd text": [[call("echo", text=ODD_TEXT), call("work", order=7), call("nonsense")], RESULTS],
    "hold and cache": [[call("ship", order="shipped"), call("look_up", order="cached")], RESULTS],
    "structured": ['{"n": 1}'],
    "failed": [Turn(text="at last", failures=[HttpError(400)])],
    "cancelled": [call("refund", order="cancelled"), RESULTS],
    "rejected": [call("refund", order="rejected"), RESULTS],
    "approval": [call("refund", order="approved"), RESULTS],
    "queued turn": ["next"],
    "client's call": [[call("locate"), call("work", order="beside")], RESULTS],
    "unknown outcome": [call("charge", order="lost"), RESULTS],
    "completion": [call("work", order="hidden"), call("locate"), RESULTS],
    "idempotent": ["once"],
    "running call": [call("work", order="running"), RESULTS],
    "running charge": [call("charge", order="charging"), RESULTS],
    "queued call": [call("work", order="queued"), RESULTS],
    "queued job": ["started"],
    # Recorded since 0.2.0.
    "fallback": [call("work", order=1.5), Turn(text="by the spare", failures=[HttpError(401)])],
    "retried": [call("work", order="first"), Turn(calls=call("locate"), failures=[HttpError(400)]), RESULTS],
    "over budget": [call("work", order="cheap"), call("work", order="dear"), RESULTS],
    "steered": [call("courier"), RESULTS],
    "steered and read": [call("courier"), RESULTS],
    "detached": [call("refund", order="detached"), "pending", "followed"],
    "followed": [call("refund", order="followed"), "pending", "followed"],
    "unreported": [call("refund", order="unreported"), call("locate"), "located", "followed"],
    "tree": [call("clerk", input="child"), RESULTS],
    "child": [call("refund", order="below"), RESULTS],
    "ended tree": [call("clerk", input="quick child"), RESULTS],
    "quick child": ["nothing to do"],
    "duplicate": [call("charge", order="lost"), RESULTS],
    "photo": ["a photo"],
    "long": ["ok " * 500],
    INSTRUCTIONS: ["They talked."],
    "response": [call("work", order="inside"), "first response"],
    "open response": [call("locate"), RESULTS],
    "retrying": [Turn(text="recovered", failures=[HttpError(503, headers={"retry-after": "50"})])],
    "asking": [Turn(text="asked again", failures=[Turn(text="too late", delay=600)])],
}


def restore(dump, url):
    """Load a recording. Its processes are long dead, so a short lease saves the migration's wait."""
    statements = dump.read_text(encoding="utf-8")
    with closing(create_engine(url, poolclass=NullPool).raw_connection()) as connection:
        if dump.stem == "sqlite":
            connection.executescript(f"{statements} UPDATE toolq_processes SET lease = 0;")
        else:
            connection.execute("SET client_encoding = utf8")
            connection.execute(f"{statements} UPDATE public.toolq_processes SET lease = 0;")
        connection.commit()


class Shop(Stack):
    """Each job's input is the name of its script."""

    def __init__(self, folder, database_url, webhook_url):
        super().__init__(
            folder,
            database_url,
            redis=bool(database_url),
            tools=HERE / "tools.py",
            TOOLQ_API_KEYS="acme:key-of-acme",
            TOOLQ_LEASE_SECONDS=3,
            TOOLQ_UNAVAILABLE_SECONDS=DECADES,
            TOOLQ_MAX_TOKEN_SECONDS=DECADES,
            TOOLQ_MODELS_FILE=Path(folder, "models.toml"),
            TOOLQ_WEBHOOK_URL=webhook_url,
            TOOLQ_WEBHOOK_SECRET=SECRET,
            TOOLQ_WEBHOOK_RETRY_SECONDS=DECADES,
        )
        (self.folder / "acts").touch()
        (self.folder / "models.toml").write_text(MODELS.replace("URL", self.model.url))
        for name, turns in SCRIPTS.items():
            self.model.script(*turns, prompt=name)

    def begin(self, name, **fields):
        return self.post("/v1/jobs", input=name, timeout=DECADES, action_timeout=DECADES, **fields)

    def submit_idempotent(self):
        return self.api.post("/v1/jobs", json={"input": "idempotent"}, headers={"idempotency-key": "one"})

    def decide(self, job, verb, **body):
        return self.post(f"/v1/tool-calls/{job['tool_calls'][0]['id']}/{verb}", **body)

    def steer(self, job, text, key):
        body = {"input": text, "conversation_id": job["conversation_id"], "if_busy": "steer"}
        return self.api.post("/v1/jobs", json=body, headers={"idempotency-key": key})

    def feed(self, conversation_id):
        """The id and the name of each of the conversation's events so far."""
        text = self.api.get(f"/v1/conversations/{conversation_id}/events?timeout=1").text
        return [line for line in text.splitlines() if line.startswith(("id:", "event:"))]

    def read(self, path):
        """What a path shows, without the totals that the jobs in motion will add to."""
        if path.endswith("/events"):
            return self.feed(path.split("/")[3])
        found = self.api.get(path).raise_for_status().json()
        if path.startswith("/v1/usage"):
            return [row for row in found["data"] if row["key"] not in (None, "scripted")]
        return found

    def acts(self):
        """The order of each run of a tool."""
        return (self.folder / "acts").read_text().split()

    def view(self, job):
        """All that the API shows of a job."""
        job = self.job(job)
        return {
            "job": job,
            "steps": self.get(f"/v1/jobs/{job['id']}/steps"),
            "messages": self.messages(job),
            "events": list(self.events(job)) if job["finished_at"] else None,
        }
