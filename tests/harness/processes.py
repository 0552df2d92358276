"""Processes, as /proc has them."""

import time
from collections.abc import Iterable
from pathlib import Path


def family(pid: int) -> set[int]:
    """A process and its descendants."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return {pid}.union(*(family(int(child)) for at in lists for child in at.read_text().split()))


def cpu_seconds(pids: Iterable[int]) -> float:
    """By each one's CPU clock (clock_getcpuclockid), as /proc counts in ticks of 10 ms."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)
