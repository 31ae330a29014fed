// An instrumented stdio server that responds as each request's `_meta` tells it to.
// Its argument is the version of the SDK.

import { setTimeout } from "node:timers/promises";
import { trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { instrument, Sampler } from "uptake-tap";
import { z } from "zod";

async function followScript(request, send, signal) {
  const script = request.params._meta["test/script"];
  if (script.question) {
    const question = { method: "elicitation/create", params: script.question };
    await send(question, z.any(), { signal }).catch(() => {});
  }
  if (script.child) {
    const child = trace.getTracer("child").startSpan("wait");
    await setTimeout(2);
    child.end();
  }
  if (script.error) throw Object.assign(new Error(script.error.message), script.error);
  return script.result ?? new Promise(() => {});
}

function create(Server) {
  const server = new Server({ name: "acme-mcp", version: "1.4.0" });
  server.fallbackRequestHandler = (request, context) =>
    followScript(request, context.sendRequest ?? context.mcpReq.send, context.signal);
  return instrument(server, {
    user: "u1",
    dryRunArguments: ["preview"],
    keepArguments: ["void:invoice_id", "void:order.lines"],
  });
}

const [{ Server }, { StdioServerTransport }] =
  process.argv[2] === "1"
    ? [
        await import("@modelcontextprotocol/sdk/server/index.js"),
        await import("@modelcontextprotocol/sdk/server/stdio.js"),
      ]
    : [
        await import("@modelcontextprotocol/server"),
        await import("@modelcontextprotocol/server/stdio"),
      ];
const server = create(Server);
if (process.env.OWN_BACKEND) {
  const exporter = new OTLPTraceExporter({ url: `${process.env.OWN_BACKEND}/v1/traces` });
  const spanProcessors = [new SimpleSpanProcessor(exporter)];
  new NodeTracerProvider({ sampler: new Sampler(), spanProcessors }).register();
}
if (process.env.EXITS_ABRUPTLY) {
  process.on("SIGTERM", () => process.exit(3));
  process.stdin.on("end", () => process.exit(3));
}
await server.connect(new StdioServerTransport());
