"""The summaries that `compact` made of a tenant's conversation."""

from sqlalchemy import select

from toolq.database.sql import Arg, Sql
from toolq.store.conversations.lookup import FIND_KEY, KEY_BY_LOOKUP, lookup_of
from toolq.store.engine.store import Store
from toolq.store.engine.tables import omissions
from toolq.store.jobs.omissions import Kind

_SUMMARIES = Sql(
    select(omissions.c.position, omissions.c.summary)
    .where(
        omissions.c.conversation_key == KEY_BY_LOOKUP,
        omissions.c.kind == Kind.SUMMARIZED.value,
        omissions.c.position > Arg("after"),
    )
    .order_by(omissions.c.position)
    .limit(Arg("count")),
    lambda position, summary: (position, summary),
)


def read_page(
    store: Store, tenant: str, conversation_id: str, after: int, count: int
) -> list[tuple[int, str]] | None:
    """Return each summary's position and text, or None if there is no such conversation."""
    lookup = lookup_of(tenant, conversation_id)
    found, page = store.read(FIND_KEY(lookup=lookup), _SUMMARIES(lookup=lookup, after=after, count=count))
    return page if found else None
