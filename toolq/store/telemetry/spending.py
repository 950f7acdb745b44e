"""Each tenant's usage, summed by day. The sums hold no job's id, so they outlive every job."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import BigInteger, cast, delete, func, select

from toolq.core import jsontext
from toolq.core.usage import COUNTS, Usage
from toolq.database.sql import CLOCK, Among, Arg, Record, Sql, upsert
from toolq.store.engine.store import Store
from toolq.store.engine.tables import usage
from toolq.store.engine.transaction import Transaction


class Grouping(StrEnum):
    USER = "user"
    AGENT = "agent"
    MODEL = "model"
    DAY = "day"


_SUMS = ("jobs", *COUNTS)
_KEY_CHARS = 200
_EVER = ""
"""In place of a day, for the sum of all of them. It sorts before any day."""
_LONGEST_MONTH = 31

_ADD = upsert(usage, on_conflict={name: usage.c[name] + Arg(name) for name in _SUMS})
_in_group = (usage.c.tenant == Arg("tenant"), usage.c.group_by == Arg("group_by"))
_page = (
    select(
        usage.c.key,
        func.min(usage.c.name).label("name"),
        *(cast(func.sum(usage.c[name]), BigInteger).label(name) for name in _SUMS),
    )
    .where(*_in_group, usage.c.key > Arg("after"))
    .group_by(usage.c.key)
    .order_by(usage.c.key)
    .limit(Arg("limit"))
)
_PAGE = Sql(_page.where(usage.c.day == _EVER))
_PAGE_SINCE = Sql(_page.where(usage.c.day >= Arg("since")))
_TAKE = Sql(delete(usage).where(*_in_group, usage.c.key == Arg("key")).returning(*usage.c["day", *_SUMS]))
_DAYS_SINCE = Sql(
    select(*usage.c["tenant", "day", "nanodollars"]).where(
        Among(usage.c.tenant, "tenants"), usage.c.group_by == Grouping.DAY.value, usage.c.day >= Arg("day")
    )
)


def day_of(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).date().isoformat()


def add_up(tx: Transaction, fact_rows: Iterable[Record]) -> None:
    """Add facts to the sums. The rows are written in order, so two transactions cannot deadlock."""
    sums: defaultdict[tuple[str, str, str | None, str], tuple[int, Usage]] = defaultdict(lambda: (0, Usage()))
    for row in fact_rows:
        for fact in row["items"]:
            match fact:
                case ["usage", tenant, user, agent, model, is_first, is_models_first, counts]:
                    day, used = day_of(row["at"]), Usage(*counts)
                    for group_by, name in zip(Grouping, (user, agent, model, day), strict=True):
                        is_new = is_models_first if group_by == Grouping.MODEL else is_first
                        for span in (day, _EVER):
                            jobs, before = sums[tenant, group_by, name, span]
                            sums[tenant, group_by, name, span] = jobs + is_new, before + used
    for place in sorted(sums, key=repr):
        jobs, used = sums[place]
        _add(tx, *place, {"jobs": jobs, **used.to_columns()})


def drop_name(tx: Transaction, tenant: str, user: str) -> None:
    """The user's sums join those of the jobs that had no user."""
    for row in tx.rows(_TAKE(tenant=tenant, group_by=Grouping.USER.value, key=_key(user))):
        _add(tx, tenant, Grouping.USER, None, row.pop("day"), row)


def read_page(
    store: Store, tenant: str, group_by: Grouping, since: date | None, after: str | None, limit: int
) -> tuple[list[Record], str | None]:
    """Return each name's sums, in the order of the names, and where the next page begins."""
    page = {"tenant": tenant, "group_by": group_by.value, "after": after or "", "limit": limit + 1}
    rows = store.rows(_PAGE_SINCE(**page, since=since.isoformat()) if since else _PAGE(**page))
    return rows[:limit], rows[limit - 1]["key"] if len(rows) > limit else None


def this_month(store: Store, tenants: Sequence[str], about_now: float) -> tuple[str, dict[str, int]]:
    """Return the month by the database's clock, and the nanodollars that each tenant has spent in it."""
    first = day_of(about_now - (_LONGEST_MONTH + 1) * 86400)
    days, [clock] = store.read(_DAYS_SINCE(tenants=tenants, day=first), CLOCK)
    month, spent = day_of(clock["now"])[:7], dict.fromkeys(tenants, 0)
    for row in days:
        if row["day"].startswith(month):
            spent[row["tenant"]] += row["nanodollars"]
    return month, spent


def _add(tx: Transaction, tenant: str, group_by: str, name: str | None, day: str, sums: Any) -> None:
    tx.write(_ADD(tenant=tenant, group_by=str(group_by), key=_key(name), day=day, name=name, **sums))


def _key(name: str | None) -> str:
    """A name may be any text, and longer than an index entry may be."""
    text = jsontext.dumps(name)
    return text if len(text) <= _KEY_CHARS else text[:_KEY_CHARS] + jsontext.fingerprint(name)
