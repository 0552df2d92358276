"""The node's API as a program uses it: on the socket as its user, or on loopback with a token."""

import http.client
import json
import subprocess
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness.approvals import api
from harness.cordon import PATIENCE, Cordon, read_line


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def code(self) -> str:
        return str(self.json()["error"]["code"])


def get(cordon: Cordon, path: str) -> Any:
    status, answer = api(cordon, "GET", path, None)
    assert status == 200, answer
    return answer


def post(cordon: Cordon, path: str, body: Any = None) -> Any:
    status, answer = api(cordon, "POST", path, body or {})
    assert status == 200, answer
    return answer


def listen(cordon: Cordon) -> int:
    cordon("node", "start")
    return int(post(cordon, "/v1/listener")["port"])


def mint(cordon: Cordon, role: str, ttl: str = "1h", name: str | None = None) -> str:
    return cordon("token", "create", name or role, "--role", role, "--ttl", ttl).out.strip()


def ask(
    port: int,
    path: str,
    token: str | None = None,
    body: Any = None,
    headers: Mapping[str, str] | None = None,
    method: str | None = None,
) -> Answer:
    """One request on loopback. With a body it is a POST."""
    fields = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        text = None if body is None else json.dumps(body)
        connection.request(method or ("GET" if body is None else "POST"), path, text, fields)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())
    finally:
        connection.close()


def curl(cordon: Cordon, path: str, *flags: str) -> subprocess.Popen[bytes]:
    socket = cordon.sockets / "node.sock"
    return cordon.spawn(["curl", "-sSN", "--unix-socket", socket, *flags, f"http://cordon{path}"])


class Events:
    """GET /v1/events on the socket, from when it is ready."""

    def __init__(self, cordon: Cordon, query: str = "", *flags: str):
        cordon("node", "start")
        self.process = curl(cordon, f"/v1/events?{query}", *flags)
        self.last = ""
        assert self.next()["type"] == "ready"

    def next(self) -> Any:
        fields: dict[str, str] = {}
        deadline = time.monotonic() + PATIENCE  # comments keep coming
        while (line := read_line(self.process)) != "\n" or "data" not in fields:
            assert line and time.monotonic() < deadline, "no further event came"
            name, _, value = line.removesuffix("\n").partition(": ")
            fields[name] = value
        event = json.loads(fields["data"])
        assert (event["id"], event["type"]) == (fields["id"], fields["event"])
        self.last = event["id"]
        return event

    def until(self, kind: str, sandbox: str | None = None) -> list[Any]:
        """Up to and including the next of that type."""
        events = [self.next()]
        while events[-1]["type"] != kind or sandbox not in (None, events[-1].get("sandbox")):
            events.append(self.next())
        return events
