"""A server on its own loopback that answers with what it was sent, and prints each request."""

import json
import socket
import socketserver
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Mirror(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        seen = json.dumps({"path": self.path, "headers": self.headers.items(), "body": body})
        print(seen, flush=True)
        if self.path == "/.well-known/agent-card.json":
            seen = Path("card.json").read_text().replace("HOSTNAME", socket.gethostname())
        time.sleep(60 if self.path == "/slow" else 0)
        self.send_response(307 if self.path == "/moved" else 200)
        self.send_header("Location", f"http://{self.headers['Host']}/moved/")
        if self.path == "/stream":
            self.stream()
            return
        self.send_header("Content-Length", str(len(seen)))
        self.end_headers()
        self.wfile.write(seen.encode())

    do_POST = do_GET

    def stream(self):
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        for count in range(1200):
            self.wfile.write(b"data: %d\n\n" % count)
            time.sleep(0.05)

    def log_message(self, *args):
        pass


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        if sys.argv[1] == "banner":
            self.request.sendall(b"220 ready\n")
        while data := self.request.recv(65536):
            self.request.sendall(data)


ThreadingHTTPServer.request_queue_size = 512
ThreadingHTTPServer(("127.0.0.1", 8080), Mirror if sys.argv[1] == "http" else Echo).serve_forever()
