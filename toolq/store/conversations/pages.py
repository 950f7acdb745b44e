"""A history, read from its end in pages of a bounded size. Messages never change, so it takes no lock."""

from itertools import accumulate

from sqlalchemy import ColumnElement, func, literal_column, select

from toolq.database.sql import Arg, Sql
from toolq.store.conversations.history import SIZE, StoredMessage, select_messages
from toolq.store.engine.store import Store
from toolq.store.engine.tables import INSTRUCTS, messages

PAGE_BYTES = 1024 * 1024
_PAGE_MESSAGES = 1000

_between = (
    messages.c.conversation_key == Arg("key"),
    messages.c.position >= Arg("start"),
    messages.c.position < Arg("end"),
)
_TOTAL_SIZE = Sql(select(func.coalesce(func.sum(SIZE), 0).label("size")).where(*_between))


class _Pages:
    def __init__(self, *conditions: ColumnElement[bool]) -> None:
        size = SIZE + func.coalesce(messages.c.file_bytes, 0)
        sizes = select(messages.c.position, size.label("size")).where(*_between, *conditions)
        self._sizes = Sql(sizes.order_by(messages.c.position.desc()).limit(_PAGE_MESSAGES))
        self._messages = select_messages(*_between, *conditions)

    def __call__(
        self, store: Store, key: str, start: int, end: int, size: int = PAGE_BYTES
    ) -> list[StoredMessage]:
        """Read the last messages between `start` and `end`: as many as fit in `size`, and at least one."""
        sizes = store.rows(self._sizes(key=key, start=start, end=end))
        if not sizes:
            return []
        fitting = sum(total <= min(size, PAGE_BYTES) for total in accumulate(row["size"] for row in sizes))
        return store.rows(self._messages(key=key, start=sizes[max(fitting, 1) - 1]["position"], end=end))


last_messages = _Pages()
last_instructions = _Pages(literal_column(INSTRUCTS))


def stored_size(store: Store, key: str, start: int, end: int) -> int:
    return int(store.rows(_TOTAL_SIZE(key=key, start=start, end=end))[0]["size"])
