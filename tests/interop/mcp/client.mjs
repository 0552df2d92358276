// A client that has roots. It prints what came of the same steps on each transport.
import * as v2 from "@modelcontextprotocol/client";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const at = (path) => new URL(path, process.argv[2]);
const about = { name: "reader", version: "1" };
const capabilities = { roots: { listChanged: true } };
const listRoots = () => ({ roots: [{ uri: "file:///mine" }] });

async function older(transport) {
  const client = new Client(about, { capabilities });
  client.setRequestHandler(ListRootsRequestSchema, listRoots);
  await client.connect(transport);
  await client.sendRootsListChanged();
  return client;
}

async function newest() {
  const versionNegotiation = { mode: { pin: "2026-07-28" } };
  const client = new v2.Client(about, { capabilities, versionNegotiation });
  client.setRequestHandler("roots/list", listRoots);
  await client.connect(new v2.StreamableHTTPClientTransport(at("/mcp")));
  return client;
}

async function exercise(client) {
  const call = (name, path) =>
    client.callTool({ name, arguments: { path } }).then(
      (result) => result.content[0].text,
      (error) => ({ code: error.code, message: error.message }),
    );
  const report = {
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    delete: await call("delete_file", "/data/a"),
    climb: await call("read_file", "/data/../etc"),
    read: await call("read_file", "/data/a"),
    roots: await call("roots"),
  };
  await client.close();
  return report;
}

console.log(
  JSON.stringify({
    streamable: await exercise(await older(new StreamableHTTPClientTransport(at("/mcp")))),
    sse: await exercise(await older(new SSEClientTransport(at("/sse")))),
    newest: await exercise(await newest()),
  }),
);
