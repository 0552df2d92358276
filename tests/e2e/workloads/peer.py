"""An HTTP/1.1 client that sends exactly what it is told to, to HOST and PORT, with TLS or not."""
# ruff: noqa: F401, F821

import contextlib
import json
import re
import socket
import ssl
import struct
import sys
import time

JSON = "Content-Type: application/json"


def head(start, *fields):
    return "\r\n".join([f"{start} HTTP/1.1", f"Host: {HOST}", *fields, "", ""]).encode("latin-1")


def post(path, body):
    return head(f"POST {path}", JSON, f"Content-Length: {len(body)}") + body


def masked(first, data):
    size = bytes([128 | len(data)]) if len(data) < 126 else b"\xff" + struct.pack(">Q", len(data))
    return bytes([first]) + size + b"\1\1\1\1" + bytes(byte ^ 1 for byte in data)


class Peer:
    def __init__(self, name=None):
        self.socket = socket.create_connection((HOST, PORT), timeout=50)
        if TLS:
            context = ssl.create_default_context()
            context.check_hostname = name is None
            self.socket = context.wrap_socket(self.socket, server_hostname=name or HOST)
        self.stream = self.socket.makefile("rb")
        self.send, self.read = self.socket.sendall, self.stream.read

    def head(self):
        lines = b""
        while not lines.endswith(b"\r\n\r\n"):
            lines += (line := self.stream.readline())
            assert line, f"the connection ended after {lines!r}"
        return lines

    def response(self, bodiless=False):
        """The status and the body, with any trailers at its end."""
        lines, body = self.head(), b""
        length = re.search(rb"(?i)content-length: (\d+)", lines)
        if length and not bodiless:
            body = self.read(int(length[1]))
        elif not bodiless:
            while size := int(self.stream.readline(), 16):
                body += self.read(size + 2)[:-2]
            body += b"".join(iter(self.stream.readline, b"\r\n"))
        return int(lines.split()[1]), body

    def ask(self, request):
        self.send(request)
        return self.response()

    def upgrade(self):
        fields = ("Connection: keep-alive, Upgrade", "Upgrade: websocket")
        fields += ("Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: " + "A" * 22 + "==")
        self.send(head("GET /", *fields, "Sec-WebSocket-Extensions: permessage-deflate"))
        assert self.head().startswith(b"HTTP/1.1 101")

    def frame(self):
        first, size = self.read(2)
        extended = self.read({126: 2, 127: 8}.get(size, 0))
        return first, self.read(int.from_bytes(extended, "big") or size)
