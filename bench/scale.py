"""One node with ever more native sandboxes, beside the same node with eight.

A level counts the sandbox whose start is timed. A busy one opens a connection each second, makes an
inspected request on it, and prints the answer.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from bench.figure import Figure, percentile
from bench.memory import BUDGET_MB, pss_bytes
from bench.start import CORDON, GAP
from bench.timing import step, time_steps
from harness.authority import inspect
from harness.cordon import Cordon, eventually
from harness.nginx import start_nginx
from harness.processes import cpu_seconds
from harness.servers import HOST, free_port

LEVELS = (8, 16, 50, 500, 1000)  # the last is the default of max_sandboxes
SETTLE_SECONDS = 1.2  # the node looks for drift twice after its last commit
WIND_DOWN_SECONDS = 3.5  # a last request, and the two ticks after which its buffers are freed

# It starts no process, so the load is Cordon's. Nothing is ever written to `nap`.
WORKLOAD = r"""
    exec 4< alarm 5< nap
    while read -rN1 -u4; do
        while [[ -e busy ]]; do
            exec 3<> "/dev/tcp/$1/$2"
            printf 'GET / HTTP/1.1\r\nHost: %s\r\n\r\n' "$1" >&3
            read -r -u3 && echo "$REPLY"
            exec 3<&-
            read -rt1 -u5
        done
    done
"""

Readings = dict[tuple[str, str], float]  # by what was measured, and its unit


class Crowd:
    def __init__(self, cordon: Cordon):
        self.cordon, self.port = cordon, free_port()
        self.names: list[str] = []
        cordon.pin({HOST: "127.0.0.1"})
        start_nginx(cordon, [str(self.port)], "stub_status;")
        self.flags = inspect(cordon, self.port, HOST)
        cordon.host("mkfifo alarm nap")
        self.alarm, self.nap = (os.open(cordon.project / n, os.O_RDWR) for n in ("alarm", "nap"))
        self.polls = 0
        self.quiet_at = 0.0

    def grow(self, size: int) -> None:
        new = [f"s{number}" for number in range(len(self.names), size)]
        command = ["--", "bash", "-c", WORKLOAD, "-", HOST, str(self.port)]
        run = ["cordon", "run", "-d", *self.flags, "--name"]
        time_steps(self.cordon, [step([*run, name, *command]) for name in new])
        self.names += new

    def requests(self) -> int:
        """Those that nginx has had from the sandboxes."""
        with closing(HTTPConnection("127.0.0.1", self.port)) as client:
            client.request("GET", "/")
            self.polls += 1
            return int(client.getresponse().read().splitlines()[2].split()[2]) - self.polls

    @contextmanager
    def busy(self) -> Iterator[None]:
        """They are woken over one second, so that their requests are spread over it."""
        before, flag = self.requests(), self.cordon.write("busy", "")
        for _ in self.names:
            os.write(self.alarm, b"!")
            time.sleep(1 / len(self.names))
        eventually(lambda: self.requests() - before >= len(self.names), "their requests")
        yield
        flag.unlink()
        self.quiet_at = time.monotonic() + WIND_DOWN_SECONDS

    def close(self) -> None:
        self.cordon("rm", "--force", *self.names, timeout=600)
        os.close(self.alarm)
        os.close(self.nap)


def read_starts(cordon: Cordon, state: str, rounds: int) -> Readings:
    node = [cordon.node_pid()]
    before = cpu_seconds(node)
    steps = [step(CORDON, pause=GAP)] * 3 + [step(CORDON, "start", GAP)] * rounds
    times = time_steps(cordon, steps)["start"]
    return {
        (f"{state}: start, p50", "ms"): percentile(times, 50),
        (f"{state}: start, p95", "ms"): percentile(times, 95),
        (f"{state}: node's CPU a start", "ms"): (cpu_seconds(node) - before) * 1000 / len(steps),
    }


def cpu_rate(pids: list[int]) -> float:
    """Milliseconds in one second."""
    before = cpu_seconds(pids)
    time.sleep(1)
    return (cpu_seconds(pids) - before) * 1000


def memory_of(crowd: Crowd, state: str) -> Iterator[Figure]:
    size = len(crowd.names)
    try:
        each = sum(map(pss_bytes, crowd.cordon.processes())) / 1e6 / size
    except PermissionError:
        if size < LEVELS[0] and state == "idle":
            print("  scale: only root may read Cordon's memory use", file=sys.stderr)
        return
    has_target = state == "idle" and size >= 49  # fewer share the node and the spares
    yield Figure(f"{state}: PSS each", "MB", each, BUDGET_MB, "budget", 1 if has_target else None)


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    rounds = 10 if quick else 300
    first: Readings = {}
    with closing(Crowd(cordon)) as crowd:
        for level in LEVELS[:2] if quick else LEVELS:
            print(f"  scale: with {level} sandboxes")
            crowd.grow(level - 1)
            readings = read_starts(cordon, "idle", rounds)
            time.sleep(max(SETTLE_SECONDS, crowd.quiet_at - time.monotonic()))
            idle = cpu_rate(list(cordon.processes()))
            yield Figure("idle: CPU of all Cordon's", "ms/s", idle, 1000, "one core", 0)
            yield from memory_of(crowd, "idle")
            with crowd.busy():
                pids = list(cordon.processes())
                spent, served = cpu_seconds(pids), crowd.requests()
                busy = cpu_rate([cordon.node_pid()])
                each = (cpu_seconds(pids) - spent) * 1000 / (crowd.requests() - served)
                readings["busy: Cordon's CPU a request", "ms"] = each
                yield Figure("busy: CPU of the node", "ms/s", busy, 1000, "one core")
                yield from memory_of(crowd, "busy")
                readings |= read_starts(cordon, "busy", rounds)
            first = first or readings
            for (what, unit), value in readings.items():
                target = 2 if what.endswith("p95") and level > LEVELS[0] else None
                yield Figure(what, unit, value, first[what, unit], f"with {LEVELS[0]}", target)
