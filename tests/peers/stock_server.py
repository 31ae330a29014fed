"""A server with only the SDK's own spans. Its tool makes one downstream request."""

import asyncio
import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
server = MCPServer("acme-mcp")


@server.tool()
async def acme_get_invoice(fail: bool) -> str:
    with trace.get_tracer("billing").start_as_current_span("GET", kind=trace.SpanKind.CLIENT):
        await asyncio.sleep(0.02)
    if fail:
        raise RuntimeError("the invoice is locked")
    return "paid"


listener = socket.create_server(("127.0.0.1", 0))
print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])
