// A pending request, and its span.

import * as otel from "@opentelemetry/api";
import { type Approval, strongest } from "./approval.js";
import { startTimeOf } from "./clock.js";
import { type Json, short } from "./json.js";
import type { Origin } from "./origin.js";
import type { Outcome } from "./outcome.js";
import { conversation } from "./peers.js";

export const TOOL_CALL = "tools/call";
const URI_SCHEME = /^[A-Za-z0-9+.-]{0,32}:/;

/** The outcome of a request that seems to be over, unless a late message changes it. */
interface Lingering {
  outcome: Outcome;
  since: number;
  until: number;
}

/** Its times are those of `performance.now()`. */
export class Request {
  readonly id?: string;
  /** The tool or prompt. */
  readonly target?: string;
  /** The task that this asks about, or the cursor of a listing. */
  readonly subject?: string;
  /** The task that runs this call, and the keys of that task's requests to open a URL. */
  task?: string;
  urlRequests: string[] = [];
  approval: Approval;
  openQuestions = 0;
  mayBeCancelled = false;
  lingering?: Lingering;
  peers: otel.Attributes = {};
  readonly attributes: otel.Attributes;
  /** The context for the request's handler, in which this span is the active one. */
  readonly context: otel.Context;
  private readonly span: otel.Span;
  /** When the span starts, in milliseconds since 1970. */
  private readonly startTime: number;

  constructor(
    readonly origin: Origin,
    id: Json,
    readonly method: string,
    params: Json,
    readonly start = performance.now(),
  ) {
    this.id = short(id);
    this.target = [TOOL_CALL, "prompts/get"].includes(method) ? short(params.name) : undefined;
    this.subject = short(params.taskId, params.cursor);
    // The rest of a URI may be user data.
    const scheme = method === "resources/read" ? URI_SCHEME.exec(params.uri)?.[0] : undefined;
    this.attributes = {
      "mcp.method.name": method,
      "jsonrpc.request.id": this.id,
      "gen_ai.conversation.id": conversation(params),
      "gen_ai.prompt.name": method === "prompts/get" ? this.target : undefined,
      "mcp.resource.uri": scheme && `${scheme}…`,
    };
    const name = this.target === undefined ? method : `${method} ${this.target}`;
    const parent = parentContext(params, origin);
    const tracer = otel.trace.getTracer("uptake.middleware");
    this.startTime = startTimeOf(start);
    const options = { kind: otel.SpanKind.SERVER, startTime: this.startTime };
    this.span = tracer.startSpan(name, options, parent);
    this.context = otel.trace.setSpan(parent, this.span);
  }

  approve(approval: Approval): void {
    this.approval = strongest(this.approval, approval);
  }

  linger(outcome: Outcome, seconds: number): void {
    const since = performance.now();
    this.lingering = { outcome, since, until: since + 1000 * seconds };
  }

  /** `isAccepted` says whether the server accepted the caller's identity. */
  endSpan({ attributes, message }: Outcome, end: number, isAccepted: boolean): void {
    const { caller, header, isHttp, session } = this.origin;
    // A refused request would otherwise inherit the user of the session that it names.
    const isDenied = [401, 403].includes(Number(attributes["http.response.status_code"]));
    this.span.setAttributes({
      "mcp.session.id": isAccepted || !isDenied ? session : undefined,
      "network.transport": isHttp ? "tcp" : "pipe",
      "network.protocol.name": isHttp ? "http" : undefined,
      "user_agent.original": header("user-agent"),
      "http.request.header.x-anthropic-client": header("x-anthropic-client"),
      "uptake.request.id": header("x-request-id") ?? this.span.spanContext().spanId,
      "uptake.approval": this.approval,
      ...(isAccepted && {
        "user.id": caller.user,
        "tenant.id": caller.tenant,
        "uptake.token.id": caller.tokenId,
      }),
      ...this.peers,
      ...this.attributes,
      ...attributes,
    });
    if (attributes["error.type"]) this.span.setStatus({ code: otel.SpanStatusCode.ERROR, message });
    this.span.end(this.startTime + (end - this.start));
  }
}

/** The trace to continue: from `_meta`, else the span of the HTTP server, else the header. */
function parentContext(params: Json, { header }: Origin): otel.Context {
  const active = otel.context.active();
  const inHeaders = { traceparent: header("traceparent"), tracestate: header("tracestate") };
  const outer = otel.trace.getSpan(active) ? active : otel.propagation.extract(active, inHeaders);
  const { traceparent, tracestate, baggage } = params._meta ?? {};
  const texts = Object.entries({ traceparent, tracestate, baggage }).filter(
    ([, value]) => typeof value === "string",
  );
  return otel.propagation.extract(outer, Object.fromEntries(texts));
}
