"""The Responses API in front of jobs.

`request` and `items` turn a body into a job, `creation` starts, joins, resumes or branches it, and `output`
turns its stored events into a response and its stream, which `following` keeps up to date.
"""

from toolq.orchestrator.api.responses.routes import router

__all__ = ["router"]
