"""The tools and agents that workers have published."""

from toolq.client.connection import given, segment
from toolq.client.fields import (
    name_of,
)
from toolq.client.operations.base import Operations
from toolq.models import (
    Page,
    PublishedAgent,
    Tool,
)
from toolq.tools.agent import Agent


class CatalogOperations(Operations):
    async def tools(self) -> list[Tool]:
        """The registered tools, each with its number of live workers."""
        return [tool async for tool in self._api.items(Page[Tool], "tools")]

    async def remove_tool(self, tool: Tool | str) -> None:
        """Unregister a tool that no live worker serves."""
        name = tool if isinstance(tool, str) else tool.name
        await self._api.send("DELETE", f"tools/{segment(name)}", repeatable=False)

    async def pause(self, tool: Tool | str, *, all_tenants: bool = False, by: str | None = None) -> Tool:
        """Hold the tool's calls. Once this returns, no attempt starts."""
        return await self._switch(tool, "pause", all_tenants, by)

    async def resume(self, tool: Tool | str, *, all_tenants: bool = False, by: str | None = None) -> Tool:
        """Let a paused tool's calls go on."""
        return await self._switch(tool, "resume", all_tenants, by)

    async def _switch(self, tool: Tool | str, action: str, all_tenants: bool, by: str | None) -> Tool:
        path = f"tools/{segment(tool if isinstance(tool, str) else tool.name)}/{action}"
        query = {"all_tenants": all_tenants or None}
        return await self._api.fetch(Tool, "POST", path, query=query, body=given({"by": by}))

    async def pause_all(
        self, *patterns: str, writes: bool = False, all_tenants: bool = False, by: str | None = None
    ) -> list[Tool]:
        """Pause the tools that match, or with `writes` are not `read_only`, even those deployed later."""
        return await self._switch_all(patterns, writes, "pause", all_tenants, by)

    async def resume_all(
        self, *patterns: str, writes: bool = False, all_tenants: bool = False, by: str | None = None
    ) -> list[Tool]:
        """Undo `pause_all`."""
        return await self._switch_all(patterns, writes, "resume", all_tenants, by)

    async def _switch_all(
        self, patterns: tuple[str, ...], writes: bool, action: str, all_tenants: bool, by: str | None
    ) -> list[Tool]:
        query = {"all_tenants": all_tenants or None}
        body = given({"patterns": list(patterns), "writes": writes, "by": by})
        return (await self._api.fetch(Page[Tool], "POST", f"tools/{action}", query=query, body=body)).data

    async def agents(self) -> list[PublishedAgent]:
        """The published agents, each in the version that a job would get."""
        return [agent async for agent in self._api.items(Page[PublishedAgent], "agents")]

    async def remove_agent(self, agent: Agent | str) -> None:
        """Withdraw an agent that no live worker publishes."""
        await self._api.send("DELETE", f"agents/{segment(name_of(agent))}", repeatable=False)
