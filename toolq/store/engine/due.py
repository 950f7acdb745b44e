"""Finds the rows whose time has come, so that one tenant's burst delays no other tenant's."""

from sqlalchemy import ColumnElement, Table, select

from toolq.database.sql import Arg, Now, Query, Sql, unindexed


class DueRows:
    """The table needs two indexes under `waiting`: (time, id), and (`unindexed(owner)`, time, id)."""

    def __init__(self, table: Table, owner: str, time: str, waiting: ColumnElement[bool]) -> None:
        who, when = unindexed(table.c[owner]), table.c[time]
        due = select(table.c.id).where(waiting, when <= Now()).order_by(when, table.c.id)
        self._earliest = Sql(due.limit(Arg("count")), lambda id: str(id))

        # This steps through the index from owner to owner, so its cost does not grow with their rows.
        first = select(who).where(waiting).order_by(who).limit(1)
        owners = select(first.scalar_subquery().label("name")).cte("owners", recursive=True)
        following = first.where(who > owners.c.name).correlate(owners).scalar_subquery()
        owners = owners.union_all(select(following).where(owners.c.name.is_not(None)))
        # Sorting by the owner too keeps the planner off the other index, where it would pass over a burst.
        own = select(table.c.id).where(waiting, who == owners.c.name, when <= Now())
        head = own.order_by(who, when, table.c.id).limit(1).correlate(owners).scalar_subquery()
        self._first_of_each = Sql(select(head.label("id")).select_from(owners), lambda id: id)

    def earliest(self, count: int) -> Query[str]:
        return self._earliest(count=count)

    def first_of_each_owner(self) -> Query[str | None]:
        """The query gives None for an owner who has nothing due."""
        return self._first_of_each()
