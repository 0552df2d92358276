"""Inspected requests from wrk and curl to nginx, through a sandbox and through HAProxy."""

import json
import os
import re
import socket
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from bench import first_event
from bench.figure import Figure
from bench.haproxy import haproxy
from harness.authority import Authority, configure, inspect
from harness.cordon import Cordon
from harness.nginx import start_nginx
from harness.servers import HOST, Server, free_port

SITE = """
    root .;
    keepalive_requests 1000000000;
    client_max_body_size 0;
    client_body_buffer_size 2m;
    location /status { stub_status; }
    location /rpc { return 200 '{"jsonrpc":"2.0","id":1,"result":{}}'; }
    location /large { mirror /rpc; try_files /none /rpc; }  # so that the body is read first
"""
RPC = {"protocol": "json-rpc", "rules": [{"allow": {"method": "tools/call"}}]}
KIB = 1 << 10


@dataclass(frozen=True)
class Side:
    """One of the two ways to the upstream."""

    run: Callable[..., str]  # a command, as its client
    pids: Callable[[], Iterable[int]]
    host: str
    port: int
    tls: bool

    def url(self, path: str) -> str:
        return f"{'https' if self.tls else 'http'}://{self.host}:{self.port}{path}"

    def cpu_ticks(self) -> Counter[int]:
        ticks: Counter[int] = Counter()
        for pid in self.pids():
            with suppress(FileNotFoundError, ProcessLookupError):  # an earlier round's
                fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
                ticks[pid] = int(fields[11]) + int(fields[12])
        return ticks


@dataclass(frozen=True)
class Load:
    seconds: float
    calls: int
    cpu_seconds: float


def call_of(size: int) -> str:
    """A tool call of that many bytes: a few short arguments and a long text."""
    arguments = {"path": "/srv/notes/today.md", "mode": "append", "retries": 3, "text": "@"}
    params = {"name": "write_file", "arguments": arguments}
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    line = "The quick brown fox jumps over the lazy dog, and then it does so once again.\\n"
    room = size - len(call) + 1
    return call.replace("@", (line * (room // len(line))).ljust(room))


def write_script(cordon: Cordon, size: int) -> Path:
    """Has wrk send such a call."""
    script = f"""
        wrk.method, wrk.body = "POST", [[{call_of(size)}]]
        wrk.headers["Content-Type"] = "application/json"
    """
    return cordon.write("call.lua", script)


def stream_events(peer: socket.socket) -> None:
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    head = (
        b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    while peer.recv(4096):
        peer.sendall(head + b"d\r\ndata: first\n\n\r\n")
        time.sleep(0.005)
        peer.sendall(b"0\r\n\r\n")


class Contest:
    def __init__(self, cordon: Cordon, status_port: int, quick: bool):
        self.cordon, self.status_port = cordon, status_port
        self.rounds, self.seconds = (1, 1) if quick else (3, 2)

    def compare(
        self, trial: Callable[[Side], float], port: int, tls: bool, body: int = 0
    ) -> tuple[float, float]:
        """Medians, ours first. A trial that sends no body gets a REST endpoint."""
        cordon = self.cordon
        flags = inspect(cordon, port, HOST, **(RPC if body else {}))
        ours, theirs = [], []
        for _ in range(self.rounds):  # each with a new log, which would otherwise fill up
            cordon.detach("bench", *flags)
            inside = Side(self.inside, cordon.processes, HOST, port, tls)
            ours.append(trial(inside))
            cordon("rm", "--force", "bench")
            with haproxy(cordon, port, tls, body) as peer:
                pids = [peer.pid].copy
                theirs.append(trial(Side(self.outside, pids, "127.0.0.1", peer.port, tls)))
        return median(ours), median(theirs)

    def inside(self, *argv: str) -> str:
        return self.cordon("exec", "bench", "--", *argv).out

    def outside(self, *argv: str) -> str:
        return self.cordon.command(argv).out

    def load(self, side: Side, size: int, *options: str) -> Load:
        """What happens between two moments of a run, after its first handshakes."""
        lua = str(write_script(self.cordon, size))
        wrk = ["wrk", "-t1", "-c32", f"-d{self.seconds + 2}s", "-s", lua, *options]
        with ThreadPoolExecutor() as pool:
            run = pool.submit(side.run, *wrk, side.url("/large" if size > KIB else "/rpc"))
            time.sleep(1)
            ticks, calls, start = side.cpu_ticks(), self.calls(), time.monotonic()
            time.sleep(self.seconds)
            cpu_seconds = (side.cpu_ticks() - ticks).total() / os.sysconf("SC_CLK_TCK")
            calls = self.calls() - calls
            load = Load(time.monotonic() - start, calls, cpu_seconds)
        assert not re.search("Non-2xx|Socket errors", run.result()), run.result()
        return load

    def calls(self) -> int:
        """How many requests have reached nginx."""
        with closing(HTTPConnection("127.0.0.1", self.status_port)) as connection:
            connection.request("GET", "/status")
            return int(connection.getresponse().read().splitlines()[2].split()[2])

    def cpu(self, port: int, tls: bool, size: int) -> tuple[float, float]:
        def trial(side: Side) -> float:
            load = self.load(side, size)
            return load.cpu_seconds / load.calls * 1e6

        return self.compare(trial, port, tls, size)

    def connections(self, port: int, tls: bool) -> tuple[float, float]:
        def trial(side: Side) -> float:
            load = self.load(side, KIB, "-H", "Connection: close")
            return load.calls / load.seconds / 1000

        return self.compare(trial, port, tls, KIB)

    def download(self, port: int, size: int) -> tuple[float, float]:
        def trial(side: Side) -> float:
            report = ["-o", "/dev/null", "-w", "%{size_download} %{time_total}"]
            received, seconds = side.run(
                "curl", "-sSfk", "--http1.1", *report, side.url("/bulk")
            ).split()
            assert int(received) == size
            return size / float(seconds) / 1e9

        os.truncate(self.cordon.write(self.cordon.outside / "bulk", b""), size)
        self.outside("curl", "-sSfk", "-o", "/dev/null", f"https://127.0.0.1:{port}/bulk")
        return self.compare(trial, port, True)

    def first_event(self, port: int) -> tuple[float, float]:
        def trial(side: Side) -> float:
            source = Path(first_event.__file__).read_text()
            return float(side.run("python3", "-ISc", source, side.host, str(side.port), "50")) * 1e3

        return self.compare(trial, port, True)


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as directory:
        authority = Authority(Path(directory))
        certificate = authority.issue()
        configure(cordon, authority)
        plain, secured = free_port(), free_port()
        start_nginx(cordon, [str(plain), f"{secured} ssl"], SITE, certificate)
        events = Server(stream_events, certificate=certificate)

    contest, peer = Contest(cordon, plain, quick), "HAProxy"
    ways = [("plain", plain, False), ("TLS", secured, True)]
    for way, port, tls in ways:
        yield Figure(f"CPU per 1 KiB call, {way}", "us", *contest.cpu(port, tls, KIB), peer, 0.85)
    rates = contest.download(secured, 128 << 20 if quick else 1 << 30)
    yield Figure("terminated download", "GB/s", *rates, peer, 1, True)
    for name, size in (("64 KiB", 64 * KIB), ("1 MiB", KIB * KIB)):
        yield Figure(f"CPU per {name} call, TLS", "us", *contest.cpu(secured, True, size), peer)
    for way, port, tls in ways:
        yield Figure(f"new connections, {way}", "k/s", *contest.connections(port, tls), peer)
    with closing(events):
        yield Figure("first SSE byte, TLS", "ms", *contest.first_event(events.port), peer)
