"""Times commands from spawn to exit, with no shell and no pipe.

The benchmarks run this file as the account under test, inside a sandbox or outside, so it stands
alone. It reads a list of steps as JSON, and prints each label's times in milliseconds.
"""

import json
import os
import shutil
import sys
import time
from typing import TypedDict


class Step(TypedDict):
    argv: list[str]
    label: str  # empty for a step that only prepares
    pause: float  # seconds, beforehand


def main() -> None:
    steps: list[Step] = json.load(sys.stdin)
    programs = {name: shutil.which(name) or name for name in {step["argv"][0] for step in steps}}
    null = os.open(os.devnull, os.O_RDWR)
    streams = [(os.POSIX_SPAWN_DUP2, null, 0), (os.POSIX_SPAWN_DUP2, null, 1)]
    environment = dict(os.environb)
    times: dict[str, list[float]] = {}
    for step in steps:
        argv = step["argv"]
        if step["pause"]:
            time.sleep(step["pause"])
        begin = time.perf_counter_ns()
        child = os.posix_spawn(programs[argv[0]], argv, environment, file_actions=streams)
        _, status = os.waitpid(child, 0)
        elapsed = time.perf_counter_ns() - begin
        if status:
            sys.exit(f"{argv} ended with {os.waitstatus_to_exitcode(status)}")
        times.setdefault(step["label"], []).append(elapsed / 1e6)
    json.dump(times, sys.stdout)


if __name__ == "__main__":
    main()
