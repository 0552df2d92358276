"""Times the Python SDK's calls, each in turn with the same request ready-made on a bare socket.

interfaces.py runs this file in a project that has the SDK, so it stands alone. It reads a plan as
JSON, and prints each label's times in milliseconds. sdk_timer.ts is its twin.
"""

import json
import socket
import sys
import time
from collections.abc import Callable
from functools import partial

from cordon import Client

Work = Callable[[], object]


def main() -> None:
    plan = json.load(sys.stdin)
    times: dict[str, list[float]] = {}
    client = Client()
    sandbox = client.get(plan["sandbox"])

    def timed(label: str, work: Work) -> None:
        time.sleep(plan["pause"])
        begin = time.perf_counter()
        work()
        times.setdefault(label, []).append((time.perf_counter() - begin) * 1000)

    def bare(call: str) -> None:
        request, last = (text.encode() for text in plan["bare"][call])
        with socket.socket(socket.AF_UNIX) as node:
            node.connect(plan["socket"])
            node.sendall(request)
            answer = b""
            while last not in answer:
                answer += node.recv(65536) or sys.exit(f"the node answered {answer!r}")

    def copy_in() -> None:
        with open("big", "rb") as source:
            sandbox.files.write("copy", source)

    def copy_out() -> None:
        with open("copy", "wb") as target:
            target.writelines(sandbox.files.stream("big"))

    calls: dict[str, Work] = {
        "create": lambda: client.create(name="timed"),
        "exec": lambda: sandbox.exec(["true"]).check(),
        "status": client.status,
    }
    for number in range(plan["rounds"]):
        for call, work in calls.items():
            pair: list[tuple[str, Work]] = [(call, work), (f"bare {call}", partial(bare, call))]
            for label, one in pair[:: 1 if number % 2 else -1]:  # what came before has its effect
                timed(label, one)
                if call == "create":
                    client.get("timed").close()
    for _ in range(plan["copies"]):
        for label, copy in ("in", copy_in), ("out", copy_out):
            timed(label, copy)
            sandbox.exec(plan["check_copy"]).check()
    json.dump(times, sys.stdout)


if __name__ == "__main__":
    main()
