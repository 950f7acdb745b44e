"""Tokens from an OIDC issuer, here a mock that can misbehave. The console's tests use a real one."""

import asyncio
import base64
import csv
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.harness import unique
from tests.harness.processes import free_port
from toolq import ApiError, Client
from toolq.core.errors import Refused
from toolq.orchestrator.api import oidc
from toolq.settings import Settings

SHARED_SECRET = b"a secret that the issuer must never publish"


class MockIssuer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Pages)
        self.url = self.name = f"http://127.0.0.1:{self.server_port}"
        self.is_away, self.fetches = False, 0
        self.rotate()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def rotate(self):
        self.key_id, self.key = unique(), ec.generate_private_key(ec.SECP256R1())

    def token(self, sub="ada", groups=("toolq:read",), signed=None, **claims):
        claims = {"iss": self.url, "aud": "toolq", "exp": time.time() + 600, "org": "acme"} | claims
        key, algorithm, key_id = signed or (self.key, "ES256", self.key_id)
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(
            given | {"sub": sub, "groups": groups}, key, algorithm, {"kid": key_id or self.key_id}
        )


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server
        page = {"issuer": issuer.name, "jwks_uri": f"{issuer.url}/keys"}
        if self.path == "/keys":
            issuer.fetches += 1
            public = jwt.algorithms.ECAlgorithm.to_jwk(issuer.key.public_key(), as_dict=True)
            shared = {"kty": "oct", "kid": "shared", "k": base64.urlsafe_b64encode(SHARED_SECRET).decode()}
            page = {"keys": [public | {"kid": issuer.key_id}, shared]}
        self.send_response(502 if issuer.is_away else 200)
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def issuer():
    with MockIssuer() as server:
        yield server


@pytest.fixture(scope="module")
def api(sqlite_stack, issuer):
    """A further API of the shared deployment, and the only one that takes the issuer's tokens."""
    port = free_port()
    settings = {"ISSUER": issuer.url, "AUDIENCE": "toolq", "TENANT_CLAIM": "org"}
    env = {f"TOOLQ_OIDC_{name}": value for name, value in settings.items()}
    process = sqlite_stack.start_orchestrator("--only", "api", port=port, **env)
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        yield client
    process.terminate()
    process.wait(60)
    sqlite_stack.orchestrators.remove(process)


def bearing(token):
    return {"authorization": f"Bearer {token}"}


def test_a_token_gives_its_tenant_person_scopes_and_roles(api, issuer):
    me = api.get("/v1/me", headers=bearing(issuer.token(groups=["toolq:approve", "finance", 7]))).json()
    assert (me["tenant"], me["person"], me["key"], me["scopes"]) == ("acme", "ada", "oidc", ["approve"])
    assert "finance" in me["roles"] and api.get("/v1/me").status_code == 401


@pytest.mark.parametrize(
    ("claims", "status"),
    [
        ({"aud": "another"}, 401),
        ({"aud": None}, 401),
        ({"iss": "https://issuer.example"}, 401),
        ({"exp": time.time() - 1}, 401),
        ({"exp": None}, 401),
        ({"nbf": time.time() + 36_000}, 401),
        ({"sub": ""}, 401),
        ({"signed": (ec.generate_private_key(ec.SECP256R1()), "ES256", None)}, 401),
        ({"signed": (None, "none", None)}, 401),
        ({"signed": (SHARED_SECRET, "HS256", "shared")}, 401),
        ({"groups": ["finance", "read"]}, 403),
        ({"groups": None}, 403),
        ({"org": None}, 403),
        ({"org": ["acme"]}, 403),
    ],
)
def test_any_other_token_is_refused(api, issuer, claims, status):
    assert api.get("/v1/jobs", headers=bearing(issuer.token(**claims))).status_code == status


def test_an_mcp_client_is_told_where_to_sign_in(api, issuer):
    challenge = api.post("/mcp", json={}).headers["www-authenticate"]
    metadata = api.get(challenge.split('"')[1]).json()
    assert (metadata["resource"], metadata["authorization_servers"]) == (f"{api.base_url}/mcp", [issuer.url])


def test_with_several_tenants_what_they_share_needs_operate(api, issuer):
    for scope, statuses in (("admin", [403, 403, 403]), ("operate", [200, 404, 404])):
        headers = bearing(issuer.token(groups=[f"toolq:{scope}"]))
        requests = (("GET", "/metrics"), ("DELETE", "/v1/tools/missing"), ("DELETE", "/v1/agents/missing"))
        assert [api.request(*each, headers=headers).status_code for each in requests] == statuses


def test_a_decision_is_recorded_under_its_person_and_exported_as_plain_text(api, issuer, sqlite_stack):
    url, tenant, user = str(api.base_url), unique(), f"=HYPERLINK({unique()})\x1b[2J"

    def token(sub, *scopes):
        return issuer.token(sub, [f"toolq:{scope}" for scope in scopes], org=tenant)

    with (
        Client(url, token("ada", "submit", "approve")) as ada,
        Client(url, token("bot", "approve", "vouch")) as bot,
    ):
        first, second = (ada.call("gated", {"key": unique()}, user=user) for _ in range(2))
        with pytest.raises(ApiError, match="vouch"):
            ada.reject(first, by="the CFO", roles=["finance"])
        decisions = [ada.reject(first, by="the CFO").decision, bot.reject(second, by="omar").decision]
        assert [(each.by, each.person, each.key) for each in decisions] == [
            ("the CFO", "ada", "oidc"),
            ("omar", "omar", "oidc"),
        ]
        assert [entry.call_id for entry in ada.audit(person="omar", since="2020-01-01")] == [second.id]
    exported = sqlite_stack.command("audit", "--csv", TOOLQ_URL=url, TOOLQ_API_KEY=token("cy", "read"))
    rows = list(csv.DictReader(exported.stdout.splitlines()))
    assert [row["kind"] for row in rows] == ["call.ended", "call.rejected"] * 2
    assert rows[0]["user"].startswith("'=HYPERLINK") and "\x1b" not in exported.stdout


@pytest.fixture
def verify(monkeypatch):
    """An issuer of the test's own, and a function that checks tokens at once. It gives a status for each."""
    monkeypatch.setattr(oidc, "_BETWEEN_FETCHES", 0)

    async def status_of(token):
        try:
            return await trusting.claims_of(token) and 200
        except jwt.PyJWTError:
            return 401
        except Refused as refusal:
            return refusal.status

    async def statuses(tokens):
        return await asyncio.gather(*map(status_of, tokens))

    with MockIssuer() as server, asyncio.Runner() as runner:
        trusting = oidc.Issuer(server.url, "toolq")
        yield server, lambda *tokens: runner.run(statuses(tokens))


def test_rotated_keys_are_followed_and_unknown_ones_share_one_fetch(verify):
    issuer, statuses = verify
    assert statuses(old := issuer.token()) == [200]
    issuer.rotate()
    assert statuses(issuer.token()) + statuses(old) == [200, 401]
    before = issuer.fetches
    assert statuses(*(issuer.token(signed=(issuer.key, "ES256", unique())) for _ in range(50))) == [401] * 50
    assert issuer.fetches == before + 1


def test_nobody_is_admitted_on_stale_keys_while_the_issuer_is_away(verify, monkeypatch):
    issuer, statuses = verify
    assert statuses(token := issuer.token()) == [200]
    issuer.is_away = True
    assert statuses(token) == [200]
    monkeypatch.setattr(oidc, "_KEYS_LIFETIME", 0)
    assert statuses(token) == [503]
    issuer.is_away, issuer.name = False, "https://another.example"
    assert statuses(token) == [503]
    issuer.name = issuer.url
    assert statuses(token) == [200]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"oidc_issuer": "https://issuer.example"}, "TOOLQ_OIDC_AUDIENCE"),
        ({"oidc_client_id": "console"}, "TOOLQ_OIDC_ISSUER"),
        ({"oidc_issuer": "http://issuer.example", "oidc_audience": "toolq"}, "https://"),
    ],
)
def test_settings_that_would_not_be_safe_are_refused(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        Settings(**settings)
