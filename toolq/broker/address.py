"""What a Redis URL says. Settings are checked with this, so it imports no client."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from toolq.network import join_host, split_hosts

CLUSTER_REFUSAL = (
    "Redis Cluster is not supported, since a worker waits on many queues in one command. "
    "Use one Redis, or Sentinel for failover"
)
_SENTINEL_FORM = "redis+sentinel://HOST:PORT,HOST:PORT/MASTER/DB"
_SENTINEL_SCHEMES = ("sentinel", "redis+sentinel", "rediss+sentinel", "redis-sentinel", "rediss-sentinel")


@dataclass(frozen=True, slots=True, repr=False)
class RedisAddress:
    hosts: list[tuple[str, int]]
    """The server, or the Sentinels that know it as `master`."""
    master: str | None
    database: int
    username: str | None
    password: str | None
    tls: dict[str, Any] = field(default_factory=dict)
    """The client's `ssl_` options. Empty without TLS."""
    sentinel_login: dict[str, str] = field(default_factory=dict)

    @classmethod
    def parse(cls, url: str) -> "RedisAddress":
        """Raises `ValueError`, in words that follow the variable's name and quote no password."""
        # Celery writes a whole URL for each Sentinel, with ; between them.
        parts = [_split(each) for each in re.split(r";\s*(?=sentinel://)", url)]
        scheme, login, _, path, _ = parts[0]
        options = {name: value for *_, query in parts for name, value in parse_qsl(query)}
        *names, database = [unquote(each) for each in path.split("/") if each] or ["0"]
        master, sentinel_login = None, {}
        if by_sentinel := scheme in _SENTINEL_SCHEMES:
            if not database.isdecimal():
                names, database = [*names, database], "0"
            if not (master := names.pop() if names else options.pop("master_name", None)):
                raise ValueError(f"must name the master that the Sentinels watch, as in {_SENTINEL_FORM}")
            for name in ("username", "password"):
                if value := options.pop(f"sentinel_{name}", None):
                    sentinel_login[name] = value
        hosts = [
            (host or "localhost", port or (26379 if by_sentinel else 6379))
            for _, _, listed, _, _ in parts
            for host, port in split_hosts(listed)
        ]
        if len(hosts) > 1 and not by_sentinel:
            raise ValueError(f"names several servers. {CLUSTER_REFUSAL}: {_SENTINEL_FORM}")
        if names or not database.isdecimal():
            raise ValueError("must end in the number of a Redis database, as in redis://localhost:6379/0")
        secure = scheme.startswith("rediss")
        if not all(name.startswith("ssl_") and secure for name in options):
            raise ValueError(
                "takes no options but rediss:// ones such as ssl_ca_certs and ssl_cert_reqs, "
                "and for Sentinel, sentinel_username and sentinel_password"
            )
        username, _, password = (unquote(each) or None for each in login.partition(":"))
        tls = _tls_options(options) if secure else {}
        return cls(hosts, master, int(database), username, password, tls, sentinel_login)

    def urls(self) -> list[str]:
        """Returns a URL for each host. The login is escaped, since Kombu splits a URL at any `;`."""
        scheme = "sentinel" if self.master else "rediss" if self.tls else "redis"
        username, password = (quote(each or "", safe="") for each in (self.username, self.password))
        login = f"{username}:{password}@" if username or password else ""
        return [f"{scheme}://{login}{join_host(*host)}/{self.database}" for host in self.hosts]

    @property
    def sentinel_options(self) -> dict[str, Any]:
        """The options of the connections to the Sentinels themselves."""
        secure = {"ssl": True, **self.tls} if self.tls else {}
        return {"socket_timeout": 1, "socket_connect_timeout": 1, **self.sentinel_login, **secure}

    def __str__(self) -> str:
        hosts = ", ".join(join_host(*host) for host in self.hosts)
        return f"Redis {self.master!r} by Sentinel at {hosts}" if self.master else f"Redis at {hosts}"


def broker_name(url: str) -> str:
    """Two URLs get different names only if their queues surely differ. A host may have aliases."""
    return (
        "files" if url.startswith("filesystem://") else f"Redis database {RedisAddress.parse(url).database}"
    )


def with_password(url: str, password: str) -> str:
    """Returns the URL with this password, unless it has its own."""
    if RedisAddress.parse(url).password:
        return url
    scheme, login, *_ = _split(url)
    rest = url.partition("://")[2].removeprefix(f"{login}@")
    return f"{scheme}://{login.removesuffix(':')}:{quote(password, safe='')}@{rest}"


def _split(url: str) -> tuple[str, str, str, str, str]:
    """Returns the scheme, login, hosts, path and query."""
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower().replace("valkey", "redis")
    if "cluster" in scheme and scheme.startswith("redis"):
        raise ValueError(f"{CLUSTER_REFUSAL}: {_SENTINEL_FORM}")
    if scheme not in ("redis", "rediss", *_SENTINEL_SCHEMES):
        raise ValueError(f"must be redis://HOST:PORT/DB, rediss:// for TLS, or {_SENTINEL_FORM}")
    authority, *_ = re.split("[/?#]", rest)
    login, _, hosts = authority.rpartition("@")
    after = urlsplit(f"//host{rest.removeprefix(authority)}")
    return scheme, login, hosts, after.path, after.query


def _tls_options(given: dict[str, str]) -> dict[str, Any]:
    for name in ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile"):
        if name in given and not Path(given[name]).is_file():
            raise ValueError(f"has an {name} that is no file: {given[name]}")
    # Celery's documentation writes CERT_REQUIRED, which the Redis client does not know.
    required = given.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if required not in ("required", "optional", "none"):
        raise ValueError("has an ssl_cert_reqs that is not required, optional or none")
    # By default Kombu checks no certificate, and redis-py 5 checks no host name.
    checks_name = given.get("ssl_check_hostname", "").lower() not in ("0", "f", "false", "n", "no")
    return {**given, "ssl_cert_reqs": required, "ssl_check_hostname": checks_name and required != "none"}
