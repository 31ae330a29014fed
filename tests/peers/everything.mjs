// The protocol's reference server. By itself it would take a fixed port on every interface.

import { Server } from "node:http";

const path = process.argv[2] === "sse" ? "/sse" : "/mcp";
const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => {
    console.error(`Listening on http://127.0.0.1:${this.address().port}${path}`);
  });
};
await import("@modelcontextprotocol/server-everything/dist/index.js");
