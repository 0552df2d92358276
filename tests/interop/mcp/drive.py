"""Drives the server whose command follows, in the ERA given, and prints what came of it."""

import asyncio
import json
import os
import sys

from mcp import Client, MCPError, StdioServerParameters, stdio_client


async def exercise(client):
    async def call(name, **arguments):
        try:
            return (await client.call_tool(name, arguments)).structured_content
        except MCPError as error:
            return {"code": error.code}

    async def run(command):
        return (await call("run_command", sandbox=sandbox, command=command))["stdout"]

    made = await call("create_sandbox")
    sandbox = made["name"]
    asked = (await call("propose_host", sandbox=sandbox, host="a.example.test", reason="so"))["id"]
    approve = f"curl -s -d {{}} http://cordon.internal/v1/approvals/{asked}/approve"
    receipts = (await call("get_receipts", sandbox=sandbox))["receipts"]
    report = {
        "tools": len((await client.list_tools()).tools),
        "output": await run("cat README"),
        "receipt": receipts[0]["policy_digest"] == made["digest"],
        "widen": (await call("create_sandbox", policy={"providers": ["gh"]}))["error"]["code"],
        "approve": (await call("approve", id=asked))["code"],
        "approve_inside": json.loads(await run(approve))["error"]["code"],
        "state": (await call("get_approval", id=asked))["state"],
    }
    await run("touch asked")
    report["decided"] = (await call("get_approval", id=asked, wait_seconds=50))["state"]
    await call("remove_sandbox", sandbox=sandbox)
    return report


async def main(command, *args):
    newest = os.environ["ERA"] == "newest"
    server = StdioServerParameters(command=command, args=list(args), env=dict(os.environ))
    async with Client(stdio_client(server), mode="auto" if newest else "legacy") as client:
        assert (client.protocol_version == "2026-07-28") == newest
        return await exercise(client)


print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
