// The official TypeScript clients: version 2 if the script is stateless, else version 1.
// It follows the JSON script in its argument and prints what it got.

const script = JSON.parse(process.argv[2]);
const sdk = script.stateless
  ? {
      ...(await import("@modelcontextprotocol/client")),
      ...(await import("@modelcontextprotocol/client/stdio")),
    }
  : {
      ...(await import("@modelcontextprotocol/sdk/client/index.js")),
      ...(await import("@modelcontextprotocol/sdk/client/sse.js")),
      ...(await import("@modelcontextprotocol/sdk/client/stdio.js")),
      ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      ...(await import("@modelcontextprotocol/sdk/types.js")),
    };

function transport() {
  if (script.command) {
    const [command, ...args] = script.command;
    return new sdk.StdioClientTransport({ command, args, env: process.env });
  }
  const Transport = script.url.endsWith("/sse")
    ? sdk.SSEClientTransport
    : sdk.StreamableHTTPClientTransport;
  return new Transport(new URL(script.url), { requestInit: { headers: script.headers } });
}

async function make({ tool, arguments: given = {}, timeout, task }) {
  const [params, options] = [
    { name: tool, arguments: given },
    timeout && { timeout: 1000 * timeout },
  ];
  if (script.stateless) return client.callTool(params, options);
  if (!task) return client.callTool(params, undefined, options);
  for await (const step of client.experimental.tasks.callToolStream(params, undefined, {
    task: {},
  })) {
    if (step.type === "error") throw step.error;
    if (step.type === "result")
      return { content: step.result.content, isError: step.result.isError };
  }
}

const client = new sdk.Client(
  { name: "claude-code", version: "2.1.0" },
  {
    capabilities: { elicitation: { form: {} } },
    versionNegotiation: { mode: { pin: "2026-07-28" } },
  },
);
let action;
client.setRequestHandler(script.stateless ? "elicitation/create" : sdk.ElicitRequestSchema, () => {
  if (action === "break") throw new Error("the dialog broke");
  return action === "accept" ? { action, content: { confirm: true } } : { action };
});
await client.connect(transport());

const { tools } = await client.listTools();
const results = [];
for (const call of script.calls) {
  action = call.answer ?? "decline";
  const result = make(call).then((got) => ({ failed: got.isError === true, result: got }));
  results.push(await result.catch((error) => ({ failed: true, code: error.code })));
}
await client.close();
console.log(JSON.stringify({ tools, results }));
