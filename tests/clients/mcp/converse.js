// node converse.js CLIENT TRANSPORT BINARY URL: holds a conversation, and prints what came of it.
const [flavour, transportName, binary, url] = process.argv.slice(2);
const key = process.env.CORDON_API_KEY;

async function load() {
  const modules =
    flavour === "sdk"
      ? ["index.js", "streamableHttp.js", "stdio.js"].map((name) => `sdk/client/${name}`)
      : ["client", "client/stdio"];
  const loaded = await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)));
  return Object.assign({}, ...loaded);
}

const { Client, StreamableHTTPClientTransport, StdioClientTransport } = await load();
const transport =
  transportName === "http"
    ? new StreamableHTTPClientTransport(new URL(`${url}/mcp`), {
        requestInit: { headers: { Authorization: `Bearer ${key}` } },
      })
    : new StdioClientTransport({
        command: binary,
        args: ["mcp", "--url", url],
        env: { CORDON_API_KEY: key },
      });
const options = flavour === "client-stateless" ? { versionNegotiation: { mode: "auto" } } : {};
const client = new Client({ name: "cordon-tests", version: "1" }, options);
await client.connect(transport);
const errors = [];
client.onerror = (error) => errors.push(String(error));

const { tools } = await client.listTools();
const created = await client.callTool({ name: "create_session", arguments: {} });
const { session_id } = created.structuredContent;

function run(code, signal) {
  const call = { name: "run_code", arguments: { code, session_id } };
  return flavour === "sdk"
    ? client.callTool(call, undefined, { signal })
    : client.callTool(call, { signal });
}

async function hasBegun() {
  const read = { name: "read_file", arguments: { path: "begun", session_id } };
  return !(await client.callTool(read)).isError;
}

await run("x = 21");
const abort = new AbortController();
const sleeping = run("open('begun', 'w')\n!sleep 600", abort.signal).catch(() => "given up");
while (!(await hasBegun())) await new Promise((resolve) => setTimeout(resolve, 20));
abort.abort();
await sleeping;
const kept = await run("print(x * 2)");
const plot = await run("import matplotlib.pyplot as plt\nplt.plot([1, x]);");

console.log(
  JSON.stringify({
    version: client.getNegotiatedProtocolVersion?.(),
    tools: tools.map((tool) => tool.name),
    session_id,
    kept: kept.content,
    plot: plot.content,
    errors,
  }),
);
await client.close();
