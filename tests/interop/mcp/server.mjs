// Streamable HTTP with sessions at /mcp and HTTP+SSE at /sse, by the v1 SDK; 2026-07-28 by v2.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { ListRootsResultSchema } from "@modelcontextprotocol/sdk/types.js";
import * as v2 from "@modelcontextprotocol/server";
import { z } from "zod";

const text = (value) => ({ content: [{ type: "text", text: value }] });

function build(Server, askForRoots) {
  const server = new Server({ name: "files", version: "1" });
  for (const name of ["read_file", "delete_file"]) {
    server.registerTool(name, { inputSchema: z.object({ path: z.string() }) }, ({ path }) => {
      console.log(`ran ${name} ${path}`);
      return text(path);
    });
  }
  server.registerTool("roots", {}, async (context) => text(await askForRoots(context)));
  return server;
}

const older = () =>
  build(McpServer, (context) =>
    context.sendRequest({ method: "roots/list" }, ListRootsResultSchema).then(
      (answer) => answer.roots[0].uri,
      () => "none",
    ),
  );
const newest = toNodeHandler(v2.createMcpHandler(() => build(v2.McpServer, () => "none")));
const sessions = new Map();

createServer(async (request, response) => {
  const url = new URL(request.url, "http://127.0.0.1");
  if (request.headers["mcp-protocol-version"] === "2026-07-28") return newest(request, response);
  if (url.pathname === "/messages")
    return sessions.get(url.searchParams.get("sessionId")).handlePostMessage(request, response);
  if (url.pathname === "/sse") {
    const stream = new SSEServerTransport("/messages", response);
    sessions.set(stream.sessionId, stream);
    return older().connect(stream);
  }
  let transport = sessions.get(request.headers["mcp-session-id"]);
  if (!transport) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
    });
    await older().connect(transport);
  }
  return transport.handleRequest(request, response);
}).listen(8080, "127.0.0.1", () => console.log("ready"));
