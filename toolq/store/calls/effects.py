"""The holds that make a `once_per` effect happen once."""

from contextlib import suppress
from decimal import MAX_PREC, Context, Decimal
from typing import Any
from uuid import UUID

from sqlalchemy import delete, select, update

from toolq.core import jsontext
from toolq.core.definition import ToolDefinition
from toolq.database.sql import Arg, Record, Sql, arguments_for
from toolq.store.engine.rows import Call, Job
from toolq.store.engine.tables import FINAL, calls, effects
from toolq.store.engine.transaction import Transaction

# The update changes nothing. It is there to lock and return a row that already exists.
_LOCK = Sql(
    lambda dialect: (
        dialect.insert(effects)
        .values(arguments_for(effects))
        .on_conflict_do_update(index_elements=["key"], set_={"call_id": effects.c.call_id})
        .returning(effects)
    )
)
_TAKE_OVER = Sql(
    update(effects)
    .where(effects.c.key == Arg("key"))
    .values(arguments_for(effects, "call_id", "fingerprint", "expires_at"))
)
_mine = (effects.c.key == Arg("key"), effects.c.call_id == Arg("call_id"))
_KEEP = Sql(update(effects).where(*_mine).values(arguments_for(effects, "expires_at")))
_FREE = Sql(delete(effects).where(*_mine))
_HOLDER = Sql(
    select(*calls.c["id", "status", "result", "error", "attempts", "decision", "arguments"]).where(
        calls.c.id == Arg("id")
    )
)
FOLLOWERS = Sql(
    select(calls.c.id)
    .where(calls.c.waits_for == "duplicate", calls.c.name == Arg("name"), calls.c.duplicate_of == Arg("id"))
    .order_by(calls.c.id)
)


def key_of(tenant: str, tool: ToolDefinition, arguments: dict[str, Any]) -> str | None:
    if tool.policy.once_per is None:
        return None
    values, declared = tool.with_defaults(arguments), tool.parameters.get("properties", {})
    named = {name: _one_spelling(values.get(name), declared.get(name)) for name in tool.policy.once_per}
    return jsontext.fingerprint(tenant, tool.name, named)


def _one_spelling(value: Any, schema: Any) -> Any:
    """A UUID or a Decimal can be written in several ways, all of which reach the tool as one value."""
    kinds = (
        [kind for kind in schema.get("anyOf", [schema]) if isinstance(kind, dict)]
        if isinstance(schema, dict)
        else []
    )
    with suppress(ValueError, ArithmeticError):
        if isinstance(value, str) and any(str(kind.get("format")).startswith("uuid") for kind in kinds):
            return str(UUID(value))
        if {"number", "string"} <= {str(kind.get("type")) for kind in kinds}:
            return str(Decimal(str(value)).normalize(Context(prec=MAX_PREC)))
    return value


def take(tx: Transaction, job: Job, call: Call) -> tuple[str, Record | None] | None:
    """Hold the call's effect. Where another call does, give its id, and its row if its outcome may be shared.

    The hold's row stays locked until the commit, and a holder writes that row as it ends. So a call
    that saw an open holder is always visible to the holder's search for its followers.
    """
    mine = {
        "key": call.effect,
        "call_id": call.id,
        "fingerprint": jsontext.fingerprint(call.signature, job.user),
        "expires_at": _expiry(tx, call),
    }
    [hold] = tx.rows(_LOCK(**mine))
    if hold["call_id"] == call.id:
        return None
    holder = read_holder(tx, hold["call_id"])
    expired = hold["expires_at"] is not None and hold["expires_at"] <= tx.now
    if expired and (holder is None or holder["status"] in FINAL):
        tx.write(_TAKE_OVER(**mine))
        return None
    return hold["call_id"], holder if hold["fingerprint"] == mine["fingerprint"] else None


def read_holder(tx: Transaction, call_id: str) -> Record | None:
    return next(iter(tx.rows(_HOLDER(id=call_id))), None)


def keep(tx: Transaction, call: Call) -> None:
    tx.write(_KEEP(key=call.effect, call_id=call.id, expires_at=_expiry(tx, call)))


def free(tx: Transaction, call: Call) -> None:
    tx.write(_FREE(key=call.effect, call_id=call.id))


def _expiry(tx: Transaction, call: Call) -> float | None:
    lifetime = call.policy.once_ttl
    return None if lifetime is None else tx.now + lifetime
