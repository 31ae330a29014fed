"""An instrumented stdio server that responds as each request's `_meta` tells it to."""

import os
from typing import Any

import anyio
from mcp import MCPError
from mcp.server.mcpserver import MCPServer
from mcp_types import ElicitRequest, ElicitResult
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from uptake_tap import Sampler, instrument


async def follow_script(ctx: Any, call_next: Any) -> Any:
    script = ((ctx.params or {}).get("_meta") or {}).get("test/script")
    if script is None:
        return await call_next(ctx)
    if "question" in script:
        question = ElicitRequest.model_validate({"params": script["question"]})
        try:
            await ctx.session.send_request(question, ElicitResult)
        except MCPError:
            pass
    if "error" in script:
        raise MCPError(**script["error"])
    if "result" not in script:
        await anyio.sleep_forever()
    return script["result"]


server = MCPServer("acme-mcp", version="1.4.0")
instrument(
    server,
    user="u1",
    dry_run_arguments=["preview"],
    keep_arguments=["void:invoice_id", "void:order.lines"],
)
# Before the SDK's own middleware, which would refuse the scripts' made-up `requestState`.
server.middleware.insert(1, follow_script)
if backend := os.environ.get("OWN_BACKEND"):
    provider = TracerProvider(Sampler())
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{backend}/v1/traces")))
    trace.set_tracer_provider(provider)
server.run()
