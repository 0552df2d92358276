// Drives the server whose command follows, in the ERA given, and prints what came of it.
import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const about = { name: "driver", version: "1" };
const server = { command: process.argv[2], args: process.argv.slice(3), env: process.env };
const versionNegotiation = { mode: { pin: "2026-07-28" } };

async function exercise(client, transport) {
  await client.connect(transport);
  const call = (name, values) =>
    client.callTool({ name, arguments: values }).then(
      (result) => result.structuredContent,
      (error) => ({ code: error.code }),
    );
  const { name: sandbox, digest } = await call("create_sandbox");
  const run = async (command) => (await call("run_command", { sandbox, command })).stdout;
  const { id } = await call("propose_host", { sandbox, host: "a.example.test", reason: "so" });
  const approve = `curl -s -d {} http://cordon.internal/v1/approvals/${id}/approve`;
  const report = {
    tools: (await client.listTools()).tools.length,
    output: await run("cat README"),
    receipt: (await call("get_receipts", { sandbox })).receipts[0].policy_digest === digest,
    widen: (await call("create_sandbox", { policy: { providers: ["gh"] } })).error.code,
    approve: (await call("approve", { id })).code,
    approve_inside: JSON.parse(await run(approve)).error.code,
    state: (await call("get_approval", { id })).state,
  };
  await run("touch asked");
  report.decided = (await call("get_approval", { id, wait_seconds: 50 })).state;
  await call("remove_sandbox", { sandbox });
  await client.close();
  return report;
}

const [client, transport] =
  process.env.ERA === "newest"
    ? [new v2.Client(about, { versionNegotiation }), new Stdio2(server)]
    : [new Client(about), new StdioClientTransport(server)];
console.log(JSON.stringify(await exercise(client, transport)));
