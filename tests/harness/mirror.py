"""A careless API, which records each request and sends its credentials back in many forms."""

import gzip
import json
import time
import zlib
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from harness.servers import Site


class Mirror(Site):
    def __init__(self, directory: Path, **options: Any):
        self.seen: list[Any] = []  # each has method, path, headers and body
        super().__init__(directory, **options)

    class handler(Site.handler):
        server: "Mirror"

        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = {"method": self.command, "path": self.path, "headers": self.headers}
            self.server.seen.append(request | {"body": body})
            given = self.headers.get("Authorization", "")
            echo = given.encode()
            match urlsplit(self.path).path:
                case "/gzip":
                    self.reply(gzip.compress(echo), {"Content-Encoding": "gzip"})
                case "/deflate":
                    self.reply(zlib.compress(echo), {"Content-Encoding": "deflate"})
                case "/large":
                    self.reply(
                        gzip.compress(bytes(64 << 20) + echo, 1), {"Content-Encoding": "gzip"}
                    )
                case "/unreadable":
                    self.reply(echo, {"Content-Encoding": "br"})
                case "/json":
                    self.reply(json.dumps(given).replace("/", "\\/").encode())
                case "/redirect":
                    location = f"{self.headers['To']}?key={quote(given.split()[1], safe='')}"
                    self.reply(b"", {"Location": location}, 302)
                case "/chunks":
                    self.reply_in_chunks(echo)
                case _ if self.command == "PUT":  # as S3 answers
                    self.reply(b"")
                case _:
                    self.reply(echo, {"Echo": given})

        do_POST = do_PUT = do_GET

        def reply(self, body: bytes, fields: Any = None, status: int = 200) -> None:
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | (fields or {})).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def reply_in_chunks(self, body: bytes) -> None:
            self.wfile.write(b"HTTP/1.1 200 %s\r\nTransfer-Encoding: chunked\r\n\r\n" % body)
            for byte in body:
                self.wfile.write(b"1\r\n%c\r\n" % byte)
                time.sleep(0.001)
            self.wfile.write(b"0\r\nEcho: %s\r\n\r\n" % body)
