"""An instrumented FastMCP server that passes its calls to another server in the same process."""

from fastmcp import FastMCP
from fastmcp.server import create_proxy
from uptake_tap import instrument

billing = FastMCP("billing")


@billing.tool
def void(dry_run: bool = False) -> str:
    return "would void" if dry_run else "voided"


server = FastMCP("acme-mcp", version="1.4.0")
server.mount(create_proxy(billing), namespace="billing")
instrument(server)
server.run(show_banner=False)
