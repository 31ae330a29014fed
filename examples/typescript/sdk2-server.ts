// A server on version 2 of the SDK: `npx tsx sdk2-server.ts [PORT]`, on stdio without a port.

import { setTimeout } from "node:timers/promises";
import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  acceptedContent,
  createMcpHandler,
  inputRequired,
  McpServer,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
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
      inputSchema: z.object({ invoice_id: z.string(), wait_seconds: z.number().default(0) }),
      annotations: { readOnlyHint: true },
    },
    async ({ invoice_id, wait_seconds }, { mcpReq: { signal } }) => {
      await setTimeout(1000 * wait_seconds, undefined, { signal });
      if (!invoice_id.startsWith("INV-")) throw new Error(`No such invoice: '${invoice_id}'`);
      return { content: [{ type: "text", text: "paid" }] };
    },
  );

  server.registerTool(
    "acme_delete_invoice",
    {
      description: "Deletes an invoice, once the user has agreed.",
      inputSchema: z.object({ invoice_id: z.string(), dry_run: z.boolean().default(false) }),
      annotations: { readOnlyHint: false, destructiveHint: true },
    },
    ({ invoice_id, dry_run }, { mcpReq: { inputResponses } }) => {
      if (dry_run) return { content: [{ type: "text", text: `would delete ${invoice_id}` }] };
      if (!inputResponses?.consent) {
        const requestedSchema = z.object({ confirm: z.boolean() });
        const consent = inputRequired.elicit({ message: `Delete ${invoice_id}?`, requestedSchema });
        return inputRequired({ inputRequests: { consent } });
      }
      if (!acceptedContent(inputResponses, "consent")?.confirm)
        throw new Error("The user declined");
      return { content: [{ type: "text", text: `deleted ${invoice_id}` }] };
    },
  );
  return server;
}

if (port === undefined) serveStdio(create);
else serve(toNodeHandler(createMcpHandler(create)));
