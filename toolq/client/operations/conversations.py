"""Conversations, and the users who write in them."""

from collections.abc import AsyncGenerator
from typing import Any
from uuid import UUID

from toolq.client.connection import given, segment
from toolq.client.fields import (
    id_of,
)
from toolq.client.operations.base import Operations, conversation_path
from toolq.client.stream import ConversationEvents
from toolq.models import (
    Conversation,
    Event,
    Job,
    Page,
    Summary,
    Token,
)
from toolq.tools.agent import Agent


class ConversationOperations(Operations):
    def conversation_events(
        self,
        conversation: Job | str | int | UUID,
        *,
        after: str | None = None,
        from_job: Job | str | None = None,
        timeout: float | None = None,
        results: bool = True,
    ) -> AsyncGenerator[Event, None]:
        """The events of a conversation's jobs, future ones too: all, from a job on, or `after` an event's id.

        They end after `timeout` seconds, or when the conversation is deleted.
        """
        query = {"results": results and None, "from_job": None if from_job is None else id_of(from_job)}
        return ConversationEvents(self._api, conversation_path(conversation), after, query).read(timeout)

    async def messages(self, conversation: Job | str | int | UUID) -> list[dict[str, Any]]:
        """The messages of a conversation, or of a job's, oldest first, in the Chat Completions form."""
        path = f"{conversation_path(conversation)}/messages"
        return [message async for message in self._api.items(Page[dict[str, Any]], path)]

    async def summaries(self, conversation: Job | str) -> list[Summary]:
        """Those that `compact` made of a conversation, or of a job's, oldest first."""
        path = f"{conversation_path(conversation)}/summaries"
        return [summary async for summary in self._api.items(Page[Summary], path)]

    async def fork(
        self,
        conversation: Job | str | int | UUID,
        *,
        before_job: Job | str | None = None,
        conversation_id: str | None = None,
    ) -> Conversation:
        """A new conversation with a copy of this one's messages: all, or those before a job's."""
        before = None if before_job is None else id_of(before_job)
        body = given({"before_job": before, "conversation_id": conversation_id})
        path = f"{conversation_path(conversation)}/fork"
        return await self._api.fetch(Conversation, "POST", path, body=body, repeatable=False)

    async def delete_conversation(self, conversation: Job | str | int | UUID) -> None:
        """Remove a conversation, or a job's, with all its jobs, messages and cached results."""
        await self._api.send("DELETE", conversation_path(conversation), repeatable=False)

    async def delete_user(self, user: str | int | UUID) -> None:
        """Remove each conversation that the user ever wrote in. After a 409, call it again later."""
        await self._api.send("DELETE", f"users/{segment('' if user is None else str(user))}")

    async def create_token(self, user: str | int | UUID, agent: Agent | str, *, ttl: float = 900) -> Token:
        """A token with which this user's page can talk to this agent, for `ttl` seconds."""
        body = {"user": user, "agent": agent if isinstance(agent, str) else agent.name, "ttl": ttl}
        return await self._api.fetch(Token, "POST", "tokens", body=body)
