"""Small servers on the host's loopback, which record what reached them."""

import ctypes
import fcntl
import os
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

HOST = "server.example.test"  # a name to pin to loopback; `Certificate` covers it

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1


def enter_private_network() -> None:
    """Moves this thread, and all that it starts later, to a namespace that has only loopback."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class Certificate:
    """A self-signed certificate for *.example.test."""

    file: Path
    key: Path

    @classmethod
    def create(cls, directory: Path) -> "Certificate":
        made = cls(directory / "certificate.pem", directory / "key.pem")
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = "-subj /CN=example.test -addext subjectAltName=DNS:*.example.test"
        argv = [*request.split(), *names.split(), "-out", str(made.file), "-keyout", str(made.key)]
        subprocess.run(argv, check=True, capture_output=True)
        return made


class Server(socketserver.ThreadingTCPServer):
    """Calls `handle` with each connection, in a thread of its own."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 512

    def __init__(
        self,
        handle: Callable[[socket.socket], object],
        address: str = "127.0.0.1",
        port: int = 0,
        certificate: Certificate | None = None,
    ):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, port), socketserver.BaseRequestHandler)
        self.port = int(self.server_address[1])
        self.connections = 0
        self.secured = certificate is not None
        self._handle = handle
        self._tls = None
        if certificate:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(certificate.file, certificate.key)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self.connections += 1
        return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(60)
        with suppress(OSError):  # tests cut connections on purpose
            if self._tls:
                with self._tls.wrap_socket(request, server_side=True) as secured:
                    self._handle(secured)
            else:
                self._handle(request)

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def __exit__(self, *failure: object) -> None:
        """The inherited one leaves the thread spinning on a closed socket."""
        self.close()


class Site(Server):
    """Serves the files in `directory` over HTTP/1.1."""

    def __init__(self, directory: Path, **options: Any):
        self.directory = directory
        self.requests: list[tuple[str, str]] = []  # (Host, path)
        super().__init__(lambda peer: self.handler(peer, ("", 0), self), **options)

    class handler(SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        server: "Site"

        def __init__(self, peer: socket.socket, address: Any, site: "Site"):
            super().__init__(peer, address, site, directory=str(site.directory))

        def parse_request(self) -> bool:
            if parsed := super().parse_request():
                self.server.requests.append((self.headers["Host"], self.path))
            return parsed

        def log_message(self, format: str, *args: Any) -> None:
            pass


class GitSite(Site):
    """Serves the repositories in `directory` through git-http-backend, pushes too."""

    class handler(Site.handler):
        def do_GET(self) -> None:
            url = urlsplit(self.path)
            variables = {
                "PATH": os.defpath,
                "GIT_PROJECT_ROOT": str(self.server.directory),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
                "REMOTE_USER": "tester",
                "REQUEST_METHOD": self.command,
                "PATH_INFO": url.path,
                "QUERY_STRING": url.query,
                "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            }
            request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = subprocess.check_output(["git", "http-backend"], input=request, env=variables)
            head, _, body = answer.partition(b"\r\n\r\n")
            self.wfile.write(
                b"HTTP/1.1 200 OK\r\n%s\r\nContent-Length: %d\r\n\r\n%s" % (head, len(body), body)
            )

        do_POST = do_GET


def echo(peer: socket.socket) -> None:
    while data := peer.recv(65536):
        peer.sendall(data)
