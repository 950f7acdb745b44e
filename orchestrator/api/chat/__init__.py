"""Chat Completions in front of jobs.

`request` turns a body into a job, `completion` starts, joins or resumes it and waits, `replies` reads
the answer from the store, and `wire` writes it.
"""

from toolq.orchestrator.api.chat.routes import router

__all__ = ["router"]
