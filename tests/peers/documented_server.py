"""A server with the lines of docs/instrumenting.md, which the test saves as `documented.py`."""

import asyncio
import socket
import sys

import uvicorn
from documented import name_the_caller
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer


class AnyToken:
    async def verify_token(self, token: str) -> AccessToken:
        return AccessToken(token=token, client_id="tests", scopes=[], subject=f"user-{token}")


server = MCPServer(
    "acme-mcp",
    middleware=[name_the_caller],
    token_verifier=AnyToken(),
    auth=AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=None),
)


@server.tool()
def acme_get_invoice() -> str:
    return "paid"


@server.tool()
async def acme_hang() -> None:
    await asyncio.sleep(60)


listener = socket.create_server(("127.0.0.1", 0))
print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
