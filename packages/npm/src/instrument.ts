// The one call that instruments a server.

import { Connection } from "./connection.js";
import { isSwitchedOff } from "./exporting.js";
import type { Json } from "./json.js";
import { type Options, Settings } from "./settings.js";

/** An `McpServer` or a low-level `Server`, of version 1 or 2 of the SDK. */
interface Connectable {
  connect(transport: never): Promise<void>;
}

const instrumented = new WeakSet<object>();

/**
 * Makes a server emit one OpenTelemetry span for each request, and returns that server.
 *
 * Call it before you connect the server. If the program has set no tracer provider by the first
 * request, spans go to `OTEL_EXPORTER_OTLP_ENDPOINT`, or else to port 4318 of this machine. A second
 * call for the same server does nothing.
 */
export function instrument<T extends Connectable>(server: T, options: Options = {}): T {
  const settings = new Settings(options);
  const inner: Json = (server as Json)?.server ?? server;
  if (typeof inner?.connect !== "function") {
    throw new TypeError("instrument() takes an McpServer or a Server of the MCP SDK");
  }
  if (isSwitchedOff() || instrumented.has(inner)) return server;
  if (inner.transport) throw new Error("Call instrument() before you connect the server");
  instrumented.add(inner);

  const connect = inner.connect.bind(inner);
  inner.connect = (transport: Json, ...rest: Json[]): Promise<void> => {
    // The SDK sets the transport's handlers just before it starts the transport.
    const start = transport.start.bind(transport);
    transport.start = (): Promise<void> => {
      transport.start = start;
      // The SDK has no public way to ask a server for its name.
      new Connection(transport, inner._serverInfo, settings).watch();
      return start();
    };
    return connect(transport, ...rest);
  };
  return server;
}
