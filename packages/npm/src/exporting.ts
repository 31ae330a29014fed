// Sets up the export of spans if the program has not, and sends the last ones at exit.

import * as otel from "@opentelemetry/api";
import {
  defaultResource,
  detectResources,
  envDetector,
  resourceFromAttributes,
} from "@opentelemetry/resources";
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import type { Json } from "./json.js";
import { Outbox } from "./outbox.js";
import { Recorder } from "./recorder.js";
import { Sampler } from "./sampler.js";

const recorders = new Map<string, Recorder>();
let isSignalled = false;

function variable(name: string): string {
  return (process.env[name] ?? "").trim().toLowerCase();
}

export function isSwitchedOff(): boolean {
  return variable("OTEL_SDK_DISABLED") === "true" || variable("OTEL_TRACES_EXPORTER") === "none";
}

/** Logs an exception and goes on. A request must never fail because of its telemetry. */
export function guarded<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    console.error("uptake-tap could not record a request:", error);
    return undefined;
  }
}

/** Runs at each request. Until the first, the program may set its own provider. */
export function recorderFor(serverName: string): Recorder {
  const known = recorders.get(serverName);
  if (known) return known;
  const recorder = new Recorder(serverName);
  recorders.set(serverName, recorder);
  if (recorders.size === 1) start(serverName);
  return recorder;
}

/**
 * Sends the spans that have ended, and waits for that. Await it where the process may be frozen or
 * killed without notice, as in a serverless function.
 */
export async function flush(): Promise<void> {
  const provider: Json = otel.trace.getTracerProvider();
  await (provider.getDelegate?.() ?? provider).forceFlush?.().catch(console.error);
}

function start(serverName: string): void {
  setInterval(() => recorders.forEach((it) => guarded(() => it.pending.tick())), 1000).unref();
  if (hasProvider()) {
    process.prependOnceListener("beforeExit", endRequests);
    return;
  }
  const outbox = new Outbox();
  defaultProvider(serverName, outbox).register();
  if (!hasProvider()) {
    console.error("uptake-tap records nothing: @opentelemetry/api is installed in two versions.");
  }
  sendAtExit(outbox);
}

/** Only a real provider gives a span an id. The span never ends, so it is never exported. */
function hasProvider(): boolean {
  const probe = otel.trace.getTracer("uptake.middleware").startSpan("probe", { root: true });
  return otel.isSpanContextValid(probe.spanContext());
}

function defaultProvider(serverName: string, outbox: Outbox): NodeTracerProvider {
  const protocol =
    variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") || variable("OTEL_EXPORTER_OTLP_PROTOCOL");
  if (protocol === "grpc") {
    console.error("uptake-tap sends OTLP over HTTP. To use gRPC, set your own tracer provider.");
  }
  const resource = defaultResource()
    .merge(resourceFromAttributes({ "service.name": serverName }))
    .merge(detectResources({ detectors: [envDetector] }));
  return new NodeTracerProvider({ resource, sampler: new Sampler(), spanProcessors: [outbox] });
}

function sendAtExit(outbox: Outbox): void {
  const finish = (): void => {
    endRequests();
    outbox.sendNow();
    outbox.reportUnsent();
  };
  process.once("exit", () => guarded(finish));
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    // It runs first and removes itself, so the program's own listeners act as they would without it.
    process.prependOnceListener(signal, () => {
      isSignalled = true;
      // Those listeners may go on answering requests, or may kill the process at once.
      if (process.listenerCount(signal)) return guarded(() => outbox.sendNow());
      guarded(finish);
      process.kill(process.pid, signal);
    });
  }
}

function endRequests(): void {
  const hasStdioClientLeft = isSignalled || process.stdin.readableEnded;
  recorders.forEach((recorder) => recorder.pending.finish(hasStdioClientLeft));
}
