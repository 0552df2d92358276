"""Streamable HTTP of every revision at /mcp, and HTTP+SSE at /sse."""

import socket

import uvicorn
from mcp import MCPError
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("files")


@server.tool()
def read_file(path: str) -> str:
    print("ran read_file", path, flush=True)
    return path


@server.tool()
def delete_file(path: str) -> str:
    print("ran delete_file", path, flush=True)
    return path


@server.tool()
async def roots(context: Context) -> str:
    try:
        return str((await context.session.list_roots()).roots[0].uri)
    except MCPError:
        return "none"


app = server.streamable_http_app()
app.routes.extend(server.sse_app().routes)
listener = socket.create_server(("127.0.0.1", 8080))
print("ready", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
