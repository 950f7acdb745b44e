"""A history, read from its end in pages of a bounded size. Messages never change, so it takes no lock."""

from itertools import accumulate

from sqlalchemy import TextClause, func, select, text

from toolq.database.sql import Arg, Record, Size, Sql
from toolq.store.engine.store import Store
from toolq.store.engine.tables import INSTRUCTS, messages

PAGE_BYTES = 1024 * 1024
_PAGE_MESSAGES = 1000

SIZE = Size(messages.c.message) + func.coalesce(Size(messages.c.raw), 0)
_between = (
    messages.c.conversation_key == Arg("key"),
    messages.c.position >= Arg("start"),
    messages.c.position < Arg("end"),
)
_TOTAL_SIZE = Sql(select(func.coalesce(func.sum(SIZE), 0).label("size")).where(*_between))


class _Pages:
    def __init__(self, *conditions: TextClause) -> None:
        found = select(*messages.c["position", "job_id", "message", "raw"]).where(*_between, *conditions)
        last_first = found.order_by(messages.c.position.desc()).limit(_PAGE_MESSAGES)
        self._sizes = Sql(last_first.with_only_columns(messages.c.position, SIZE.label("size")))
        self._messages = Sql(found.order_by(messages.c.position))

    def __call__(self, store: Store, key: str, start: int, end: int, size: int = PAGE_BYTES) -> list[Record]:
        """The last messages from `start` to before `end`, in order: as many as fit in `size`, or one."""
        sizes = store.rows(self._sizes(key=key, start=start, end=end))
        if not sizes:
            return []
        fitting = sum(total <= min(size, PAGE_BYTES) for total in accumulate(row["size"] for row in sizes))
        return store.rows(self._messages(key=key, start=sizes[max(fitting, 1) - 1]["position"], end=end))


last_messages = _Pages()
last_instructions = _Pages(text(INSTRUCTS))


def stored_size(store: Store, key: str, start: int, end: int) -> int:
    return int(store.rows(_TOTAL_SIZE(key=key, start=start, end=end))[0]["size"])
