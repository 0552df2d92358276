"""Going behind Cordon's back: its processes, its database and a sandbox's files."""

import json
import os
import secrets
import signal
import socket
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from harness.cordon import Cordon, Word, eventually, is_alive
from harness.servers import Server


def kill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not is_alive(pid), f"process {pid} to end")


def kill_node(cordon: Cordon) -> None:
    kill(cordon.node_pid())


@contextmanager
def suspended(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        if is_alive(pid):
            os.kill(pid, signal.SIGCONT)


def sql(cordon: Cordon, statement: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect(cordon.state / "cordon.db", timeout=20)) as database, database:
        return database.execute(statement, values).fetchall()


def stored(cordon: Cordon, name: str) -> Any:
    """A sandbox's record, without asking the node or its supervisor."""
    return json.loads(sql(cordon, "SELECT record FROM sandboxes WHERE name = ?", name)[0][0])


def digest_of(file: Path | str) -> str:
    return "sha256:" + sha256(Path(file).read_bytes()).hexdigest()


def receipts(cordon: Cordon, name: str) -> list[Any]:
    return list(cordon("receipts", name, "--json").json())


def error_of(cordon: Cordon, *args: Word) -> Any:
    """Runs a command that must be refused. `--json` goes before a `--`."""
    at = args.index("--") if "--" in args else len(args)
    return cordon(*args[:at], "--json", *args[at:], code=125).json()["error"]


def hosts_policy(cordon: Cordon, *ports: int, more: str = "") -> str:
    """A policy file, outside the project, that allows these ports of the host's loopback."""
    endpoints = [{"host": "host.cordon.internal", "port": port} for port in ports]
    rules = {"local": {"endpoints": endpoints}} if ports else {}
    return cordon.policy(f"network_policies: {json.dumps(rules)}\n{more}")[1]


def reaches(cordon: Cordon, name: str, port: int) -> bool:
    return cordon.succeeds(name, f"curl -sf http://host.cordon.internal:{port}/hello")


class Provided(Server):
    """A server, and a provider for it whose variable is its name in capitals."""

    def __init__(self, cordon: Cordon, name: str):
        super().__init__(self._answer)
        self.variable, self.secret = name.upper(), "sk-" + secrets.token_hex(16)
        self.host = f"host.cordon.internal:{self.port}"
        self.authorized = 0  # requests that had the secret
        flags = ["--host", self.host, "--from-env", self.variable]
        cordon("provider", "add", name, *flags, env={self.variable: self.secret})

    def _answer(self, peer: socket.socket) -> None:
        self.authorized += self.secret.encode() in peer.recv(65536)
        peer.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")

    def call(self, key: str = "") -> str:
        return f'curl -sf -H "Authorization: Bearer {key or "$" + self.variable}" {self.host}/'
