"""Chat Completions in front of jobs.

`request` turns a body into a job, `completion` starts, joins or resumes it, and `renderer` writes its output.
"""

from toolq.orchestrator.api.protocols.chat.routes import router

__all__ = ["router"]
