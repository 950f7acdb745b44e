"""Agents on the harness's tools. TONE changes the one at the bottom of the tree."""

import os
from dataclasses import dataclass

from tests.harness import tools
from toolq import Agent, tool


@dataclass
class Count:
    heads: int


work, gated = tool(tools.act, name="work"), tool(tools.act, name="gated", approval=True)

counter = Agent("counter", description="Counts heads.", output_type=Count)
clerk = Agent(
    "clerk",
    instructions=f"Be {os.environ.get('TONE', 'kind')}.",
    tools=[work, gated, tools.context, "clerk"],
    model="small",
    detach_after=0,
)
front = Agent(
    "front",
    description="Answers customers.",
    instructions="Help.",
    tools=[gated, clerk, counter],
    model_params={"temperature": 0},
    max_steps=7,
)
