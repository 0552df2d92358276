"""From the start of `cordon approve` to the first byte that the held connection receives."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from statistics import median

from bench.figure import Figure, percentile
from harness.approvals import configure, rules
from harness.cordon import Cordon, read_line
from harness.servers import Server

BUDGET_MS = 5.0
SETTLE_SECONDS = 0.03  # a person is slower than the node's chores

# The sandbox shares the host's monotonic clock.
WORKLOAD = """
import socket, sys, time
for host in sys.stdin:
    with socket.create_connection((host.strip(), int(sys.argv[1]))) as held:
        assert held.recv(1) == b"!"
        print(time.monotonic(), flush=True)
"""

# It runs as the account under test. The command's own start is part of the figure.
PERSON = """
import os, sys, time
null = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
for words in sys.stdin:
    argv, environment = [sys.argv[1], "approve", *words.split()], dict(os.environb)
    began = time.monotonic()
    child = os.posix_spawn(argv[0], argv, environment, file_actions=null)
    assert os.waitpid(child, 0)[1] == 0
    print(began, flush=True)
"""


def time_approvals(
    cordon: Cordon, port: int, scope: str, hosts: list[str], *flags: str
) -> list[float]:
    """Milliseconds for each host in turn, all in one sandbox."""
    policy = rules(cordon, {"ask": {"host": "*.example.test"}})
    run = cordon.start("run", *flags, *policy, "--", "python3", "-ISc", WORKLOAD, str(port))
    person = cordon.spawn(["python3", "-ISc", PERSON, cordon.program])
    follower = cordon.start("approvals", "-f", "--json")
    assert run.stdin and person.stdin
    times = []
    for host in hosts:
        run.stdin.write(f"{host}\n".encode())
        approval = json.loads(read_line(follower))["id"]
        time.sleep(SETTLE_SECONDS)
        person.stdin.write(f"{approval} --{scope}\n".encode())
        began = float(read_line(person))
        times.append((float(read_line(run)) - began) * 1000)
    follower.terminate()
    for child in (run, person, follower):
        cordon.finish(child, code=None, input=b"")
    return times


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    earlier = 5 if quick else 100
    hosts = [f"h{n}.example.test" for n in range(earlier + 10)]
    configure(cordon, hosts)
    with closing(Server(lambda peer: peer.sendall(b"!"))) as server:
        for scope in ("once", "sandbox"):
            times = []
            for _ in range(1 if quick else 10):
                times += time_approvals(cordon, server.port, scope, hosts[:10])
            what = f"approve --{scope}"
            yield Figure(f"{what}, median", "ms", median(times), BUDGET_MS, "budget", 1)
            yield Figure(f"{what}, p95", "ms", percentile(times, 95), BUDGET_MS, "budget")
        # Each grant makes the policy larger that the next one compiles and stores.
        late = time_approvals(cordon, server.port, "sandbox", hosts)[earlier:]
        yield Figure(f"--sandbox after {earlier} grants", "ms", median(late), BUDGET_MS, "budget")
