"""Processes, as /proc has them."""

from pathlib import Path


def family(pid: int) -> set[int]:
    """A process and its descendants."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return {pid}.union(*(family(int(child)) for at in lists for child in at.read_text().split()))
