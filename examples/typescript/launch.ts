// What both example servers share: their tokens, and where they listen.

import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { jwtVerify } from "jose";
import { startExporting } from "./uptake-middleware.js";

export const port: string | undefined = process.argv[2];

if (process.env.OTEL_EXPORTER_OTLP_ENDPOINT) startExporting();

type Handler = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

/** Takes bearer tokens signed with HS256 and `ACME_JWT_SECRET`. Real servers trust an OAuth issuer. */
export function serve(handle: Handler): void {
  const secret = Buffer.from(process.env.ACME_JWT_SECRET ?? "");
  const http = createServer(async (request, response) => {
    const token = request.headers.authorization?.replace("Bearer ", "") ?? "";
    const verified = await jwtVerify(token, secret).catch(() => undefined);
    if (!verified) return response.writeHead(401).end();
    const auth = { token, clientId: "acme", scopes: [], extra: verified.payload };
    return handle(Object.assign(request, { auth }), response);
  });
  http.listen(Number(port), "127.0.0.1", () => {
    console.error(`Listening on http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`);
  });
}
