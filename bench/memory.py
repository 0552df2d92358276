"""The proportional set size of all Cordon's processes, the node too, per idle sandbox."""

import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench.figure import Figure
from harness.cordon import Cordon

BUDGET_MB = 1.0


def pss_bytes(pid: int) -> int:
    (kib,) = re.findall(r"^Pss: +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
    return int(kib) * 1024


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    count = 10 if quick else 50
    for _ in range(count):
        cordon("run", "-d", "--", "sleep", "600")
    time.sleep(0.5)
    processes = cordon.processes()
    for program in ("cordon-supervisor", "cordon-init"):
        assert list(processes.values()).count(program) >= count, f"not every {program} was found"
    try:
        megabytes = sum(map(pss_bytes, processes)) / 1e6
    except PermissionError:
        print("  memory: only root may read the memory use of Cordon's processes", file=sys.stderr)
        return
    yield Figure(
        f"PSS per idle sandbox, at {count}", "MB", megabytes / count, BUDGET_MB, "budget", 1
    )
