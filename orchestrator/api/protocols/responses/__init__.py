"""The Responses API in front of jobs.

`request` and `input_items` turn a body into a job, `creation` starts, joins, resumes or branches it, and
`renderer` writes its output.
"""

from toolq.orchestrator.api.protocols.responses.routes import router

__all__ = ["router"]
