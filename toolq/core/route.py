"""Who fulfils a call. `toolq/store/calls/routes/` has what each one does."""

from enum import StrEnum


class Route(StrEnum):
    WORKER = "worker"
    CLIENT = "client"
    ORCHESTRATOR = "orchestrator"
    AGENT = "agent"
    RECORDED = "recorded"
