"""Start time and memory on the `container` driver, against Podman with no Cordon.

The bare container is BusyBox, with no network. Both sides go through the same engine and storage.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.figure import Figure, percentile
from bench.memory import pss_bytes
from bench.timing import step, time_steps
from harness import container, drivers, images
from harness.cordon import Cordon
from harness.processes import family

Podman = Callable[..., str]

ON = ("--on", "container")
BARE = ("run", "--rm", "--network=none", "--ulimit=nofile=1024", "--ulimit=nproc=1024")
IMAGE = "localhost/bare"
PEER = "podman run"
GAP = 0.5  # for the engine to finish removing the last container


def measure_start(cordon: Cordon, engine: Path, rounds: int) -> Iterator[Figure]:
    commands = {
        "cordon": ["cordon", "run", *ON, "--", "true"],
        PEER: [str(engine), *BARE, IMAGE, "/bin/true"],
    }
    warm_up = [step(argv) for argv in commands.values()]
    timed = [step(argv, label, GAP) for label, argv in commands.items()]
    times = time_steps(cordon, warm_up + timed * rounds)
    for rank in (50, 95):
        ours, theirs = (percentile(times[label], rank) for label in commands)
        yield Figure(f"start in a container, p{rank}", "ms", ours, theirs, PEER)


def containers_processes(podman: Podman, count: int) -> set[int]:
    """Those in the containers, and the engine's monitor of each."""
    time.sleep(GAP)
    monitors = podman("inspect", "--format={{.State.ConmonPid}}", *podman("ps", "--quiet").split())
    found = set().union(*(family(int(pid)) for pid in monitors.split()))
    assert len(found) >= 2 * count, "not every container was found"
    return found


def measure_memory(cordon: Cordon, podman: Podman, count: int) -> Iterator[Figure]:
    if os.getuid() != 0:
        print("  container: only root may read the memory use of containers", file=sys.stderr)
        return
    for _ in range(count):
        podman(*BARE, "--detach", IMAGE, "/bin/sleep", "600")
    theirs = sum(map(pss_bytes, containers_processes(podman, count))) / 1e6
    podman("rm", "--all", "--force", "--time=0")
    for _ in range(count):
        cordon("run", "-d", *ON, "--", "sleep", "600")
    ours = sum(map(pss_bytes, containers_processes(podman, count).union(cordon.processes()))) / 1e6
    yield Figure(f"PSS per idle container, at {count}", "MB", ours / count, theirs / count, PEER)
    for sandbox in cordon("ps", "--json").json():
        cordon("rm", "--force", sandbox["name"])


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    stage = cordon.root.parent

    def podman(*args: str | Path) -> str:
        return container.podman(stage, cordon.account, *args)

    with drivers.prepared("container", stage) as entry:
        cordon.write(cordon.config / "node.yaml", json.dumps({"drivers": {"container": entry}}))
        drivers.record_admission(cordon, "container", entry)
        podman("import", cordon.write(cordon.outside / "bare.tar", images.base()), IMAGE)
        yield from measure_start(cordon, container.program(stage), 5 if quick else 100)
        yield from measure_memory(cordon, podman, 3 if quick else 20)
