"""A message of a conversation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

from toolq.core import file_parts
from toolq.core.files import base64_size

_PREVIEW_CHARS = 200


class Origin(StrEnum):
    """Who wrote a message. Its role does not say: toolq writes in the user's role, and a client in any."""

    USER = "user"
    MODEL = "model"
    TOOL = "tool"
    TOOLQ = "toolq"


@dataclass(frozen=True, slots=True)
class Message:
    body: dict[str, Any]
    """The message in the Chat Completions form, which the API shows and every provider is given."""
    origin: Origin
    state: dict[str, Any] | None = None
    """What only the model that wrote the message may be sent again, such as its reasoning."""
    tool_name: str | None = None
    """The tool whose result this is."""
    file_bytes: int = 0
    """What the stored files that it names would add to a request."""

    @classmethod
    def prompt(cls, text: str, origin: Origin = Origin.TOOLQ) -> Self:
        """Make a message with this text in the user's role."""
        return cls({"role": "user", "content": text}, origin)

    @classmethod
    def result(cls, call_id: str, tool_name: str | None, content: Any) -> Self:
        return cls(
            {"role": "tool", "tool_call_id": call_id, "content": content}, Origin.TOOL, None, tool_name
        )

    @classmethod
    def from_client(
        cls, bodies: Iterable[dict[str, Any]], states: Mapping[int, dict[str, Any]] | None = None
    ) -> list[Self]:
        """Convert a request's messages. `states` has the state that toolq kept for some, by index."""
        names: dict[str | None, str] = {}
        found = []
        for index, body in enumerate(bodies):
            names |= {call["id"]: call["function"]["name"] for call in body.get("tool_calls") or ()}
            found.append(
                cls(body, Origin.USER, (states or {}).get(index), names.get(body.get("tool_call_id")))
            )
        return found

    def with_files(self, sizes: Mapping[str, int] | None) -> Self:
        """Return the message with parts that name these stored files, whose sizes are given by id."""
        if not sizes:
            return self
        body = self.body | {"content": [*self.parts, *map(file_parts.naming, sizes)]}
        return replace(self, body=body, file_bytes=sum(map(base64_size, sizes.values())))

    @property
    def file_ids(self) -> list[str]:
        return file_parts.ids_of(self.parts) if self.file_bytes else []

    @property
    def role(self) -> str:
        return str(self.body["role"])

    @property
    def parts(self) -> list[dict[str, Any]]:
        content = self.body.get("content")
        if isinstance(content, list):
            return content
        return [{"type": "text", "text": content}] if content else []

    @property
    def text(self) -> str:
        """The content for a person to read, in which a picture or a file is only named."""
        return "\n".join(str(part.get("text", f"[{part.get('type')}]")) for part in self.parts)


def preview_of(messages: Sequence[Message]) -> str:
    """Return the start of the last user message's text."""
    parts = next((message.parts for message in reversed(messages) if message.role == "user"), [])
    texts = (part["text"][:_PREVIEW_CHARS] for part in parts if part["type"] == "text")
    return " ".join(texts)[:_PREVIEW_CHARS]
