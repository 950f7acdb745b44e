"""The commands for keys and tenants. They go to the database, so the first key needs no key."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolq.cli.command import ClientCommand, print_json
from toolq.cli.maintenance import follow_dev
from toolq.core.errors import DatabaseUnavailable, Refused
from toolq.core.usage import in_dollars, to_nanodollars

if TYPE_CHECKING:
    from toolq.store.access.tenants import Tenant
    from toolq.store.engine.store import Store

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def register(app: typer.Typer) -> None:
    groups = {
        "keys": ("Make, list and revoke API keys.", (create_key, list_keys, revoke_key)),
        "tenants": ("Limit a tenant's tools and spending.", (set_tenant, list_tenants)),
    }
    for name, (about, commands) in groups.items():
        group = typer.Typer(help=about, no_args_is_help=True, rich_markup_mode=None)
        for command in commands:
            group.command(command.__name__.partition("_")[0], cls=ClientCommand)(command)
        app.add_typer(group, name=name)


def create_key(
    name: Annotated[str, typer.Argument(help="Decisions are recorded under it.")],
    tenant: Annotated[str, typer.Option(help="Whose jobs it sees. With no keys, that is `default`.")],
    scope: Annotated[
        list[str] | None,
        typer.Option(help="read, submit, approve, admin, operate or vouch. Repeat it. By default, submit."),
    ] = None,
    role: Annotated[
        list[str] | None, typer.Option(help="A role that its approvals count for. Repeat it.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key and print it, this once. From then on the API needs a key.

    Example: toolq keys create shop-backend --tenant shop
    """
    from toolq.settings import SCOPE_NAMES, SCOPES
    from toolq.store.access import keys

    name, tenant = _key_name(name), _tenant_name(tenant)
    scopes = set(re.split(r"[\s,+]+", " ".join(scope).strip(" ,").lower())) if scope else {"submit"}
    if not scopes <= SCOPES | {"read"}:
        raise ValueError(f"--scope: use {SCOPE_NAMES}.")
    roles = sorted({each.strip() for each in ",".join(role or ()).split(",")} - {""})
    if role and not (roles and "".join(roles).isprintable() and "approve" in scopes):
        raise ValueError(
            "--role: give a name such as finance, and add --scope approve so that it can be used."
        )
    with _store() as store:
        secret = store.run(keys.create, name, tenant, scopes & SCOPES, roles)
    if as_json:
        print_json(
            {"name": name, "tenant": tenant, "scopes": sorted(scopes & SCOPES), "roles": roles, "key": secret}
        )
    else:
        print(secret)
        if sys.stdout.isatty():
            print("It is not shown again. Clients read it from TOOLQ_API_KEY.", file=sys.stderr)


def list_keys(as_json: AsJson = False) -> None:
    """List the keys that `toolq keys create` has made, revoked ones too.

    Example: toolq keys list --json
    """
    from toolq.store.access import keys

    with _store() as store:
        found: list[dict[str, Any]] = [
            {name: key[name] for name in ("name", "tenant", "scopes")}
            | {"roles": key["roles"] or []}
            | {
                name: key[name] and datetime.fromtimestamp(key[name], UTC)
                for name in ("created_at", "revoked_at")
            }
            for key in store.rows(keys.ALL())
        ]
    if as_json:
        print_json(found)
        return
    rows = [
        (
            key["name"],
            key["tenant"],
            ", ".join(key["scopes"]) or "read",
            ", ".join(key["roles"]),
            *(f"{key[name]:%Y-%m-%d %H:%M}" if key[name] else "" for name in ("created_at", "revoked_at")),
        )
        for key in found
    ]
    _print_table(
        ("KEY", "TENANT", "SCOPES", "ROLES", "MADE (UTC)", "REVOKED"), rows, "No keys have been made."
    )


def revoke_key(name: str, as_json: AsJson = False) -> None:
    """End a key, and the browser tokens that it made, on every orchestrator within 5 seconds.

    Example: toolq keys revoke shop-backend
    """
    from toolq.store.access import keys

    if name.strip().startswith(keys.PREFIX):
        raise ValueError("Give the key's name, and not the key. `toolq keys list` shows the names.")
    name = _key_name(name)
    with _store() as store:
        store.run(keys.revoke, name)
    if as_json:
        print_json({"name": name, "revoked": True})
    else:
        print(f"Revoked {name}.")


def set_tenant(
    tenant: str,
    tools: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERNS", help="Its tools and agents, by commas: 'add,order_*'. '*' is all."),
    ] = None,
    monthly_budget: Annotated[
        str | None, typer.Option(metavar="DOLLARS", help="For each calendar month (UTC), or `none`.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Change a tenant's limits, on every orchestrator within 5 seconds. Those not given stay.

    Example: toolq tenants set acme --tools 'support,order_*' --monthly-budget 250
    """
    from toolq.store.access import tenants
    from toolq.store.fleet.registry import read_fleet

    tenant = _tenant_name(tenant)
    settings: dict[str, Any] = {}
    if tools:
        patterns = " ".join(tools).replace(",", " ").split()
        settings["tools"] = None if "*" in patterns else patterns
    if monthly_budget is not None:
        settings["monthly_budget"] = _nanodollars(monthly_budget)
    if not settings:
        raise ValueError("Give --tools, --monthly-budget, or both.")
    with _store() as store:
        fleet = read_fleet(store, {})
        [changed] = _described(store, [store.run(tenants.change, tenant, **settings)])
    for pattern in settings.get("tools") or ():
        if not (matched := fleet.narrowed_to([pattern])).tools and not matched.agents:
            print(f"Warning: no tool or agent matches {pattern!r} yet.", file=sys.stderr)
    for warning in fleet.narrowed_to(settings.get("tools") or ["*"]).warnings_for(tenant):
        print(f"Warning: {warning}", file=sys.stderr)
    if as_json:
        print_json(changed)
    else:
        _print_tenants([changed])


def list_tenants(as_json: AsJson = False) -> None:
    """List the tenants that have limits or keys, with what each has spent this month.

    Example: toolq tenants list
    """
    from toolq.settings import load_settings
    from toolq.store.access.snapshot import Access, read_access

    with _store() as store:
        access = read_access(store, Access())
        names = {*access.tenants, *access.key_tenants, *(key.tenant for key in load_settings().keys)}
        found = _described(store, [access.tenant(name) for name in sorted(names)])
    if as_json:
        print_json(found)
    else:
        _print_tenants(found)


@contextmanager
def _store() -> Iterator["Store"]:
    from toolq.broker.publishers import open_broker
    from toolq.settings import load_settings
    from toolq.store.engine.store import Store
    from toolq.store.engine.version import require_current_schema
    from toolq.store.work_handlers import WORK_HANDLERS

    follow_dev()
    settings = load_settings()
    require_current_schema(settings.database_url, patience=0)
    try:
        with closing(
            Store(settings.database_url, 1, open_broker(settings.broker_url), WORK_HANDLERS)
        ) as store:
            yield store
    except Refused as refused:
        raise ValueError(refused.message) from None
    except DatabaseUnavailable as cause:
        raise ValueError(f"The database at TOOLQ_DATABASE_URL is away: {cause}") from None


def _key_name(text: str) -> str:
    if not (0 < len(name := text.strip()) <= 200 and name.isprintable()):
        raise ValueError("A key's name must be 1 to 200 printable characters.")
    return name


def _tenant_name(text: str) -> str:
    from toolq.settings import TENANT_NAME

    if not TENANT_NAME.fullmatch(name := text.strip()):
        raise ValueError("A tenant's name must be 1 to 200 ASCII characters, with no spaces.")
    return name


def _nanodollars(text: str) -> int | None:
    amount = text.strip().removeprefix("$")
    if amount.lower() == "none":
        return None
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{0,9})?|\.[0-9]{1,9}", amount):
        raise ValueError("--monthly-budget: write dollars under a billion as in 1250.50, or `none`.")
    return to_nanodollars(Decimal(amount))


def _described(store: "Store", found: list["Tenant"]) -> list[dict[str, Any]]:
    from toolq.store.telemetry.spending import this_month

    _, spent = this_month(store, [tenant.name for tenant in found], time.time())
    return [
        {
            "name": tenant.name,
            "tools": ["*"] if tenant.tools is None else tenant.tools,
            "monthly_budget": _dollars(tenant.monthly_budget),
            "spent": _dollars(spent[tenant.name]),
        }
        for tenant in found
    ]


def _dollars(nanodollars: int | None) -> str | None:
    """As text, which no reader of JSON rounds."""
    return None if nanodollars is None else in_dollars(nanodollars).removeprefix("$")


def _print_tenants(found: list[dict[str, Any]]) -> None:
    rows = [
        (each["name"], each["monthly_budget"] or "none", each["spent"], ", ".join(each["tools"]) or "none")
        for each in found
    ]
    _print_table(("TENANT", "BUDGET ($)", "THIS MONTH ($)", "TOOLS"), rows, "No tenant has limits or keys.")


def _print_table(headings: tuple[str, ...], rows: list[Any], if_empty: str) -> None:
    from rich.table import Table

    from toolq.cli.terminal import console, line

    table = Table(*headings, box=None, pad_edge=False, header_style="dim")
    for row in rows:
        table.add_row(*map(line, row))
    console().print(table if rows else if_empty)
