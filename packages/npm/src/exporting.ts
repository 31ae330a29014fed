// Sets up the export of spans if the program has not, and sends the last ones at exit.

import { setTimeout } from "node:timers/promises";
import * as otel from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import {
  defaultResource,
  detectResources,
  envDetector,
  resourceFromAttributes,
} from "@opentelemetry/resources";
import {
  BatchSpanProcessor,
  NodeTracerProvider,
  type SpanExporter,
} from "@opentelemetry/sdk-trace-node";
import { Recorder } from "./recorder.js";
import { Sampler } from "./sampler.js";

const FLUSH_MS = 1200;
/** The tap's defaults for the batch processor, where no `OTEL_BSP_*` variable sets them. */
const QUEUE_SPANS = 32_768;
const DELAY_MS = 500;

const recorders = new Map<string, Recorder>();
/** The provider that this library set up, if the program had none. */
let provider: NodeTracerProvider | undefined;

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
  if (!recorders.size) start(serverName);
  const recorder = recorders.get(serverName) ?? new Recorder(serverName);
  recorders.set(serverName, recorder);
  return recorder;
}

/**
 * Sends the spans that have ended, if this library set up the export. It runs by itself at exit.
 * Await it before `process.exit()`, and where the process may be frozen, as in a serverless function.
 */
export async function flush(): Promise<void> {
  // The exporter has reported any failure.
  await provider?.forceFlush().catch(() => {});
}

function start(serverName: string): void {
  setInterval(() => recorders.forEach((it) => guarded(() => it.pending.tick())), 1000).unref();
  process.prependOnceListener("beforeExit", async () => {
    // An exporter that is still retrying would keep the process alive.
    if (!(await finish())) process.exit();
  });
  if (hasProvider()) return;

  provider = defaultProvider(serverName);
  provider.register();
  for (const signal of ["SIGINT", "SIGTERM"] as const) {
    process.prependOnceListener(signal, async () => {
      // A program that handles the signal may still be answering requests.
      if (process.listenerCount(signal)) return flush();
      await finish();
      process.kill(process.pid, signal);
    });
  }
}

/** Only a real provider gives a span an id. The span never ends, so it is never exported. */
function hasProvider(): boolean {
  const probe = otel.trace.getTracer("uptake.middleware").startSpan("probe", { root: true });
  return otel.isSpanContextValid(probe.spanContext());
}

function defaultProvider(serverName: string): NodeTracerProvider {
  const protocol =
    variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") || variable("OTEL_EXPORTER_OTLP_PROTOCOL");
  if (protocol === "grpc") {
    console.error("uptake-tap sends OTLP over HTTP. To use gRPC, set your own tracer provider.");
  }
  const resource = defaultResource()
    .merge(resourceFromAttributes({ "service.name": serverName }))
    .merge(detectResources({ detectors: [envDetector] }));
  const processor = new BatchSpanProcessor(reportingFailures(new OTLPTraceExporter()), {
    maxQueueSize: Number(variable("OTEL_BSP_MAX_QUEUE_SIZE")) || QUEUE_SPANS,
    scheduledDelayMillis: Number(variable("OTEL_BSP_SCHEDULE_DELAY")) || DELAY_MS,
  });
  return new NodeTracerProvider({ resource, sampler: new Sampler(), spanProcessors: [processor] });
}

/** By default, the OpenTelemetry SDK drops a batch in silence. */
function reportingFailures(exporter: OTLPTraceExporter): SpanExporter {
  return {
    export(spans, done): void {
      exporter.export(spans, (result) => {
        const { error } = result;
        // Node.js leaves the message empty when every address of a host has refused.
        const reason = error?.message || (error as NodeJS.ErrnoException | undefined)?.code;
        if (error) console.error(`uptake-tap dropped ${spans.length} spans: ${reason}`);
        done(result);
      });
    },
    forceFlush: () => exporter.forceFlush(),
    shutdown: () => exporter.shutdown(),
  };
}

/** Ends the open requests, and waits a short time for the export. Returns whether it finished. */
async function finish(): Promise<boolean> {
  recorders.forEach((recorder) => recorder.pending.finish());
  return Promise.race([flush().then(() => true), setTimeout(FLUSH_MS, false, { ref: false })]);
}
