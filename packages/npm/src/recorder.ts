// From one server's requests and responses to spans. It knows nothing of the MCP SDK.

import type { Attributes } from "@opentelemetry/api";
import { LRUCache } from "lru-cache";
import { type Approval, ofInput, ofUnseenRound, strongest } from "./approval.js";
import { type Json, short, sizeOf } from "./json.js";
import type { Origin } from "./origin.js";
import { ofCancellation, ofRefusal, ofResponse, SUCCEEDED, UNSEEN } from "./outcome.js";
import { statedIn } from "./peers.js";
import { LINGER_SECONDS, MAX_PENDING, Pending } from "./pending.js";
import { Request, TOOL_CALL } from "./request.js";
import * as tasks from "./tasks.js";
import { Tools } from "./tools.js";

const MAX_SESSIONS = 50_000;
/** The first revision of MCP that has no sessions. Revisions are dates, so they sort as text. */
export const STATELESS = "2026-07-28";

/** A call that has stopped for input. */
interface Round {
  /** The approval given in its earlier rounds. */
  approval: Approval;
  urlRequests: string[];
}

/** Whether a message gets a span. A subscription lasts as long as the client, so it gets none. */
export function isRecorded(message: Json): boolean {
  const isRequest = typeof message?.method === "string" && message.id != null;
  return isRequest && message.method !== "subscriptions/listen";
}

/** An HTTP server makes a server object for each session or request. They share one recorder. */
export class Recorder {
  readonly pending = new Pending();
  version?: string;
  private readonly tools = new Tools();
  /** What each `initialize` said. `false` if different clients share the key. */
  private readonly handshakes = new LRUCache<string, Attributes | false>({ max: MAX_SESSIONS });
  private readonly accepted = new LRUCache<string, true>({ max: MAX_SESSIONS });
  private readonly rounds = new LRUCache<string, Round>({ max: MAX_PENDING });

  constructor(readonly name: string) {}

  /** Starts the span of a request that the server is about to handle. */
  begin(origin: Origin, message: Json): Request {
    this.accepted.set(JSON.stringify(origin.caller), true);
    const request = this.open(origin, message);
    if (request.method === TOOL_CALL) this.continueRound(request, message.params ?? {});
    if (request.method === "tasks/update") tasks.updated(this.pending, request, message.params);
    return request;
  }

  /** Records a request that got an HTTP error, and never reached the server's handlers. */
  refuse(origin: Origin, message: Json, status: number, start: number, end: number): void {
    // Anyone can claim an identity, so it counts only if the server has accepted it before.
    const isAccepted = status !== 401 && this.accepted.has(JSON.stringify(origin.caller));
    this.pending.end(this.open(origin, message, start), ofRefusal(status), end, isAccepted);
  }

  respond(request: Request, response: Json): void {
    const { result, error } = response;
    const { method, attributes } = request;
    const outcome = ofResponse(result, error);
    if (request.lingering) {
      attributes["uptake.succeeded_late"] = outcome === SUCCEEDED || undefined;
      return this.pending.stopWaiting(request, outcome);
    }

    Object.assign(request.peers, statedIn(method, result));
    const task = result?.resultType === "task" ? result : result?.task;
    const taskId = short(task?.taskId);
    if (method === TOOL_CALL && taskId) {
      this.pending.handToTask(request, taskId);
      return tasks.follow(this.pending, request.origin.session, task);
    }

    if (method === TOOL_CALL) {
      attributes["uptake.result_bytes"] = sizeOf(result);
    } else if (method === "initialize" && !error) {
      this.rememberHandshake(request);
    } else if (method === "tools/list") {
      Object.assign(attributes, this.tools.describeListing(request.subject, result));
    } else if (method.startsWith("tasks/")) {
      tasks.answered(this.pending, request, response);
    }
    const { urlRequests } = outcome;
    if (urlRequests)
      this.rounds.set(roundKey(request), { approval: request.approval, urlRequests });
    this.pending.end(request, request.mayBeCancelled && outcome === SUCCEEDED ? UNSEEN : outcome);
  }

  /** Without a session, a cancellation reaches another server object, and the tool goes on. */
  cancelWithoutSession(origin: Origin, params: Json): void {
    const senderOf = ({ session, caller, header }: Origin): string =>
      JSON.stringify([session, caller, header("user-agent")]);
    const isFromSender = (request: Request): boolean =>
      senderOf(request.origin) === senderOf(origin);
    const found = this.pending.withId(params?.requestId).filter(isFromSender);
    if (found.length === 1) found[0].linger(ofCancellation(params), LINGER_SECONDS);
    // Clients that look alike can use the same id.
    for (const request of found) request.mayBeCancelled = true;
  }

  private open(origin: Origin, message: Json, start?: number): Request {
    const params = message.params ?? {};
    const request = new Request(origin, message.id, short(message.method) ?? "", params, start);
    const key = request.method === "initialize" ? undefined : handshakeKey(origin);
    const server = { "mcp.server.name": this.name, "mcp.server.version": this.version };
    const version = origin.header("mcp-protocol-version");
    request.peers = {
      ...((key && this.handshakes.get(key)) || server),
      ...(version && { "mcp.protocol.version": version }),
      ...statedIn(request.method, params),
    };
    if (request.method === TOOL_CALL) {
      Object.assign(request.attributes, this.tools.describeCall(params, origin.settings));
    }
    this.pending.add(request);
    return request;
  }

  /**
   * Carries approval over from a call's earlier round. An answer counts only if the server is known
   * to have asked, since a server may ignore an unsolicited one.
   */
  private continueRound(request: Request, params: Json): void {
    if (params.inputResponses === undefined && params.requestState === undefined) return;
    const earlier = this.rounds.get(roundKey(request));
    if (earlier) {
      this.rounds.delete(roundKey(request));
      request.approval = strongest(earlier.approval, ofInput(params, earlier.urlRequests));
      return;
    }
    const answer = ofUnseenRound(params);
    if (answer !== "unclear" && typeof params.requestState === "string") {
      request.approval = answer;
    } else if (answer) {
      request.attributes["uptake.approval_unclear"] = true;
    }
  }

  private rememberHandshake({ origin, peers }: Request): void {
    const key = handshakeKey(origin);
    if (!key) return;
    const known = this.handshakes.get(key) ?? peers;
    const isSameClient = known && known["mcp.client.name"] === peers["mcp.client.name"];
    this.handshakes.set(key, origin.session || isSameClient ? peers : false);
  }
}

/**
 * The session, or else the token and user agent. A server without sessions forgets the handshake,
 * but one token is still one client.
 */
function handshakeKey({ session, caller, header }: Origin): string | undefined {
  return session ?? (caller.fingerprint && `\n${caller.fingerprint}${header("user-agent")}`);
}

/** A key that is the same for every round of one call. */
function roundKey({ target, attributes, origin }: Request): string {
  const { user, tokenId } = origin.caller;
  const hash = attributes["uptake.arguments_hash"];
  return JSON.stringify([target, hash, origin.session, user, tokenId]);
}
