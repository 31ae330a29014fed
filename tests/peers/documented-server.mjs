// A server with the lines of docs/instrumenting.md, which the test saves as `documented.mts`.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { NodeStreamableHTTPServerTransport } from "@modelcontextprotocol/node";
import { McpServer } from "@modelcontextprotocol/server";

const { nameTheCaller } = await import(`${process.cwd()}/documented.mts`);

const server = new McpServer({ name: "acme-mcp", version: "1.0.0" }, { openTelemetry: true });
server.registerTool("acme_get_invoice", {}, (ctx) => {
  nameTheCaller(server, ctx);
  return { content: [{ type: "text", text: "paid" }] };
});
server.registerTool("acme_hang", {}, async (ctx) => {
  nameTheCaller(server, ctx);
  await once(ctx.mcpReq.signal, "abort");
  return { content: [] };
});
const transport = new NodeStreamableHTTPServerTransport({ sessionIdGenerator: randomUUID });
await server.connect(transport);

const http = createServer((request, response) => {
  const token = request.headers.authorization.replace("Bearer ", "");
  request.auth = { token, clientId: "tests", scopes: [], extra: { sub: `user-${token}` } };
  return transport.handleRequest(request, response);
});
http.listen(0, "127.0.0.1", () => {
  console.error(`Listening on http://127.0.0.1:${http.address().port}/mcp`);
});
