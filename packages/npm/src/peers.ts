// What client and server say about themselves, as span attributes.

import type { Attributes } from "@opentelemetry/api";
import { byCodePoint, isObject, type Json, members, short } from "./json.js";

export const META = "io.modelcontextprotocol/";
const MAX_CAPABILITIES = 32;
const CONVERSATION_KEYS = [
  "openai/session",
  "com.anthropic/session",
  "sessionId",
  "vscode.conversationId",
  "gen_ai.conversation.id",
];

/**
 * Reads a request's `params` or a response's `result`. The details are members of a handshake, or
 * else in `_meta` on the stateless protocol.
 */
export function statedIn(method: string, body: Json): Attributes {
  const isHandshake = method === "initialize" || method === "server/discover";
  const stated = (name: string): Json =>
    (isHandshake ? body?.[name] : undefined) ?? body?._meta?.[META + name];

  const attributes: Attributes = {};
  for (const side of ["client", "server"]) {
    const info = stated(`${side}Info`);
    if (!isObject(info)) continue;
    attributes[`mcp.${side}.name`] = short(info.name);
    attributes[`mcp.${side}.version`] = short(info.version);
  }
  const version = short(stated("protocolVersion"));
  if (version) attributes["mcp.protocol.version"] = version;

  // In a result, `capabilities` are the server's.
  const declared = (body?.clientInfo && body.capabilities) ?? stated("clientCapabilities");
  if (isObject(declared)) {
    const names = [...members(declared), ...members(declared.extensions)]
      .map(([name]) => name)
      .filter((name) => name !== "extensions" && Buffer.byteLength(name) <= 64)
      .slice(0, MAX_CAPABILITIES);
    attributes["uptake.client.capabilities"] = names.toSorted(byCodePoint);
    attributes["uptake.client.ui"] = names.includes(`${META}ui`);
  }
  return attributes;
}

export function conversation(params: Json): string | undefined {
  return short(...CONVERSATION_KEYS.map((key) => params?._meta?.[key]));
}
