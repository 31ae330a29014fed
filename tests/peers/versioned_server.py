"""A server on the official SDK, with no telemetry: `versioned_server.py VERSION [BROKEN_TOOL]`."""

import asyncio
import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

VERSION, *BROKEN = sys.argv[1:]
server = MCPServer("acme-mcp", version=VERSION, log_level="CRITICAL")


async def work(tool: str) -> str:
    await asyncio.sleep(0.05)
    if tool in BROKEN:
        raise ToolError("the index is missing")
    return "done"


@server.tool()
async def acme_get_invoice() -> str:
    return await work("acme_get_invoice")


@server.tool()
async def acme_search_invoices() -> str:
    return await work("acme_search_invoices")


listener = socket.create_server(("127.0.0.1", 0))
print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
