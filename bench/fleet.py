"""One node with a thousand links, beside the same node with one.

The pods are simulated: each is a real station, supervisor and idle workload, run on this host by
the tests' driver. What they use is left out, since a cluster would bear it, but they compete
for the cores. Each has a service and an SVID, and logs nothing. `ps` and a new node's time include
starts of that driver: when a node took over 150 links, each cost the driver 47 ms of CPU, the node
6 ms, and its envoy and porter 5 ms. `ps` cost the node 0.13 ms for each sandbox.
"""

import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

from bench.approval import time_approvals
from bench.figure import Figure, percentile
from bench.memory import pss_bytes
from harness.cordon import Cordon
from harness.processes import cpu_seconds
from harness.servers import Server
from harness.state import kill_node
from harness.station import ON, Stations

LINKS = 1000
PATIENCE_SECONDS = 900
IDLE_SECONDS = 30  # two heartbeats of each link, and three of the node's looks at the driver's list
HOSTS = [f"h{n}.example.test" for n in range(10)]
SERVICE = ("--expose", "8080", "--allow", "s0.cordon.internal:8080")  # so each needs an SVID

Readings = dict[tuple[str, str], float]  # by what was measured, and its unit


def host_processes(cordon: Cordon) -> dict[str, list[int]]:
    """Those that would be on the node's host if the places were not."""
    found = cordon.processes()

    def running(*programs: str) -> list[int]:
        return [pid for pid, program in found.items() if program in programs]

    def is_stream(pid: int) -> bool:
        return Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[1] == b"connect"

    return {
        "node": [cordon.node_pid()],
        "envoys and porters": running("cordon-envoy", "cordon-porter"),
        "test driver's streams": list(filter(is_stream, running("cordon-station"))),
    }


def read_idle(cordon: Cordon, links: int, seconds: float) -> Readings:
    groups = host_processes(cordon)
    assert len(groups["test driver's streams"]) == links, "not every link was found"
    before = {name: cpu_seconds(pids) for name, pids in groups.items()}
    time.sleep(seconds)
    readings = {
        (f"idle CPU, {name}", "ms/s"): (cpu_seconds(pids) - before[name]) * 1000 / seconds
        for name, pids in groups.items()
        if name != "test driver's streams"  # they hand their descriptors over, and sleep
    }
    try:
        for name, pids in groups.items():
            readings[f"PSS, {name}", "MB"] = sum(map(pss_bytes, pids)) / 1e6
        readings["descriptors, node", ""] = len(os.listdir(f"/proc/{groups['node'][0]}/fd"))
    except PermissionError:
        print("  fleet: only root may read the memory use of Cordon's processes", file=sys.stderr)
    return readings


def read_approvals(cordon: Cordon, rounds: int) -> Readings:
    """In one more sandbox, so the answer crosses a link."""
    times = []
    with closing(Server(lambda peer: peer.sendall(b"!"))) as server:
        for _ in range(rounds):
            times += time_approvals(cordon, server.port, "once", HOSTS, *ON)
    return {
        ("approve --once, median", "ms"): median(times),
        ("approve --once, p95", "ms"): percentile(times, 95),
    }


def link_states(cordon: Cordon) -> list[str | None]:
    rows = cordon("ps", "--json", timeout=PATIENCE_SECONDS).json()
    return [row["place"].get("link") for row in rows]


def time_listing(cordon: Cordon) -> float:
    began = time.monotonic()
    link_states(cordon)
    return (time.monotonic() - began) * 1000


def read_return(stations: Stations, links: int) -> Readings:
    """From the node's death until a new one has every link up."""
    cordon = stations.cordon
    notes = {path: path.read_text() for path in stations.directory.glob("*/stream.pid")}
    kill_node(cordon)
    began = time.monotonic()
    cordon("node", "start", timeout=PATIENCE_SECONDS)
    # To ask the node all along would be a load of its own.
    while notes or link_states(cordon) != ["up"] * links:
        assert time.monotonic() - began < PATIENCE_SECONDS, "the links did not come back"
        time.sleep(0.02 + links / 4000)
        notes = {path: pid for path, pid in notes.items() if path.read_text() == pid}
    readings = {("a new node has every link", "s"): time.monotonic() - began}
    for name, pids in host_processes(cordon).items():
        readings[f"CPU for that, {name}", "s"] = cpu_seconds(pids)
    return readings


def read_all(stations: Stations, links: int, quick: bool) -> Readings:
    cordon = stations.cordon
    return {
        **read_idle(cordon, links, 1 if quick else IDLE_SECONDS),
        **read_approvals(cordon, 1 if quick else 10),
        ("cordon ps, median", "ms"): median(time_listing(cordon) for _ in range(9)),
        **read_return(stations, links),
    }


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    links = 10 if quick else LINKS
    stations = Stations(
        cordon, {"hosts": dict.fromkeys(HOSTS, "127.0.0.1"), "max_sandboxes": 2 * links}
    )

    def launch(number: int) -> None:
        stations.detach(f"s{number}", *SERVICE, script="exec sleep 86400")

    launch(0)
    alone = read_all(stations, 1, quick)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(launch, range(1, links)))
    print(f"  fleet: with {links} links")
    for (what, unit), value in read_all(stations, links, quick).items():
        # In a quick run, an envoy may sleep throughout.
        yield Figure(what, unit, value, alone[what, unit] or float("nan"), "with 1 link")
