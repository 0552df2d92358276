"""The node as a whole."""

import builtins
import logging
import os
from collections.abc import Sequence
from typing import Unpack

from cordon._approvals import Approvals
from cordon._events import Events
from cordon._launch import LaunchOptions, describe_launch, texts
from cordon._node import Node, Word, route
from cordon._process import MAX_OUTPUT, Process, Result, Source, Terminal, describe_stdio
from cordon._providers import Providers
from cordon._sandbox import Sandbox, start_detached
from cordon.models import (
    Check,
    Compiled,
    Driver,
    Explanation,
    NodeStatus,
    Question,
    SandboxInfo,
    Verification,
)

IDLE = ("sleep", "infinity")


class Client:
    """Reaches your node, and starts one if none runs. It holds no connection between calls.

    `home`, `url` and `token` default to CORDON_HOME, CORDON_URL and CORDON_TOKEN. `program` is the
    `cordon` command. Any thread may call it; from asyncio, use `asyncio.to_thread`.
    """

    def __init__(
        self,
        *,
        home: Word | None = None,
        url: str | None = None,
        token: str | None = None,
        program: Word = "cordon",
    ):
        self._node = Node(home, url, token, program)
        self._reported: set[str] = set()
        self.approvals = Approvals(self._node)
        self.providers = Providers(self._node)

    def create(
        self,
        command: Sequence[Word] = IDLE,
        *,
        terminal: Terminal | bool = False,
        **options: Unpack[LaunchOptions],
    ) -> Sandbox:
        """Starts a sandbox, which lasts as long as `command`. The default only waits."""
        request = describe_launch(self._node, command, options)
        started = start_detached(self._node, "/v1/sandboxes", request, terminal)
        notices = started.get("notices", ())
        self._report(notices)
        return Sandbox(self._node, started["name"], started["id"], notices)

    def run(
        self,
        command: Sequence[Word],
        *,
        input: Source = b"",
        terminal: Terminal | bool = False,
        max_output: int = MAX_OUTPUT,
        **options: Unpack[LaunchOptions],
    ) -> Result:
        """Runs a command to its end in a new sandbox, whose record stays, as `cordon run` does."""
        request = describe_launch(self._node, command, options)
        request["stdio"] = describe_stdio(terminal)
        process = Process(self._node.open("POST", "/v1/sandboxes", request, stream=True))
        process._feed(input)
        result = process.wait(max_output=max_output)
        self._report(result.notices)
        return result

    def _report(self, notices: Sequence[str]) -> None:
        for notice in notices:
            if notice not in self._reported:
                self._reported.add(notice)
                logging.getLogger("cordon").warning("cordon: %s", notice)

    def get(self, name: str) -> Sandbox:
        found = self._node.call("GET", route("sandboxes", name))
        return Sandbox(self._node, found["name"], found["id"])

    def list(self, *, all: bool = False) -> builtins.list[SandboxInfo]:
        """The running sandboxes, oldest first. `all` adds the stopped."""
        if not all:
            return list(self._node.call("GET", "/v1/sandboxes"))
        found: builtins.list[SandboxInfo] = []
        position: int | None = 0
        while position is not None:
            page = self._node.call("GET", f"/v1/history?after={position}")
            found += page["sandboxes"]
            position = page["next"]
        return found

    def compile(self, command: Sequence[Word] = (), **options: Unpack[LaunchOptions]) -> Compiled:
        """The policy that `create` would enforce for that command."""
        request = describe_launch(self._node, command, options)
        compiled: Compiled = self._node.call("POST", "/v1/policy/compile", request)
        return compiled

    def explain(self, question: Question, **options: Unpack[LaunchOptions]) -> Explanation:
        """Judges a request, a command or a tool under that policy, and starts nothing."""
        request = {**describe_launch(self._node, (), options), "question": question}
        answer: Explanation = self._node.call("POST", "/v1/policy/explain", request)
        return answer

    def events(
        self, *, after: str | None = None, sandboxes: Sequence[str] = (), audit: bool = False
    ) -> Events:
        """`after` is an event's id, or "0" for all that are kept. `audit` adds each decision."""
        return Events(self._node, after, texts(sandboxes), audit)

    def verify(self, export: Word, *, key: str | None = None) -> Verification:
        """Checks a file from `Sandbox.verify`, without a node: look at `ok`."""
        flags = [f"--from={os.fsdecode(export)}", *([] if key is None else [f"--key={key}"])]
        report: Verification = self._node.command("receipts", "--json", "--verify", *flags)
        return report

    def status(self) -> NodeStatus:
        status: NodeStatus = self._node.call("GET", "/v1/node")
        return status

    def doctor(self) -> builtins.list[Check]:
        return list(self._node.call("GET", "/v1/doctor"))

    def drivers(self) -> builtins.list[Driver]:
        return list(self._node.call("GET", "/v1/drivers"))
