// A server on version 1 of the SDK: `npx tsx sdk1-server.ts [PORT]`, on stdio without a port.

import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";
import { port, serve } from "./launch.js";
import { instrument } from "./uptake-middleware.js";

function create(): McpServer {
  const server = new McpServer({ name: "acme-mcp", version: "1.4.0" });
  instrument(server);

  server.registerTool(
    "acme_get_invoice",
    {
      description: "Says whether an invoice is paid.",
      inputSchema: { invoice_id: z.string(), wait_seconds: z.number().default(0) },
      annotations: { readOnlyHint: true },
    },
    async ({ invoice_id, wait_seconds }, { signal }) => {
      await setTimeout(1000 * wait_seconds, undefined, { signal });
      if (!invoice_id.startsWith("INV-")) throw new Error(`No such invoice: '${invoice_id}'`);
      return { content: [{ type: "text", text: "paid" }] };
    },
  );

  server.registerTool(
    "acme_delete_invoice",
    {
      description: "Deletes an invoice, once the user has agreed.",
      inputSchema: { invoice_id: z.string(), dry_run: z.boolean().default(false) },
      annotations: { readOnlyHint: false, destructiveHint: true },
    },
    async ({ invoice_id, dry_run }, { requestId }) => {
      if (dry_run) return { content: [{ type: "text", text: `would delete ${invoice_id}` }] };
      const answer = await server.server.elicitInput(
        {
          message: `Delete ${invoice_id}?`,
          requestedSchema: { type: "object", properties: { confirm: { type: "boolean" } } },
        },
        { relatedRequestId: requestId },
      );
      if (answer.action !== "accept" || !answer.content?.confirm)
        throw new Error("The user declined");
      return { content: [{ type: "text", text: `deleted ${invoice_id}` }] };
    },
  );
  return server;
}

if (port === undefined) {
  await create().connect(new StdioServerTransport());
} else {
  const sessions = new Map<unknown, StreamableHTTPServerTransport>();
  serve(async (request, response) => {
    const known = sessions.get(request.headers["mcp-session-id"]);
    if (known) return known.handleRequest(request, response);
    const transport: StreamableHTTPServerTransport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
      onsessionclosed: (id) => void sessions.delete(id),
    });
    await create().connect(transport);
    return transport.handleRequest(request, response);
  });
}
