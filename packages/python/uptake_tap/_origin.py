"""What a request's transport says: its session, its headers and who is calling."""

import base64
import json
import uuid
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.requests import HTTPConnection

from ._json import Json, get, members, short
from ._settings import Settings

TENANT_CLAIMS = ("tenant_id", "tenant", "tid", "org_id")
# On stdio, one run of the server is one session.
STDIO_SESSION = uuid.uuid4().hex


@dataclass(frozen=True)
class Caller:
    user: str | None = None
    tenant: str | None = None
    token_id: str | None = None
    # The hash of the token. The token itself goes no further than this file.
    fingerprint: str | None = None


@dataclass
class Origin:
    caller: Caller
    session: str | None
    is_http: bool = False
    headers: Headers = field(default_factory=Headers)

    def header(self, name: str) -> str | None:
        return short(self.headers.get(name)) or None

    @property
    def sender(self) -> object:
        """All that tells one client from another."""
        return self.session, self.caller, self.header("user-agent")


def of_stdio(settings: Settings) -> Origin:
    return Origin(Caller(settings.user, settings.tenant), STDIO_SESSION)


def of_http(http: HTTPConnection, settings: Settings) -> Origin:
    session = short(http.headers.get("mcp-session-id"), http.query_params.get("session_id"))
    return Origin(caller_of(http, settings), session or None, True, http.headers)


def caller_of(http: HTTPConnection, settings: Settings) -> Caller:
    """Reads the caller from the token that the server verified, or else from the bearer token."""
    verified = getattr(http.scope.get("user"), "access_token", None)
    token = verified.token if verified else bearer_token(http.headers)
    claims = claims_of(token)
    if verified:
        claims |= members(verified.claims) | ({"sub": verified.subject} if verified.subject else {})

    def stated(header: str | None) -> str | None:
        value = http.headers.get(header) if header else None
        is_token = value and token and len(token) >= 8 and value.endswith(token)
        return None if is_token else value

    tenant_claims = [settings.tenant_claim] if settings.tenant_claim else TENANT_CLAIMS
    user = get(claims, settings.user_claim or "sub")
    tenant = short(*(get(claims, name) for name in tenant_claims))
    fingerprint = settings.hash(token) if token else None
    return Caller(
        user=short(stated(settings.user_header), user, settings.user),
        tenant=short(stated(settings.tenant_header), tenant, settings.tenant),
        token_id=short(get(claims, "jti"), fingerprint),
        fingerprint=fingerprint,
    )


def bearer_token(headers: Headers) -> str | None:
    scheme, _, token = headers.get("authorization", "").strip().partition(" ")
    # A Basic password is too easy to guess from its hash.
    return None if scheme.lower() == "basic" else token.strip() or scheme or None


def claims_of(token: str | None) -> dict[str, Json]:
    """Decodes a JWT's claims. The signature is not checked."""
    try:
        payload = (token or "").split(".")[1]
        return members(json.loads(base64.urlsafe_b64decode(payload + "==")))
    except (IndexError, ValueError, RecursionError):
        return {}
