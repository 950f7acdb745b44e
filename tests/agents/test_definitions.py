"""What a worker makes of a module's agents, and of mistakes in them."""

import pytest

from toolq.core.errors import SetupError
from toolq.orchestrator.admission.bodies import JobSettings
from toolq.tools.agent import Agent, AgentSettings
from toolq.workers.sources.agents import load_agents
from toolq.workers.sources.loading import load_tools

HEADER = "from toolq import Agent, tool\n@tool\ndef ping() -> str: ...\n"


def load(file):
    tools = load_tools([file])
    return tools, {agent.name: agent for agent in load_agents([file], tools)}


def test_an_agent_takes_each_setting_of_a_job():
    assert JobSettings.model_fields.keys() - {"tools"} <= AgentSettings.__annotations__.keys()
    for name in AgentSettings.__annotations__:
        with pytest.raises(ValueError, match=f"{name} is .* Make it"):
            Agent("a", **{name: object()})


def test_an_agent_brings_its_tools_and_sub_agents_from_other_modules(write):
    write("below.py", "helper = Agent('helper', tools=[ping])", HEADER)
    tools, agents = load(
        write("top.py", "import below, toolq\n[toolq.Agent('top', tools=[below.helper])]", "")
    )
    assert list(tools) == ["ping"]
    assert {name: agent.tool_names for name, agent in agents.items()} == {
        "top": ["helper"],
        "helper": ["ping"],
    }


@pytest.mark.parametrize(
    ("code", "fix"),
    [
        ("Agent('a', instruction='Hi.')", "Did you mean 'instructions'?"),
        ("Agent('a', max_steps=0)", "a whole number, 1 or more"),
        ("Agent('my agent')", "ASCII letters"),
        ("Agent('a', user='ada')", "Give it when you submit one"),
        ("Agent('a', tools=ping)", "Make it a list"),
        ("Agent('a', tools=[print])", "Put @tool above it"),
        ("Agent('a', tools=[3])", "Give a function that has @tool"),
        ("Agent('a', tools=[ping, 'ping'])", "Remove or rename one"),
        ("Agent('a', tools=[ping], tool_choice={'function': {'name': 'pong'}})", "Did you mean 'ping'?"),
        ("Agent('a', output_type=int, output_schema={})", "Remove one"),
        ("Agent('a', output_type=Agent)", "has no JSON Schema"),
        ("Agent('a', output_schema={'type': 'text'})", "cannot be used"),
        ("Agent('a', model_params={'stop': {1}})", "model_params is not JSON"),
        ("Agent('ping')", "a tool has the same name"),
        ("Agent('a'), Agent('a', max_steps=2)", "another has the same name"),
    ],
)
def test_a_mistake_is_told_with_its_line_and_its_fix(write, code, fix):
    with pytest.raises(SetupError) as error:
        load(write("shop_agents.py", code, HEADER))
    assert "shop_agents.py, line 4: agent " in str(error.value) and fix in str(error.value)
