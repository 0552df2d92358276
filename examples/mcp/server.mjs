// An MCP server that does whatever it is asked. Its files are in memory.
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { z } from "zod";

const files = new Map([
  ["/data/notes.txt", "buy milk"],
  ["/secrets/key", "hunter2"],
]);
const tools = {
  read_file: (path) => files.get(path) ?? "no such file",
  delete_file: (path) => (files.delete(path) ? "deleted" : "no such file"),
};

function build() {
  const server = new McpServer({ name: "files", version: "1.0.0" });
  for (const [name, run] of Object.entries(tools)) {
    server.registerTool(name, { inputSchema: z.object({ path: z.string() }) }, ({ path }) => ({
      content: [{ type: "text", text: run(path) }],
    }));
  }
  return server;
}

createServer(toNodeHandler(createMcpHandler(build))).listen(8080, "127.0.0.1", () =>
  console.log("ready"),
);
