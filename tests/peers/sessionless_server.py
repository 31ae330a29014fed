"""An instrumented HTTP server that keeps no sessions, so a cancellation stops nothing."""

import socket
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import MCPServer
from uptake_tap import instrument

server = MCPServer("acme-mcp")
instrument(server)


@server.tool()
async def acme_get_invoice(invoice_id: str, wait_seconds: float = 0) -> str:
    await anyio.sleep(wait_seconds)
    return f"{invoice_id} is paid"


listener = socket.create_server(("127.0.0.1", 0))
print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
app = server.streamable_http_app(stateless_http=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
