"""A stdio server on Python SDK 1, with the spans that OpenLIT makes."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import openlit

if os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
    with TemporaryDirectory() as folder:
        # Without a price list of its own, OpenLIT downloads one.
        prices = Path(folder, "prices.json")
        prices.write_text("{}")
        openlit.init(pricing_json=str(prices), disable_metrics=True, disable_events=True)

from mcp.server.fastmcp import FastMCP
from mcp.types import CallToolResult, TextContent

server = FastMCP("acme-mcp", log_level="WARNING")


@server.tool()
def acme_get_invoice(invoice_id: str) -> CallToolResult:
    if invoice_id == "crash":
        raise RuntimeError("the ledger is corrupt")
    content = TextContent(type="text", text="the invoice")
    return CallToolResult(content=[content], isError=invoice_id == "missing")


server.run()
