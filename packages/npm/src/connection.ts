// Passes the messages on one of the SDK's transports to the recorder.

import { AsyncLocalStorage } from "node:async_hooks";
import * as otel from "@opentelemetry/api";
import { type Approval, ofAnswer, opensAUrl } from "./approval.js";
import { guarded, recorderFor } from "./exporting.js";
import { type Json, short } from "./json.js";
import { ofHttp, ofStdio, type Origin } from "./origin.js";
import { DISCONNECTED, ofCancellation, STREAM_CLOSED } from "./outcome.js";
import { META } from "./peers.js";
import { isRecorded, type Recorder, STATELESS } from "./recorder.js";
import { markAsHandled } from "./refusals.js";
import type { Request } from "./request.js";
import type { Settings } from "./settings.js";
import { follow } from "./tasks.js";

/** The request whose handler is running. */
const handling = new AsyncLocalStorage<Request>();

export class Connection {
  /** The client's requests that await a response, by id. */
  private readonly awaiting = new Map<Json, Request>();
  /** The calls that await the user's answer, by the id of their question. */
  private readonly questions = new Map<string | undefined, Request>();
  private session?: string;

  constructor(
    private readonly transport: Json,
    private readonly serverInfo: Json,
    private readonly settings: Settings,
  ) {}

  /** Starts to watch the transport, whose handlers must be set. */
  watch(): void {
    const { transport } = this;
    const { onmessage, onclose, send } = transport;
    transport.onmessage = (message: Json, extra: Json): void => {
      const request = guarded(() => this.received(message, extra));
      const handle = (): void => onmessage.call(transport, message, extra);
      if (!request) return handle();
      handling.run(request, () => otel.context.with(request.context, handle));
    };
    transport.send = (message: Json, options: Json): Promise<void> => {
      guarded(() => this.sent(message, options));
      return send.call(transport, message, options);
    };
    transport.onclose = (): void => {
      guarded(() => this.closed());
      onclose?.call(transport);
    };
  }

  private get recorder(): Recorder {
    const recorder = recorderFor(short(this.serverInfo?.name) ?? "mcp-server");
    recorder.version = short(this.serverInfo?.version);
    return recorder;
  }

  private received(message: Json, extra: Json): Request | undefined {
    markAsHandled();
    const { id, method, params, result } = message;
    if (method === undefined) this.answer(id, ofAnswer(result) ?? "error");
    if (method === "notifications/cancelled") this.cancel(params, this.originOf(extra));
    if (!isRecorded(message)) return undefined;

    const request = this.recorder.begin(this.originOf(extra), message);
    this.session = request.origin.session;
    this.awaiting.set(id, request);
    return request;
  }

  private cancel(params: Json, origin: Origin): void {
    const request = this.take(params?.requestId);
    // The SDK sends no response after this, so nothing shows whether the tool still succeeded.
    if (request) this.recorder.pending.end(request, ofCancellation(params));
    else if (!origin.session) this.recorder.cancelWithoutSession(origin, params);
  }

  private originOf(extra: Json): Origin {
    // Version 2 of the SDK passes the HTTP request, and version 1 a part of it.
    const headers = extra?.request?.headers ?? extra?.requestInfo?.headers;
    if (!headers) return ofStdio(this.settings);
    return ofHttp(headers, extra.authInfo, this.transport.sessionId, this.settings);
  }

  private sent(message: Json, options: Json): void {
    const { id, method, params } = message;
    if (method === undefined) {
      const request = this.take(id);
      if (request) this.recorder.respond(request, message);
    } else if (method === "elicitation/create" && !opensAUrl(params)) {
      this.ask(id, params, options);
    } else if (method === "notifications/cancelled") {
      this.answer(params?.requestId, "timeout");
    } else if (method === "notifications/tasks" || method === "notifications/tasks/status") {
      follow(this.recorder.pending, this.session, params);
    }
  }

  private ask(id: Json, params: Json, options: Json): void {
    const task = params?._meta?.[`${META}related-task`]?.taskId;
    const asker =
      this.recorder.pending.ofTask(this.session, task) ??
      this.awaiting.get(options?.relatedRequestId) ??
      handling.getStore();
    if (!asker) return;
    asker.openQuestions++;
    this.questions.set(short(id), asker);
  }

  /** The SDK accepts "3" as a reply to the id 3, so ids are compared as text. */
  private answer(id: Json, approval: Approval): void {
    const asker = this.questions.get(short(id));
    if (!asker) return;
    this.questions.delete(short(id));
    asker.openQuestions--;
    asker.approve(approval);
  }

  private take(id: Json): Request | undefined {
    const request = this.awaiting.get(id);
    this.awaiting.delete(id);
    return request;
  }

  private closed(): void {
    for (const request of this.awaiting.values()) {
      const version = short(request.peers["mcp.protocol.version"]) ?? "";
      const isStateless = request.origin.isHttp && version >= STATELESS;
      this.recorder.pending.stopWaiting(request, isStateless ? STREAM_CLOSED : DISCONNECTED);
    }
    this.awaiting.clear();
  }
}
