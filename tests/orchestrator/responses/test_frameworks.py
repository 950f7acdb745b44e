"""Agent frameworks whose default API this is, each with a tool of its own beside the workers'."""

import asyncio
import json

import openai
import pytest
from pydantic import BaseModel

from tests.harness.processes import unique
from tests.orchestrator.responses.helpers import last_sent, on_postgres
from toolq.testing import RESULTS, call

pytestmark = [on_postgres, pytest.mark.parametrize("streams", [False, True])]


def locate() -> str:
    """The user's city."""
    return "Oslo"


class Place(BaseModel):
    city: str


def run(stack, talk):
    async def with_client():
        async with openai.AsyncOpenAI(base_url=f"{stack.url}/v1", api_key="none", max_retries=0) as client:
            await talk(client)

    asyncio.run(with_client())
    assert not stack.model.refused


def test_the_openai_agents_sdk(stack, streams, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")  # or it would send its traces to OpenAI
    import agents

    agents.set_trace_processors([])
    key = unique()
    first = stack.model.script([call("work", key=key), call("locate")], RESULTS)
    second = stack.model.script('{"city": "Oslo"}')

    async def talk(client):
        model = agents.OpenAIResponsesModel("m", client)
        agent = agents.Agent(
            "guide", instructions="Guide.", model=model, tools=[agents.function_tool(locate)]
        )
        if streams:
            result = agents.Runner.run_streamed(agent, first, auto_previous_response_id=True)
            assert [event async for event in result.stream_events()]
        else:
            result = await agents.Runner.run(agent, first)
        assert json.loads(result.final_output) == [f"{key}:1", "Oslo"]
        history = [*result.to_input_list(), {"role": "user", "content": second}]
        assert (await agents.Runner.run(agent.clone(output_type=Place), history)).final_output.city == "Oslo"

    run(stack, talk)
    assert len(stack.ledger(key)) == 1 and '"name": "work", "arguments"' in last_sent(stack, second)


def test_pydantic_ai(stack, streams, monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    key = unique()
    first = stack.model.script([call("work", key=key), call("locate")], RESULTS)
    second = stack.model.script(call("final_result", city="Oslo"))

    async def talk(client):
        agent = Agent(
            OpenAIResponsesModel("gpt-5.6", provider=OpenAIProvider(openai_client=client)), tools=[locate]
        )
        agent.instrument = False
        if streams:
            async with agent.run_stream(first) as result:
                output = await result.get_output()
            [made, *_] = result.all_messages()[1].parts
            assert made.args_as_dict()["tool_args"] == {"key": key}
        else:
            output = (result := await agent.run(first)).output
        assert json.loads(output) == [f"{key}:1", "Oslo"]
        later = await agent.run(second, message_history=result.all_messages(), output_type=Place)
        assert later.output == Place(city="Oslo")
        await client.responses.cancel(later.response.provider_response_id)

    run(stack, talk)
    assert len(stack.ledger(key)) == 1
