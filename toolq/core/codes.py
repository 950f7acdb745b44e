"""The codes with which toolq ends a job or a call. A tool's own errors may have any other."""

from enum import StrEnum


class Code(StrEnum):
    CANCELLED = "cancelled"
    TIMEOUT = "timeout"

    # Of a job, or of one request to its model.
    MAX_STEPS = "max_steps"
    MAX_TOOL_CALLS = "max_tool_calls"
    TOKEN_BUDGET = "token_budget"
    COST_BUDGET = "cost_budget"
    INVALID_OUTPUT = "invalid_output"
    REFUSAL = "refusal"
    CONTEXT_LENGTH = "context_length"
    MODEL_ERROR = "model_error"
    ORCHESTRATOR_LOST = "orchestrator_lost"
    INTERNAL_ERROR = "internal_error"

    # Of a call, or of one of its attempts.
    UNKNOWN_TOOL = "unknown_tool"
    INVALID_ARGUMENTS = "invalid_arguments"
    TRUNCATED = "truncated"
    REPEATED_CALL = "repeated_call"
    DUPLICATE_CALL = "duplicate_call"
    REJECTED = "rejected"
    EXPIRED = "expired"
    UNAVAILABLE = "unavailable"
    WORKER_LOST = "worker_lost"
    TOOL_FAILED = "tool_failed"
    NOT_FOUND = "not_found"
    TOO_DEEP = "too_deep"
    NOT_RECORDED = "not_recorded"
    OUTCOME_UNKNOWN = "outcome_unknown"
