"""Create, exec and file transfer through the CLI, each SDK and MCP; and what an SDK adds."""

import json
import os
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

from bench.figure import Figure
from bench.timing import step, time_steps
from harness.clients import Python, TypeScript
from harness.cordon import Cordon, Word
from harness.mcp import Mcp

Times = dict[str, list[float]]

BUDGET_MS = 1.0
PAUSE_SECONDS = 0.005  # so that the node has done the chores of the call before
SANDBOX = "standing"
IDLE = ["sleep", "infinity"]
CHECK_COPY = ["sh", "-c", "cmp big copy && rm copy"]
# A shell has about so many, and an SDK must look through them.
VARIABLES = {f"VARIABLE_{n}": "value" for n in range(50)}


@cache
def sdk_timers(stage: Path) -> dict[str, list[Word]]:
    timers = {}
    for sdk in Python(stage / "python"), TypeScript(stage / "typescript"):
        source = Path(__file__).with_name(f"sdk_timer.{sdk.suffix}").read_text()
        timers[sdk.name] = sdk.build("timer", source)
    return timers


def bare_requests(cordon: Cordon) -> dict[str, tuple[str, str]]:
    """Each as an SDK would send it, and the bytes that show that its answer has come."""

    def stream(path: str, **members: Any) -> str:
        env = [f"{name}={cordon.env[name]}" for name in ("TERM", "PATH", "LANG")]
        body = json.dumps({**members, "env": env, "umask": 0o022, "stdio": {}})
        fields = f"Connection: Upgrade\r\nUpgrade: cordon-stream\r\nContent-Length: {len(body)}"
        return f"POST {path} HTTP/1.1\r\nHost: cordon\r\n{fields}\r\n\r\n{body}"

    place = {"workdir": str(cordon.project), "home": str(cordon.home)}
    launch = {**place, "host_env": {"PATH": cordon.env["PATH"]}, "name": "timed", "detach": True}
    path = f"/v1/sandboxes/{SANDBOX}"
    return {
        "create": (stream("/v1/sandboxes", command=IDLE, **launch), '"name":"timed"'),
        "exec": (stream(f"{path}/exec", command=["true"]), '"code":0'),
        "status": ("GET /v1/node HTTP/1.1\r\nHost: cordon\r\n\r\n", '"running":'),
    }


def time_sdk(cordon: Cordon, timer: list[Word], rounds: int, copies: int) -> Times:
    plan = {
        "sandbox": SANDBOX,
        "socket": str(cordon.sockets / "node.sock"),
        "bare": bare_requests(cordon),
        "pause": PAUSE_SECONDS,
        "rounds": rounds,
        "copies": copies,
        "check_copy": CHECK_COPY,
    }
    result = cordon.command(timer, input=json.dumps(plan).encode(), env=VARIABLES, timeout=900)
    return dict(result.json())


def time_cli(cordon: Cordon, rounds: int, copies: int) -> Times:
    calls = [
        step(["cordon", "run", "-d", "--name", "timed", "--", *IDLE], "create", PAUSE_SECONDS),
        step(["cordon", "rm", "--force", "timed"]),
        step(["cordon", "exec", SANDBOX, "--", "true"], "exec", PAUSE_SECONDS),
    ]
    transfers = [
        step(["cordon", "cp", "big", f"{SANDBOX}:copy"], "in"),
        step(CHECK_COPY),
        step(["cordon", "cp", f"{SANDBOX}:big", "copy"], "out"),
        step(CHECK_COPY),
        step(["dd", "if=big", "of=copy", "bs=64K", "status=none"], "dd"),
        step(CHECK_COPY),
    ]
    return time_steps(cordon, calls * rounds + transfers * copies)


def time_mcp(cordon: Cordon, rounds: int, copies: int) -> Times:
    server = Mcp(cordon)
    times: Times = {}

    def call(label: str, tool: str, **arguments: Any) -> Any:
        time.sleep(PAUSE_SECONDS)
        begin = time.perf_counter()
        outcome = server(tool, **arguments)
        times.setdefault(label, []).append((time.perf_counter() - begin) * 1000)
        return outcome

    own = call("", "create_sandbox")["name"]
    for _ in range(rounds):
        call("", "remove_sandbox", sandbox=call("create", "create_sandbox")["name"])
        assert call("exec", "run_command", sandbox=own, argv=["true"])["exit_code"] == 0
    for _ in range(copies):
        call("in", "copy_to_sandbox", sandbox=own, project_path="big", sandbox_path="copy")
        cordon.command(CHECK_COPY)
        call("out", "copy_from_sandbox", sandbox=own, sandbox_path="big", project_path="copy")
        cordon.command(CHECK_COPY)
    server.close()
    return times


def measure(cordon: Cordon, quick: bool) -> Iterator[Figure]:
    rounds, copies, mebibytes = (30, 1, 32) if quick else (300, 3, 1024)
    with cordon.write("big", b"").open("wb") as big:
        big.writelines(os.urandom(1 << 20) for _ in range(mebibytes))
    cordon.detach(SANDBOX, script="exec sleep infinity")
    timers = sdk_timers(cordon.root.parent)
    sdks = {name: time_sdk(cordon, timer, rounds, copies) for name, timer in timers.items()}
    cli = time_cli(cordon, rounds, copies)
    every = {"CLI": cli, **sdks, "MCP": time_mcp(cordon, rounds, copies)}

    for call in "create", "exec":
        for name, times in every.items():
            bare = median(times.get(f"bare {call}") or sdks["Python"][f"bare {call}"])
            yield Figure(f"{call}, {name}", "ms", median(times[call]), bare, "bare socket")
    for way in "in", "out":
        for name, times in every.items():
            ours, theirs = median(times[way]) / 1000, median(cli["dd"]) / 1000
            yield Figure(f"{mebibytes} MiB {way}, {name}", "s", ours, theirs, "dd, outside")
    for name, times in sdks.items():
        for call in "create", "exec", "status":
            pairs = zip(times[call], times[f"bare {call}"], strict=True)
            added = median(whole - bare for whole, bare in pairs)
            yield Figure(f"{name} adds to {call}", "ms", added, BUDGET_MS, "budget", 1)
