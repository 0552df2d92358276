"""A client that has roots. It prints what came of the same steps on each transport."""

import asyncio
import json
import sys

from mcp import Client, MCPError, types
from mcp.client.sse import sse_client


async def list_roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///mine")])


async def exercise(server, mode):
    async def call(name, **arguments):
        try:
            return (await client.call_tool(name, arguments)).content[0].text
        except MCPError as error:
            return {"code": error.code, "message": error.message}

    async with Client(server, mode=mode, list_roots_callback=list_roots) as client:
        assert (client.protocol_version == "2026-07-28") == (mode == "auto")
        if mode == "legacy":
            await client.send_roots_list_changed()
        return {
            "tools": [tool.name for tool in (await client.list_tools()).tools],
            "delete": await call("delete_file", path="/data/a"),
            "climb": await call("read_file", path="/data/../etc"),
            "read": await call("read_file", path="/data/a"),
            "roots": await call("roots"),
        }


async def main(origin):
    return {
        "streamable": await exercise(f"{origin}/mcp", "legacy"),
        "sse": await exercise(sse_client(f"{origin}/sse"), "legacy"),
        "newest": await exercise(f"{origin}/mcp", "auto"),
    }


print(json.dumps(asyncio.run(main(sys.argv[1]))))
