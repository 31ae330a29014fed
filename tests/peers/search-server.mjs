// A server on the official SDK whose tool takes nested arguments. It ignores those that it does not know.

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "acme-mcp", version: "1.5.0" });
const inputSchema = {
  customer_id: z.string(),
  limit: z.number().int().default(10),
  filter: z.object({ status: z.string().optional() }).nullish(),
};
server.registerTool("acme_search", { inputSchema }, ({ customer_id }) => ({
  content: [{ type: "text", text: `invoices of ${customer_id}` }],
}));
await server.connect(new StdioServerTransport());
