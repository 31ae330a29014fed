"""A server on the official SDK: `python sdk_server.py [PORT]`, on stdio without a port."""

from typing import Annotated

import anyio
import jwt
from launch import IS_EXPORTING, PORT, SECRET, serve
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import AnyHttpUrl, BaseModel
from uptake_middleware import record, start_exporting


class Verifier:
    async def verify_token(self, token: str) -> AccessToken | None:
        try:
            claims = jwt.decode(token, SECRET, algorithms=["HS256"])
        except jwt.PyJWTError:
            return None
        subject = claims["sub"]
        return AccessToken(token=token, client_id="acme", scopes=[], subject=subject, claims=claims)


server = MCPServer(
    "acme-mcp",
    version="1.4.0",
    middleware=[record],
    token_verifier=Verifier(),
    auth=AuthSettings(issuer_url=AnyHttpUrl("http://127.0.0.1"), resource_server_url=None),
)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def acme_get_invoice(invoice_id: str, wait_seconds: float = 0) -> str:
    """Says whether an invoice is paid."""
    await anyio.sleep(wait_seconds)
    if not invoice_id.startswith("INV-"):
        raise ToolError(f"No such invoice: '{invoice_id}'")
    return "paid"


class Consent(BaseModel):
    confirm: bool


def ask(invoice_id: str, dry_run: bool) -> Consent | Elicit[Consent]:
    return Consent(confirm=True) if dry_run else Elicit(f"Delete {invoice_id}?", Consent)


@server.tool(annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True))
def acme_delete_invoice(
    invoice_id: str, consent: Annotated[Consent, Resolve(ask)], dry_run: bool = False
) -> str:
    """Deletes an invoice, once the user has agreed."""
    if not consent.confirm:
        raise ToolError("The user declined")
    return f"would delete {invoice_id}" if dry_run else f"deleted {invoice_id}"


if IS_EXPORTING:
    start_exporting()
if PORT is None:
    server.run()
else:
    serve(server.streamable_http_app(), PORT)
