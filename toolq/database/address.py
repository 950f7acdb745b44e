"""A database's URL as people write it, turned into SQLAlchemy's."""

import re
from urllib.parse import parse_qs, unquote, urlencode

from toolq.network import split_hosts


def sqlalchemy_url(url: str) -> str:
    """Raises `ValueError`, in words that follow the variable's name and quote no password."""
    scheme, _, rest = url.partition("://")
    dialect = scheme.lower().partition("+")[0]
    if dialect == "sqlite" and rest.startswith("/") and rest not in ("/", "/:memory:"):
        return f"sqlite://{rest}"
    if dialect not in ("postgres", "postgresql"):
        raise ValueError("must be postgresql://USER:PASSWORD@HOST/DATABASE, or sqlite:///FILE")

    authority, *_ = re.split("[/?#]", rest)
    login, at, listed = authority.rpartition("@")
    hosts = split_hosts(listed)
    if "@" in login:
        raise ValueError("has two @: write one in a password as %40")
    path, _, query = rest.removeprefix(authority).partition("?")
    if len(hosts) > 1:  # SQLAlchemy takes libpq's list of hosts only in the query
        given = parse_qs(query)
        options = {
            "host": ",".join(unquote(host) for host, _ in hosts),
            "port": ",".join(str(port or 5432) for _, port in hosts),
            "target_session_attrs": "read-write",  # or libpq would settle for a standby
        }
        added = urlencode({name: value for name, value in options.items() if name not in given}, safe=",")
        authority, query = login + at, f"{added}&{query}".strip("&")
    address = f"{authority}{path.rstrip('/')}" if authority else path.rstrip("/") or path
    return f"postgresql+psycopg://{address}{'?' if query else ''}{query}"
