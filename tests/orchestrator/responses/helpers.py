import json

import pytest
from sqlalchemy import NullPool, create_engine

from tests.harness.processes import until

TOOLS = [{"type": "function", "name": "locate", "parameters": {"type": "object"}, "strict": False}]

on_postgres = pytest.mark.parametrize("stack", ["postgres"], indirect=True)


def items(response, kind):
    return [item for item in response.output if item.type == kind]


def outputs(response, *results):
    pairs = zip(items(response, "function_call"), results, strict=True)
    return [{"type": "function_call_output", "call_id": c.call_id, "output": result} for c, result in pairs]


def job_of(stack, response):
    return stack.job({"id": f"job_{response.id.split('_')[1]}"})


def ended(responses, response_id):
    def look():
        response = responses.retrieve(response_id)
        return response.status not in ("queued", "in_progress") and response

    return until(look)


def last_sent(stack, prompt):
    return json.dumps(stack.model.requests(prompt)[-1].body)


def refused(kind, code):
    return pytest.raises(kind, check=lambda error: error.code == code)


def execute(stack, statement):
    url = stack.database_url.replace("postgresql:", "postgresql+psycopg:")
    with create_engine(url, poolclass=NullPool).begin() as connection:
        assert connection.execute(statement).rowcount
