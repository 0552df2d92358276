"""Runs the stopwatch."""

import json
from collections.abc import Sequence
from pathlib import Path

from bench import stopwatch
from bench.stopwatch import Step
from harness.cordon import Cordon


def step(argv: Sequence[str], label: str = "", pause: float = 0) -> Step:
    return {"argv": list(argv), "label": label, "pause": pause}


def time_steps(
    cordon: Cordon, steps: Sequence[Step], under: Sequence[str] = ()
) -> dict[str, list[float]]:
    """`under` is a command that the stopwatch itself is to run under."""
    argv = [*under, "python3", "-ISc", Path(stopwatch.__file__).read_text()]
    result = cordon.command(argv, input=json.dumps(steps).encode(), timeout=600)
    times: dict[str, list[float]] = result.json()
    return times
