// Queues spans for export, and can send what is left without the event loop.
//
// `process.exit()` runs no asynchronous work, and many servers call it as soon as their client leaves.

import { Worker } from "node:worker_threads";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { convertLegacyHttpOptions } from "@opentelemetry/otlp-exporter-base/node-http";
import { ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import {
  BatchSpanProcessor,
  type ReadableSpan,
  type SpanExporter,
  type SpanProcessor,
} from "@opentelemetry/sdk-trace-node";

const LAST_SEND_MS = 1200;
/** The tap's defaults, where no `OTEL_BSP_*` variable sets them. */
const QUEUE_SPANS = Number(process.env.OTEL_BSP_MAX_QUEUE_SIZE) || 32_768;
const DELAY_MS = Number(process.env.OTEL_BSP_SCHEDULE_DELAY) || 500;
const BATCH_SPANS = 512;

/** The program of the thread that sends the last batches. It is text, so that it survives a bundler. */
const LAST_SENDER = `
  const { url, headers, bodies, state } = require("node:worker_threads").workerData;
  (async () => {
    for (const body of bodies) {
      if (!(await fetch(url, { method: "POST", headers, body })).ok) return;
      Atomics.add(state, 1, 1);
    }
  })()
    .catch(() => {})
    .finally(() => {
      Atomics.store(state, 0, 1);
      Atomics.notify(state, 0);
    });
`;

function reportDropped(spans: number, reason: unknown): void {
  console.error(`uptake-tap dropped ${spans} ${spans === 1 ? "span" : "spans"}: ${reason}`);
}

export class Outbox implements SpanProcessor {
  /** The spans that have ended, until the collector has them or the exporter gives up. */
  private readonly unsent = new Set<ReadableSpan>();
  private overflow = 0;
  private readonly exporter = new OTLPTraceExporter();
  private readonly batches = new BatchSpanProcessor(this.reportingExporter(), {
    maxQueueSize: QUEUE_SPANS,
    scheduledDelayMillis: DELAY_MS,
  });
  /** Where the exporter sends, by the `OTEL_EXPORTER_OTLP_*` variables. */
  private readonly url: string;
  private headers: Record<string, string> = { "Content-Type": "application/x-protobuf" };

  constructor() {
    const { url, headers } = convertLegacyHttpOptions({}, "TRACES", "v1/traces", this.headers);
    this.url = url;
    void headers().then((all) => (this.headers = all));
  }

  onStart(): void {}

  onEnd(span: ReadableSpan): void {
    if (this.unsent.size >= QUEUE_SPANS) return void this.overflow++;
    this.unsent.add(span);
    this.batches.onEnd(span);
  }

  async forceFlush(): Promise<void> {
    // A failure has been reported already. The exporter also waits for the batches under way.
    await this.batches.forceFlush().catch(() => {});
    await this.exporter.forceFlush();
  }

  shutdown(): Promise<void> {
    return this.batches.shutdown();
  }

  /**
   * Blocks for a short time, while another thread sends the unsent spans. If a batch was under way,
   * the collector may get its spans twice, and Uptake counts them once.
   */
  sendNow(): void {
    const spans = [...this.unsent];
    if (!spans.length) return;
    const bodies = Array.from({ length: Math.ceil(spans.length / BATCH_SPANS) }, (_, index) =>
      ProtobufTraceSerializer.serializeRequest(
        spans.slice(index * BATCH_SPANS, (index + 1) * BATCH_SPANS),
      ),
    );
    // Whether the thread is done, and how many batches it has delivered.
    const state = new Int32Array(new SharedArrayBuffer(8));
    const workerData = { url: this.url, headers: this.headers, bodies, state };
    new Worker(LAST_SENDER, { eval: true, workerData, execArgv: [], env: {} }).unref();
    Atomics.wait(state, 0, 0, LAST_SEND_MS);
    for (const span of spans.slice(0, Atomics.load(state, 1) * BATCH_SPANS)) {
      this.unsent.delete(span);
    }
  }

  /** Says how many spans will be lost, because the process is about to end. */
  reportUnsent(): void {
    const spans = this.unsent.size + this.overflow;
    if (spans) reportDropped(spans, "they could not be sent before the exit");
  }

  /** By default, the OpenTelemetry SDK drops a batch in silence. */
  private reportingExporter(): SpanExporter {
    return {
      export: (batch, done): void => {
        const spans = batch.filter((span) => this.unsent.has(span));
        // The code 0 is success.
        if (!spans.length) return done({ code: 0 });
        this.exporter.export(spans, (result) => {
          for (const span of spans) this.unsent.delete(span);
          const error: NodeJS.ErrnoException | undefined = result.error;
          // Node.js leaves the message empty when every address of a host has refused.
          if (error) reportDropped(spans.length, error.message || error.code);
          if (this.overflow) reportDropped(this.overflow, "the queue was full");
          this.overflow = 0;
          done(result);
        });
      },
      shutdown: () => this.exporter.shutdown(),
    };
  }
}
