// Drives an MCP server with the official TypeScript client, and prints what it saw as JSON.
// usage: client.mjs v1|legacy|auto (URL TOKEN | PROGRAM ARGS...)
const [generation, target, ...rest] = process.argv.slice(2);

async function load() {
  const modules =
    generation === "v1"
      ? ["index", "stdio", "streamableHttp"].map((name) => `sdk/client/${name}.js`)
      : ["client", "client/stdio"];
  const loaded = modules.map((name) => import(`@modelcontextprotocol/${name}`));
  return Object.assign({}, ...(await Promise.all(loaded)));
}

const { Client, StdioClientTransport, StreamableHTTPClientTransport } = await load();
const transport = target.startsWith("http://")
  ? new StreamableHTTPClientTransport(new URL(target), {
      requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } },
    })
  : new StdioClientTransport({ command: target, args: rest, env: process.env });
const options = generation === "auto" ? { versionNegotiation: { mode: "auto" } } : {};
const client = new Client({ name: "test", version: "1" }, options);
await client.connect(transport);

// Given a sandbox, it calls without having listed the tools.
const tools = process.env.HANDLE ? [] : (await client.listTools()).tools.map((tool) => tool.name);
const results = [];
let handle = JSON.parse(process.env.HANDLE ?? "{}");
for (const code of JSON.parse(process.env.CELLS)) {
  const result = await client.callTool({ name: "run_code", arguments: { code, ...handle } });
  const id = result.structuredContent?.sandbox_id;
  handle = id ? { sandbox_id: id } : {};
  results.push(result);
}
console.log(JSON.stringify({ tools, results, version: client.getNegotiatedProtocolVersion?.() }));
await client.close();
