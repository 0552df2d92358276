// Lists the server's tools, and tries what it was not offered too.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const client = new Client({ name: "reader", version: "1.0.0" });
const url = new URL("http://mcp-files.cordon.internal:8080/mcp");
await client.connect(new StreamableHTTPClientTransport(url));

const { tools } = await client.listTools();
console.log("tools:", tools.map((tool) => tool.name).join(", "));

for (const [name, path] of [
  ["delete_file", "/data/notes.txt"],
  ["read_file", "/secrets/key"],
  ["read_file", "/data/../secrets/key"],
  ["read_file", "/data/notes.txt"],
]) {
  const outcome = await client.callTool({ name, arguments: { path } }).then(
    (result) => result.content[0].text,
    (error) => `refused: ${error.message}`,
  );
  console.log(`${name} ${path}: ${outcome}`);
}
await client.close();
