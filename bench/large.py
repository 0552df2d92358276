"""Everyday commands on large things, beside the same on a tenth of the size.

A command whose job is the whole thing may take ten times as long, and any other about as long.
"""

import json
import os
import resource
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from statistics import median

from bench.figure import Figure
from bench.timing import step, time_steps
from harness.authority import configure, inspect
from harness.cordon import Cordon, Word, read_line
from harness.nginx import start_nginx
from harness.records import audit_files, copy_original
from harness.servers import HOST, free_port
from harness.state import kill_node

WHOLE, PART = 15, 2  # the targets, with room for noise and for caches that the large size outgrows
TRUE = ("--", "true")

Readings = Iterator[tuple[str, float, float]]  # what was done, its target, and milliseconds


def compare(name: str, size: int, quick: bool, read: Callable[[int], Readings]) -> Iterator[Figure]:
    size //= 50 if quick else 1
    usual = {what: ms for what, _, ms in read(size // 10)}
    print(f"  {name}: {size:,}")
    for what, target, ms in read(size):
        yield Figure(what, "ms", ms, usual[what], f"{size // 10:,}", target)


def timed(cordon: Cordon, *words: Word, rounds: int = 5, program: str = "cordon") -> float:
    argv = [program, *map(os.fsdecode, words)]
    return median(time_steps(cordon, [step(argv, "it", 0.02)] * rounds)["it"])


def timed_get(cordon: Cordon, path: str, rounds: int = 3) -> float:
    words = ["-sSf", "--unix-socket", f"{cordon.sockets}/node.sock", f"http://cordon{path}"]
    return timed(cordon, *words, rounds=rounds, program="curl")


def timed_inside(cordon: Cordon, name: str, argv: Sequence[str]) -> float:
    return median(time_steps(cordon, [step(argv, "it")] * 5, ["cordon", "exec", name, "--"])["it"])


def start_server(cordon: Cordon) -> int:
    port = free_port()
    configure(cordon, audit_budget="4Gi")
    start_nginx(cordon, [str(port)], "keepalive_requests 1000000000; return 204;")
    return port


def measure_rules(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    """A third each on hosts, on commands and on the paths of one endpoint."""
    port = start_server(cordon)

    def policy(size: int, stem: str) -> str:
        numbers = range(size // 3)
        paths = [{"allow": {"method": "GET", "path": f"/{stem}{n}/**"}} for n in numbers]
        endpoint = {"host": HOST, "port": port, "protocol": "rest", "rules": paths}
        rules = [{"allow": {"host": f"{stem}{n}.example.test"}} for n in numbers]
        rules += [{"deny": {"command": f"tool{n} push *"}} for n in numbers]
        document = {"network_policies": {"api": {"endpoints": [endpoint]}}, "rules": rules}
        return cordon.policy(json.dumps(document))[1]

    def read(size: int) -> Readings:
        file, url = policy(size, "a"), f"http://{HOST}:{port}/a{size // 3 - 1}/[1-200]"
        yield "policy check", WHOLE, timed(cordon, "policy", "check", file)
        yield "policy compile", WHOLE, timed(cordon, "policy", "compile", "--policy", file)
        yield "run", WHOLE, timed(cordon, "run", "--policy", file, *TRUE)
        cordon.detach("job", "--policy", file)
        yield "policy explain", WHOLE, timed(cordon, "policy", "explain", "job", url[:-7])
        yield "exec", PART, timed(cordon, "exec", "job", *TRUE)
        yield "200 requests", PART, timed_inside(cordon, "job", ["curl", "-sSf", url])
        closing = ["curl", "-sSf", "-H", "Connection: close", url]
        yield "200 connections", PART, timed_inside(cordon, "job", closing)
        loop = ["sh", "-c", "for n in $(seq 200); do /bin/true; done"]
        yield "200 execs", PART, timed_inside(cordon, "job", loop)
        yield "allow", WHOLE, timed(cordon, "allow", "job", "new.example.test", rounds=1)
        other = policy(size, "b")
        yield "policy set", WHOLE, timed(cordon, "policy", "set", "job", other, rounds=1)
        cordon("rm", "--force", "job")

    return compare("rules", 10_000, quick, read)


HOLD_CONNECTIONS = """
import resource, socket, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
began, held = time.monotonic(), []
for _ in range(int(sys.argv[3])):
    held.append(socket.create_connection((sys.argv[1], int(sys.argv[2]))))
    assert held[-1].recv(1) == b"!"
print((time.monotonic() - began) * 1000, flush=True)
sys.stdin.read()
"""


def measure_connections(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    """Tunnels that are open at once. A supervisor has two descriptors for each."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    port = start_server(cordon)

    def greet(listener: socket.socket, held: ExitStack, count: int) -> None:
        with suppress(OSError):
            for _ in range(count):
                held.enter_context(listener.accept()[0]).sendall(b"!")

    def read(size: int) -> Readings:
        with socket.create_server(("127.0.0.1", 0)) as listener, ExitStack() as held:
            threading.Thread(target=greet, args=(listener, held, size), daemon=True).start()
            ports = (listener.getsockname()[1], port)
            cordon.detach("job", *(f"--allow={HOST}:{each}" for each in ports))
            script = ["python3", "-ISc", HOLD_CONNECTIONS, HOST, str(ports[0]), str(size)]
            holder = cordon.start("exec", "job", "--", *script)
            yield "opening them", WHOLE, float(read_line(holder))
            more = ["curl", "-sSf", "-H", "Connection: close", f"http://{HOST}:{port}/[1-200]"]
            yield "200 more", PART, timed_inside(cordon, "job", more)
            yield "exec", PART, timed(cordon, "exec", "job", *TRUE)
            yield "inspect", WHOLE, timed(cordon, "inspect", "job")
            yield "allow", WHOLE, timed(cordon, "allow", "job", "new.example.test", rounds=1)
            yield "rm -f", WHOLE, timed(cordon, "rm", "-f", "job", rounds=1)
            cordon.finish(holder, code=None)

    return compare("connections", min(10_000, most // 2 - 100), quick, read)


def measure_events(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    """One sandbox's audit log, of requests that it has really made."""
    port = start_server(cordon)

    def read(size: int) -> Readings:
        cordon.detach("job", *inspect(cordon, port))
        load = ["h2load", "--h1", "-c8", "-m16", f"-n{size}", f"http://{HOST}:{port}/"]
        yield "making them", WHOLE, timed(cordon, "exec", "job", "--", *load, rounds=1)
        with audit_files(cordon, "job")[0].open("rb") as log:
            assert sum(1 for _ in log) >= size
        yield "exec", PART, timed(cordon, "exec", "job", *TRUE)
        yield "inspect", PART, timed(cordon, "inspect", "job")
        yield "audit", WHOLE, timed(cordon, "audit", "job", rounds=1)
        yield "receipts --verify", WHOLE, timed(cordon, "receipts", "job", "--verify", rounds=1)
        yield "policy learn", WHOLE, timed(cordon, "policy", "learn", "job", rounds=1)
        yield "GET /v1/audit", PART, timed_get(cordon, "/v1/audit")
        yield "the same, for a rare text", WHOLE, timed_get(cordon, "/v1/audit?text=sleep", 1)
        yield "GET /v1/calls, the first", WHOLE, timed_get(cordon, "/v1/calls", 1)
        yield "GET /v1/calls, again", PART, timed_get(cordon, "/v1/calls")
        again = "cordon stop job && cordon start job"
        yield "stop and start", PART, timed(cordon, "-c", again, program="sh")
        yield "rm -f", WHOLE, timed(cordon, "rm", "-f", "job", rounds=1)

    return compare("events", 1_000_000, quick, read)


def measure_history(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    """Stopped sandboxes, of which each `run` leaves one."""
    cordon.sh("true", "--name", "original")
    made = 0

    def after(end: Callable[[], object]) -> float:
        """The first two runs, since a new node does some of its work behind the first."""
        times = []
        for _ in range(5):
            end()
            times.append(
                timed(cordon, "-c", "cordon run true && cordon run true", rounds=1, program="sh")
            )
            time.sleep(0.1)  # for it to have made the next sandbox's files
        return median(times)

    def read(size: int) -> Readings:
        nonlocal made
        copy_original(cordon, range(made, size))
        os.sync()
        made = size
        yield "2 runs, no node running", PART, after(lambda: cordon("node", "stop"))
        yield "2 runs, after a killed node", PART, after(lambda: kill_node(cordon))
        time.sleep(size / 20_000)  # its search for orphans
        yield "run", PART, timed(cordon, "run", *TRUE, rounds=25)
        yield "ps", PART, timed(cordon, "ps")
        yield "inspect", PART, timed(cordon, "inspect", "original")
        yield "receipts --verify", PART, timed(cordon, "receipts", "original", "--verify")
        once = "cordon run --name once true && cordon rm once"
        yield "run and rm", PART, timed(cordon, "-c", once, program="sh")
        yield "GET /v1/audit, of one", PART, timed_get(cordon, "/v1/audit?sandbox=original")
        yield "GET /v1/audit, of all", WHOLE, timed_get(cordon, "/v1/audit", 1)
        yield "ps -a", WHOLE, timed(cordon, "ps", "-a", rounds=1)
        yield "ps -a --json", WHOLE, timed(cordon, "ps", "-a", "--json", rounds=1)
        yield "GET /v1/sandboxes?all", WHOLE, timed_get(cordon, "/v1/sandboxes?all", 1)
        yield "GET /v1/history, a page", PART, timed_get(cordon, "/v1/history")
        yield "GET /v1/sandboxes?recent", PART, timed_get(cordon, "/v1/sandboxes?recent")
        yield "GET /metrics, the first", WHOLE, timed_get(cordon, "/metrics", 1)
        yield "GET /metrics, again", PART, timed_get(cordon, "/metrics")

    return compare("past sandboxes", 100_000, quick, read)


def measure_repository(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    made = 0

    def read(size: int) -> Readings:
        nonlocal made
        leaves = " ".join(f"tree/{n // 20}/{n}" for n in range(made // 20, size // 20))
        script = (
            f"mkdir -p {leaves}; for d in {leaves}; do for f in {{1..20}}; do : > $d/$f; done; done"
        )
        cordon.command(["bash", "-e"], input=script.encode(), timeout=600)
        cordon.host("sleep 1; git add -A; git -c gc.auto=0 commit -qm tree; sync", timeout=600)
        made = size
        yield "run", PART, timed(cordon, "run", *TRUE, rounds=25)
        deny = cordon.policy("filesystem_policy: {deny: [./.env]}")
        yield "run, with a deny", PART, timed(cordon, "run", *deny, *TRUE, rounds=25)
        yield "run git status", WHOLE, timed(cordon, "run", "--", "git", "status", rounds=3)
        review = ["run", "-d", "--name", "job", "--profile", "review", "--", "sleep", "300"]
        yield "run --profile review", WHOLE, timed(cordon, *review, rounds=1)
        cordon.exec("job", f"echo {size} > tree/0/0/1")
        yield "diff, of one file", PART, timed(cordon, "diff", "job")
        yield "apply, of one file", PART, timed(cordon, "apply", "job", rounds=1)
        copy = cordon.outside / str(size)
        yield "cp, of all", WHOLE, timed(cordon, "cp", "job:tree", copy, rounds=1)
        cordon("rm", "--force", "job")

    return compare("files", 200_000, quick, read)
