"""A server on the official SDK that deletes for anyone, and asks nobody."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer

server = MCPServer("acme-mcp", version="1.5.0")


@server.tool()
def acme_delete_invoice(invoice_id: str) -> str:
    return f"deleted {invoice_id}"


listener = socket.create_server(("127.0.0.1", 0))
print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
