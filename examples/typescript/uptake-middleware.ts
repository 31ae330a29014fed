// The spans of `uptake proxy`, from inside a server on version 1 or 2 of the TypeScript SDK.
// Copy this file, and call `instrument(server)`. No argument, result or token is sent.

import { createHash, randomUUID } from "node:crypto";
import * as otel from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { detectResources, envDetector } from "@opentelemetry/resources";
import {
  BatchSpanProcessor,
  NodeTracerProvider,
  type Sampler,
  SamplingDecision,
} from "@opentelemetry/sdk-trace-node";

// The two versions name their message types differently, but the wire format is the same.
type Json = any;
type Open = { span: otel.Span; method: string; approval: number };

const META = "io.modelcontextprotocol/";
const CALL = otel.createContextKey("uptake.call");
const HINTS = {
  readOnlyHint: "read_only",
  destructiveHint: "destructive",
  idempotentHint: "idempotent",
  openWorldHint: "open_world",
};
const CONVERSATION = [
  "openai/session",
  "com.anthropic/session",
  "sessionId",
  "vscode.conversationId",
];
// Of several answers in one call, the last of these stands.
const APPROVALS = ["approved", "timeout", "error", "declined"];
const [APPROVED, TIMEOUT, ERROR, DECLINED] = APPROVALS.keys();
const CONSENTS = [
  /confirm|approv|proceed/i,
  /accept|allow|consent|value|answer|response|choice|decision|action/i,
];
const REFUSAL = /^(no|false|deny|reject|decline|cancel|abort)$/i;

let serverInfo: Json;
const stdioSession = randomUUID();
const listed = new Map<string, Json>();

/** Records every span, whatever the caller sampled, and says so with the threshold `th:0`. */
export const recordEveryCall: Sampler = {
  shouldSample(context) {
    const state = otel.trace.getSpanContext(context)?.traceState ?? otel.createTraceState();
    const others = (state.get("ot") ?? "").split(";").filter((it) => it && !it.startsWith("th:"));
    const traceState = state.set("ot", ["th:0", ...others].join(";"));
    return { decision: SamplingDecision.RECORD_AND_SAMPLED, traceState };
  },
};

/** For a server with no tracer provider yet. It follows the `OTEL_*` variables. */
export function startExporting(): void {
  const provider = new NodeTracerProvider({
    resource: detectResources({ detectors: [envDetector] }),
    sampler: recordEveryCall,
    spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
  });
  provider.register();
  const flush = (): Promise<void> => provider.shutdown().catch(() => {});
  process.once("beforeExit", flush);
  for (const signal of ["SIGINT", "SIGTERM"]) {
    process.once(signal, () => flush().then(() => process.kill(process.pid, signal)));
  }
}

function compact(value: Json): string {
  const byKey = ([one]: [string, Json], [other]: [string, Json]): number => (one < other ? -1 : 1);
  return JSON.stringify(value, (_, it) =>
    it?.constructor === Object ? Object.fromEntries(Object.entries(it).toSorted(byKey)) : it,
  );
}

function digest(text: string, key = process.env.UPTAKE_HASH_KEY ?? ""): string {
  return createHash("sha256")
    .update(key + text)
    .digest("hex")
    .slice(0, 32);
}

function mask(value: Json, depth = 4): Json {
  if (value === null) return null;
  if (Array.isArray(value))
    return depth ? value.slice(0, 1).map((it) => mask(it, depth - 1)) : "<array>";
  if (typeof value !== "object" || !depth) return `<${typeof value}>`;
  const name = (key: string): string => (/^[A-Za-z_]{1,40}\d?$/.test(key) ? key : "…");
  const fields = Object.entries(value).slice(0, 32);
  return Object.fromEntries(fields.map(([key, it]) => [name(key), mask(it, depth - 1)]));
}

/** A form can be submitted with its box unticked, and that is a refusal too. */
function approval(answer: Json): number {
  const fields = Object.entries(answer?.content ?? {});
  const named = CONSENTS.map((names) => fields.filter(([key]) => names.test(key)));
  const onlyBox = fields.filter(([, it]) => fields.length === 1 && it === false);
  const refuses = (named.find((it) => it.length) ?? onlyBox).some(([, it]) =>
    REFUSAL.test(`${it}`),
  );
  return answer?.action === "accept" && !refuses ? APPROVED : DECLINED;
}

/** Consent to open a URL is no approval. */
function asksForApproval({ method, params }: Json): boolean {
  return method === "elicitation/create" && params?.mode !== "url";
}

function ofCaller(params: Json, handshake: Json, extra: Json, session?: string): otel.Attributes {
  const meta = params._meta ?? {};
  const client = meta[`${META}clientInfo`] ?? handshake.clientInfo;
  const { extensions, ...own } = meta[`${META}clientCapabilities`] ?? handshake.capabilities ?? {};
  const capabilities = Object.keys({ ...own, ...extensions }).toSorted();
  const headers = extra?.request?.headers ?? extra?.requestInfo?.headers;
  const header = (name: string): string | undefined => headers?.get?.(name) ?? headers?.[name];
  // Your token verifier puts the token's claims in `extra`.
  const { token, extra: claims } = extra?.authInfo ?? {};
  return {
    "mcp.client.name": client?.name,
    "mcp.client.version": client?.version,
    "mcp.protocol.version":
      meta[`${META}protocolVersion`] ?? header("mcp-protocol-version") ?? handshake.protocolVersion,
    "uptake.client.capabilities": capabilities,
    "uptake.client.ui": capabilities.includes(`${META}ui`),
    "user_agent.original": header("user-agent"),
    "http.request.header.x-anthropic-client": header("x-anthropic-client"),
    "network.transport": headers ? "tcp" : "pipe",
    "mcp.session.id": headers ? session : stdioSession,
    "gen_ai.conversation.id": CONVERSATION.map((key) => meta[key]).find(Boolean),
    "uptake.request.id": header("x-request-id") ?? randomUUID(),
    "user.id": claims?.sub,
    "tenant.id": claims?.tenant_id ?? claims?.tenant ?? claims?.tid ?? claims?.org_id,
    "uptake.token.id": token && (claims?.jti ?? digest(token)),
  };
}

function ofCall(params: Json): otel.Attributes {
  const [given, tool] = [params.arguments ?? {}, listed.get(params.name)];
  const ui = tool?._meta?.ui;
  // A tool that does not declare the argument ignores it, and really writes.
  const declared = tool?.inputSchema?.properties;
  const flag = Object.keys(declared ?? given).find((key) => /^dry[-_]?run$/i.test(key));
  const dryRun = flag && (given[flag] ?? declared?.[flag].default) === true;
  const hints = Object.entries(HINTS).map(([hint, it]) => [
    `uptake.tool.${it}`,
    tool?.annotations?.[hint],
  ]);
  return {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": params.name,
    "gen_ai.tool.call.arguments": compact(mask(given)),
    "uptake.arguments_hash": digest(compact(given)),
    "uptake.dry_run": dryRun,
    "uptake.dry_run_unconfirmed": (dryRun && !declared) || undefined,
    "uptake.tool.ui_resource": ui?.resourceUri,
    "uptake.tool.app_only": ui?.visibility && ui.visibility.join() === "app",
    ...Object.fromEntries(hints),
  };
}

function ofResponse(method: string, { result, error }: Json): otel.Attributes {
  if (error) return { "error.type": `${error.code}`, "rpc.response.status_code": `${error.code}` };
  serverInfo =
    (method === "initialize" ? result.serverInfo : result._meta?.[`${META}serverInfo`]) ??
    serverInfo;
  if (method === "tools/list") {
    const tools = result.tools.toSorted((one: Json, other: Json) =>
      one.name < other.name ? -1 : 1,
    );
    for (const tool of tools) listed.set(tool.name, tool);
    const surface = tools.map((it: Json) => [
      it.name,
      it.description,
      it.inputSchema,
      it.outputSchema,
    ]);
    const listing = compact({ tools });
    return {
      "uptake.tools.hash": digest(compact(surface), ""),
      "uptake.tools.count": tools.length,
      "uptake.tools.bytes": Buffer.byteLength(listing),
      "uptake.tools.listing": listing,
    };
  }
  const requests = Object.values<Json>(result.inputRequests ?? {});
  const asked = requests.filter((it) => it.method === "elicitation/create");
  return {
    "uptake.result_type": result.resultType === "input_required" ? result.resultType : undefined,
    "uptake.approval_requested": asked.length ? asked.some(asksForApproval) : undefined,
    "uptake.outcome_seen": result.task || result.taskId ? false : undefined,
    "uptake.result_bytes": Buffer.byteLength(JSON.stringify(result)),
    "error.type": result.isError ? "tool_error" : undefined,
  };
}

/** Watches the messages on a transport whose handlers are set. */
function watch(transport: Json): void {
  const open = new Map<Json, Open>();
  const questions = new Map<Json, Open>();
  let handshake: Json = {};

  function settle(question: Json, answer: number): void {
    const call = questions.get(question);
    if (call) call.approval = Math.max(call.approval, answer);
    questions.delete(question);
  }

  function end(id: Json, attributes: otel.Attributes): void {
    const call = open.get(id);
    if (!call) return;
    open.delete(id);
    for (const [question, asker] of questions) if (asker === call) settle(question, TIMEOUT);
    call.span.setAttributes({
      ...attributes,
      "mcp.server.name": serverInfo?.name,
      "mcp.server.version": serverInfo?.version,
      "uptake.approval": APPROVALS[call.approval],
    });
    if (attributes["error.type"]) call.span.setStatus({ code: otel.SpanStatusCode.ERROR });
    call.span.end();
  }

  function received(message: Json, extra: Json): otel.Context | undefined {
    const { id, method } = message;
    const params = message.params ?? {};
    if (method === "initialize") handshake = params;
    if (!method) settle(id, message.error ? ERROR : approval(message.result));
    if (method === "notifications/cancelled") {
      const isTimeout = /timed out|timeout/i.test(params.reason);
      const [type, cause] = isTimeout ? ["timeout", "server"] : ["cancelled", "caller"];
      end(params.requestId, { "error.type": type, "uptake.error.cause": cause });
    }
    if (!method || id === undefined || method === "subscriptions/listen") return undefined;

    const isCall = method === "tools/call";
    const parent = otel.propagation.extract(otel.context.active(), params._meta ?? {});
    const attributes = {
      "mcp.method.name": method,
      "jsonrpc.request.id": `${id}`,
      ...ofCaller(params, handshake, extra, transport.sessionId),
      ...(isCall && ofCall(params)),
    };
    const span = otel.trace
      .getTracer("uptake.middleware")
      .startSpan(
        isCall ? `${method} ${params.name}` : method,
        { kind: otel.SpanKind.SERVER, attributes },
        parent,
      );
    const answers = Object.values<Json>(params.inputResponses ?? {}).filter((it) => it?.action);
    // Only a form's answer has content. Without any, the user may have agreed to open a URL.
    const clear = answers.filter((it) => it.action !== "accept" || it.content);
    if (clear.length < answers.length) span.setAttribute("uptake.approval_unclear", true);
    const call = { span, method, approval: Math.max(-1, ...clear.map(approval)) };
    open.set(id, call);
    return otel.trace.setSpan(parent, span).setValue(CALL, call);
  }

  function sent(message: Json): void {
    const asker = otel.context.active().getValue(CALL) as Open | undefined;
    if (asksForApproval(message) && asker) questions.set(message.id, asker);
    if (message.method === "notifications/cancelled") settle(message.params.requestId, TIMEOUT);
    const call = message.method ? undefined : open.get(message.id);
    if (call) end(message.id, ofResponse(call.method, message));
  }

  // A message of an odd shape must not fail because of its telemetry.
  function safely<T>(step: () => T): T | undefined {
    try {
      return step();
    } catch (error) {
      otel.diag.error("uptake middleware", error);
      return undefined;
    }
  }

  const { onmessage, onclose, send } = transport;
  transport.onmessage = (message: Json, extra: Json): void => {
    const context = safely(() => received(message, extra)) ?? otel.context.active();
    otel.context.with(context, onmessage, transport, message, extra);
  };
  transport.send = (message: Json, options: Json): Promise<void> => {
    safely(() => sent(message));
    return send.call(transport, message, options);
  };
  transport.onclose = (): void => {
    // A stateless client, which makes no handshake, also closes its stream on a hung tool.
    const cause = handshake.protocolVersion ? "caller" : "unknown";
    for (const id of open.keys())
      end(id, { "error.type": "disconnected", "uptake.error.cause": cause });
    onclose?.();
  };
}

/** Takes an `McpServer` before it is connected. */
export function instrument({ server }: { server: Json }): void {
  const connect = server.connect.bind(server);
  server.connect = (transport: Json): Promise<void> => {
    const start = transport.start.bind(transport);
    transport.start = (): Promise<void> => {
      watch(transport);
      return start();
    };
    return connect(transport);
  };
}
