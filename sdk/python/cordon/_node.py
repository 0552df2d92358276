"""Requests to the node, each on a connection of its own, and calls of the `cordon` command."""

import http.client
import json
import os
import re
import socket
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, Self
from urllib.parse import quote

from cordon._errors import CordonError, from_detail, node_lost

Word = str | bytes | os.PathLike[str]

RETRY_PAUSES = (0, 0, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16)
LOOPBACK_URL = re.compile(r"http://(?:127\.0\.0\.1|localhost):(\d{1,5})/?")
IMAGE_WANTED = "this image is not unpacked: "
ROUTE_UNKNOWN = "the node has no "
START = ("node", "start", "--json")


def route(collection: str, item: str) -> str:
    return f"/v1/{collection}/{quote(item, safe='')}"


def given(**members: Any) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not None}


class Answer:
    """A connection whose head has been read."""

    def __init__(self, connection: socket.socket, response: http.client.HTTPResponse):
        self.connection = connection
        self.status = response.status
        self._response = response
        self._body = response.fp  # of a stream, too: it holds what came with the head

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Also wakes a thread that is reading or writing."""
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        with suppress(ValueError):
            self._response.close()
        self.connection.close()

    def whole(self) -> bytes:
        try:
            with self:
                return self._response.read()
        except (OSError, http.client.HTTPException) as cause:
            raise node_lost() from cause

    def read(self, size: int) -> bytes:
        """Fewer bytes mean that the connection has ended, in whatever way."""
        try:
            return self._body.read(size)
        except (OSError, ValueError):
            return b""

    def lines(self) -> Iterator[bytes]:
        try:
            for line in self._body:
                if not line.endswith(b"\n"):
                    raise node_lost()
                yield line
        except (OSError, ValueError) as cause:
            raise node_lost() from cause


class Node:
    def __init__(self, home: Word | None, url: str | None, token: str | None, program: Word):
        home = home or os.environ.get("CORDON_HOME")
        self._home = os.path.abspath(os.fsdecode(home)) if home else None
        self._url = url or os.environ.get("CORDON_URL") or None
        self._token = os.environ.get("CORDON_TOKEN") if token is None else token
        self._program = os.fsdecode(program)
        self._port = _loopback_port(self._url) if self._url else None
        self._fields = f"Host: 127.0.0.1:{self._port}\r\n" if self._port else "Host: cordon\r\n"
        if self._token is not None:  # an empty one must not be taken for a person
            if not re.fullmatch(r"[!-~]+", self._token.strip()):
                raise CordonError("token_invalid", "that is no token", "see `cordon token create`")
            self._fields += f"Authorization: Bearer {self._token.strip()}\r\n"

    @cached_property
    def variables(self) -> dict[str, Any]:
        """The names of the caller's variables that requests take, and of the agents."""
        names: dict[str, Any] = self.call("GET", "/v1/variables")
        return names

    def call(self, method: str, path: str, body: Any = None) -> Any:
        return json.loads(self.open(method, path, body).whole())

    def open(self, method: str, path: str, body: Any = None, *, stream: bool = False) -> Answer:
        content = b"" if body is None else json.dumps(body).encode()
        kind = "Upgrade\r\nUpgrade: cordon-stream" if stream else "close"
        request = (
            f"{method} {path} HTTP/1.1\r\n{self._fields}Connection: {kind}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
        ).encode() + content
        try:
            return self._ask(request)
        except CordonError as error:
            if not (remedy := _remedy(error)):
                raise
        self.command(*remedy)
        return self._ask(request)

    def command(self, *words: Word, cwd: Word | None = None) -> Any:
        """Runs `cordon` for work that is done on the caller's side, and gives its JSON."""
        settings = given(CORDON_HOME=self._home, CORDON_URL=self._url, CORDON_TOKEN=self._token)
        try:
            done = subprocess.run(
                [self._program, *words],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd=cwd,
                env={**os.environ, **settings},
            )
        except OSError as cause:
            message = f"cannot run {self._program}: {cause.strerror}"
            hint = "install Cordon, and put it on PATH or give `program`"
            raise CordonError("cordon_missing", message, hint) from cause
        report = json.loads(done.stdout) if done.stdout else None
        if isinstance(report, dict) and "error" in report:
            raise from_detail(report["error"])
        if done.returncode != 0 and report is None:
            message = f"{self._program} ended with status {done.returncode}"
            raise CordonError("internal", message, done.stderr.decode(errors="replace"))
        return report

    def _ask(self, request: bytes) -> Answer:
        for pause in RETRY_PAUSES:
            if pause:
                time.sleep(pause)
            connection = self._connect()
            if not connection:
                self.command(*START)
            elif answer := self._exchange(connection, request):
                if answer.status < 300:
                    return answer
                raise _refusal(answer.whole())
        raise CordonError("node_failed", "the node did not stay up", "see node.log")

    def _exchange(self, connection: socket.socket, request: bytes) -> Answer | None:
        """None if it is safe to send the request again: a command must not run twice."""
        with ExitStack() as unanswered:
            unanswered.enter_context(connection)
            response = unanswered.enter_context(http.client.HTTPResponse(connection))
            sent = False
            try:
                with suppress(ConnectionError):  # the node may still have said why
                    connection.sendall(request)
                    sent = True
                response.begin()
            except (OSError, http.client.HTTPException) as cause:
                # A Unix socket that is closed with bytes unread resets its peer.
                unread = type(cause) is ConnectionResetError and not self._port
                if unread or not sent or request.startswith(b"GET "):
                    return None
                raise node_lost("closed the connection without answering") from cause
            if response.status == 503:  # it has done nothing, and is making way for another
                return None
            unanswered.pop_all()
            return Answer(connection, response)

    def _connect(self) -> socket.socket | None:
        """None if there is no node, and one can be started."""
        place = self._url or self._run_directory()
        try:
            return _dial_loopback(self._port) if self._port else _dial_socket(place)
        except OSError as cause:
            if not self._port and isinstance(cause, FileNotFoundError | ConnectionRefusedError):
                return None
            message = f"cannot reach the node at {place}: {cause.strerror}"
            hint = "see `listen` in node.yaml" if self._port else "check that it is yours"
            raise CordonError("node_unreachable", message, hint) from cause

    def _run_directory(self) -> str:
        if self._home:
            return f"{self._home}/run"
        for variable, below in ("XDG_STATE_HOME", "cordon"), ("HOME", ".local/state/cordon"):
            if os.path.isabs(base := os.environ.get(variable, "")):
                return os.path.normpath(f"{base}/{below}/run")
        raise CordonError(
            "no_home", "HOME is not set to an absolute path", "set it, or give `home`"
        )


def _remedy(error: CordonError) -> tuple[str, ...]:
    """What `cordon` would have done by itself: unpack the image, or replace an older node."""
    if error.code == "image_not_unpacked" and error.message.startswith(IMAGE_WANTED):
        return "image", "pull", "--json", "--", error.message.removeprefix(IMAGE_WANTED)
    return START if error.code == "not_found" and error.message.startswith(ROUTE_UNKNOWN) else ()


def _refusal(body: bytes) -> CordonError:
    try:
        return from_detail(json.loads(body)["error"])
    except (ValueError, LookupError, TypeError):
        return node_lost("gave an answer that this version does not understand")


def _loopback_port(url: str) -> int:
    found = LOOPBACK_URL.fullmatch(url)
    if not found or not 0 < int(found[1]) < 65536:
        raise CordonError("usage", "that is not a node's URL", "write http://127.0.0.1:PORT")
    return int(found[1])


def _dial_loopback(port: int) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port), timeout=None)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _dial_socket(run: str) -> socket.socket:
    with ExitStack() as failing:
        connection = failing.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(None)
        directory = os.open(run, os.O_PATH | os.O_DIRECTORY)  # its path may be too long to dial
        try:
            connection.connect(f"/proc/self/fd/{directory}/node.sock")
        finally:
            os.close(directory)
        # A request carries variables and keys, so another user's listener must not get it.
        peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        _, user, _ = struct.unpack("iII", peer)
        if user != os.geteuid():
            message = f"the node in {run} belongs to user {user}, not to you"
            raise CordonError("node_foreign", message, "use a directory of your own")
        failing.pop_all()
        return connection
