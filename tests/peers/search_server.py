"""A server on the official SDK whose tool takes nested arguments, and ignores unknown ones."""

from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

server = MCPServer("acme-mcp", version="1.5.0")


class Filter(BaseModel):
    status: str | None = None


@server.tool()
def acme_search(customer_id: str, limit: int = 10, filter: Filter | None = None) -> str:
    return f"{limit} invoices of {customer_id} with {filter}"


server.run()
