"""The deployment that a release's data is recorded from, and that opens the data again."""

from pathlib import Path

from tests.harness import Stack
from tests.orchestrator.webhooks.receiver import SECRET
from toolq.testing import RESULTS, HttpError, Turn, call

HERE = Path(__file__).parent
DECADES = 10**9  # the limit of a timeout, so that the recorded work stays open
ODD_TEXT = "nul \0, é, 日本, 🙂, 'quoted', \\, 100%\nand a line"
LOCATE = {"type": "function", "function": {"name": "locate"}}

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
}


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
            TOOLQ_WEBHOOK_URL=webhook_url,
            TOOLQ_WEBHOOK_SECRET=SECRET,
            TOOLQ_WEBHOOK_RETRY_SECONDS=DECADES,
        )
        (self.folder / "acts").touch()
        for name, turns in SCRIPTS.items():
            self.model.script(*turns, prompt=name)

    def begin(self, name, **fields):
        return self.post("/v1/jobs", input=name, timeout=DECADES, action_timeout=DECADES, **fields)

    def submit_idempotent(self):
        return self.api.post("/v1/jobs", json={"input": "idempotent"}, headers={"idempotency-key": "one"})

    def decide(self, job, verb, **body):
        return self.post(f"/v1/tool-calls/{job['tool_calls'][0]['id']}/{verb}", **body)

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
