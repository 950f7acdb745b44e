"""How a conversation is found by the id that its client gave it."""

from sqlalchemy import select

from toolq.core import jsontext
from toolq.database.sql import Arg, Sql
from toolq.store.engine.tables import conversations

_key = select(conversations.c.key).where(conversations.c.lookup == Arg("lookup"))
FIND_KEY = Sql(_key, lambda key: str(key))
KEY_BY_LOOKUP = _key.scalar_subquery()


def lookup_of(tenant: str, conversation_id: str) -> str:
    return jsontext.fingerprint(tenant, conversation_id)
