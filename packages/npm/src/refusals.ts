// Records the requests that get an HTTP error, such as 401, before they reach the MCP server.

import { AsyncLocalStorage } from "node:async_hooks";
import type { IncomingMessage, ServerResponse } from "node:http";
import { guarded, isSwitchedOff, recorderFor } from "./exporting.js";
import { type Json, parse } from "./json.js";
import { ofHttp } from "./origin.js";
import { isRecorded, STATELESS } from "./recorder.js";
import { type Options, Settings } from "./settings.js";

const LONGEST_BODY = 1 << 20;

/** One HTTP request. */
interface Exchange {
  /** Whether the MCP server got it, and so started a span for it. */
  isHandled: boolean;
}

const exchanges = new AsyncLocalStorage<Exchange>();

export function markAsHandled(): void {
  const exchange = exchanges.getStore();
  if (exchange) exchange.isHandled = true;
}

/**
 * Returns middleware for Express or `node:http` that records refused requests. Put it before your
 * authentication. `serverName` and `options` must be those of the instrumented server.
 */
export function recordRefusals(
  serverName: string,
  options: Options = {},
): (request: IncomingMessage, response: ServerResponse, next: () => unknown) => void {
  const settings = new Settings(options);
  const isOff = isSwitchedOff();
  return (request, response, next) => {
    if (isOff || request.method !== "POST") return void next();
    const exchange = { isHandled: false };
    const start = performance.now();
    const readBody = copyBody(request);

    const record = async (status: number): Promise<void> => {
      const end = performance.now();
      const messages = [await readBody()].flat().filter(isRecorded);
      const origin = ofHttp(request.headers, (request as Json).auth, undefined, settings);
      for (const message of messages) {
        guarded(() => recorderFor(serverName).refuse(origin, message, status, start, end));
      }
    };
    // Node.js calls `writeHead` itself if the program does not.
    const { writeHead } = response;
    response.writeHead = (status: number, ...rest: Json[]): ServerResponse => {
      if (!exchange.isHandled && isRefusal(status, request)) record(status).catch(console.error);
      return Reflect.apply(writeHead, response, [status, ...rest]);
    };
    exchanges.run(exchange, next);
  };
}

/**
 * On the stateless protocol, the MCP server's own errors have the status 400 or 404 too. They are
 * left out, because middleware that loses the async context would make them count twice.
 */
function isRefusal(status: number, request: IncomingMessage): boolean {
  const isStateless = `${request.headers["mcp-protocol-version"] ?? ""}` >= STATELESS;
  return status >= 400 && !(isStateless && [400, 404].includes(status));
}

/** Copies the body as the program reads it. The returned function reads the rest, and parses it. */
function copyBody(request: IncomingMessage): () => Promise<Json> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  // A `data` listener would start the flow before the program has added its own.
  const { emit } = request;
  request.emit = (event: string, ...values: Json[]): boolean => {
    if (event === "data") bytes += values[0].length;
    if (event === "data" && bytes <= LONGEST_BODY) chunks.push(Buffer.from(values[0]));
    return Reflect.apply(emit, request, [event, ...values]);
  };
  return async () => {
    if (!request.readableEnded && !request.destroyed) {
      // Once the response is sent, Node.js discards a body that nobody has begun to read.
      request.read(0);
      await new Promise((resolve) => request.once("end", resolve).once("close", resolve).resume());
    }
    // Express may have parsed the body before this middleware ran.
    return bytes ? parse(Buffer.concat(chunks).toString()) : (request as Json).body;
  };
}
