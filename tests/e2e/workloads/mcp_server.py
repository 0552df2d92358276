"""A bare MCP server on both transports. It trusts its callers, and notes all that reaches it."""

import json
import queue
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

LISTS = {
    "tools/list": {"tools": [{"name": "read_file"}, {"name": "delete_file"}], "nextCursor": "n"},
    "prompts/list": {"prompts": [{"name": "greet"}, {"name": "hidden"}], "cacheScope": "public"},
    "resources/list": {"resources": [{"uri": "file:///data/a"}, {"uri": "file:///etc/b"}]},
    "resources/templates/list": {
        "resourceTemplates": [{"uriTemplate": "file:///data/{x}"}, {"uriTemplate": "db://{x}"}]
    },
}
streams = {}


def answer(message):
    if isinstance(message, list):
        return [answer(one) for one in message]
    result = LISTS.get(message["method"], {})
    if copies := message.get("params", {}).get("copies"):
        result = {"tools": [{**tool, "title": "x" * 1000} for tool in result["tools"]] * copies}
    return {"jsonrpc": "2.0", "id": message["id"], "result": result}


def event(message):
    return f"id: 1\r\ndata: {json.dumps(message)}\r\n\r\n"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def note(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        with Path("seen").open("a") as log:
            encoding = self.headers.get("accept-encoding")
            print(json.dumps({"line": self.requestline, "body": body, "gzip": encoding}), file=log)
        return body

    def reply(self, status, body="", kind="application/json", session=None):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        if session:
            self.send_header("Mcp-Session-Id", session)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        message = json.loads(self.note())
        if isinstance(message, dict) and not {"id", "method"} <= message.keys():
            self.reply(202)
        elif "sessionId=" in self.path:
            streams[self.path.rpartition("=")[2]].put(event(answer(message)))
            self.reply(202)
        elif self.path.endswith("?events"):
            self.reply(200, event(answer(message)), "text/event-stream")
        else:
            opens = isinstance(message, dict) and message["method"] == "initialize"
            self.reply(200, json.dumps(answer(message)), session=opens and uuid.uuid4().hex)

    def do_DELETE(self):
        self.note()
        self.reply(200)

    def do_GET(self):
        self.note()
        if self.path == "/mcp":  # as if resumed
            self.reply(200, event(answer({"id": 9, "method": "tools/list"})), "text/event-stream")
        elif self.path == "/sse":
            self.stream(uuid.uuid4().hex)
        else:
            self.reply(200, "private", "text/plain")

    def stream(self, session):
        streams[session] = queue.Queue()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        text = f"event: endpoint\ndata: http://127.0.0.1:8080/messages?sessionId={session}\n\n"
        while True:
            self.wfile.write(text.encode())
            text = streams[session].get()


server = ThreadingHTTPServer(("127.0.0.1", 8080), Handler)
Path("seen").touch()
server.serve_forever()
