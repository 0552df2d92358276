"""One sandbox."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeVar

from cordon._approvals import Approvals
from cordon._errors import CordonError, node_lost
from cordon._events import Events
from cordon._feed import Feed
from cordon._files import Files
from cordon._launch import describe_host, describe_process, describe_restart, words
from cordon._node import Node, Word, given, route
from cordon._policy import Policy
from cordon._process import (
    MAX_OUTPUT,
    Output,
    Process,
    Result,
    Source,
    Terminal,
    describe_stdio,
    replay,
)
from cordon.models import Changes, Diff, Receipt, Refusal, SandboxInfo, Verification

T = TypeVar("T")


def start_detached(
    node: Node, path: str, request: Mapping[str, Any], terminal: Terminal | bool
) -> dict[str, Any]:
    body = {**request, "detach": True, "stdio": describe_stdio(terminal)}
    with node.open("POST", path, body, stream=True) as answer:
        return Process(answer)._await_start()


class Sandbox:
    """From `Client.create` or `Client.get`. Leaving a `with` block closes it."""

    def __init__(self, node: Node, name: str, id: str, notices: Sequence[str] = ()):
        self.name = name
        self.id = id
        self.notices = list(notices)
        self.files = Files(node, name)
        self.policy = Policy(node, name, lambda terminal: self.start(terminal=terminal))
        self.approvals = Approvals(node, name)
        self._node = node
        self._path = route("sandboxes", name)

    def __repr__(self) -> str:
        return f"<Sandbox {self.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Processes

    def exec(
        self,
        command: Sequence[Word],
        *,
        input: Source = b"",
        env: Mapping[str, Word] | None = None,
        pass_env: Sequence[str] = (),
        timeout: float | None = None,
        terminal: Terminal | bool = False,
        max_output: int = MAX_OUTPUT,
    ) -> Result:
        """Runs a command to its end. Its status is in the result, and is no exception."""
        process = self.spawn(
            command, input=input, env=env, pass_env=pass_env, timeout=timeout, terminal=terminal
        )
        return process.wait(max_output=max_output)

    def spawn(
        self,
        command: Sequence[Word],
        *,
        input: Source | None = None,
        env: Mapping[str, Word] | None = None,
        pass_env: Sequence[str] = (),
        timeout: float | None = None,
        terminal: Terminal | bool = False,
    ) -> Process:
        """Starts a command. Without `input`, its input stays open for `Process.write`."""
        if not isinstance(timeout, int | float | None):
            raise CordonError("usage", "a command's timeout is not a number", "give it in seconds")
        request = {
            "command": words(command),
            "stdio": describe_stdio(terminal),
            **describe_process(self._node, env, pass_env),
        }
        refusals = partial(self._refusals_since, time.time_ns() // 1_000_000)
        answer = self._node.open("POST", f"{self._path}/exec", request, stream=True)
        process = Process(answer, refusals)
        process._await_start()
        process._limit(timeout)
        if input is not None:
            process._feed(input)
        return process

    def attach(self) -> Process:
        """Connects to the sandbox's own command, from now on."""
        answer = self._node.open("POST", f"{self._path}/attach", {}, stream=True)
        process = Process(answer, owned=False)
        process._await_start()
        return process

    # Its life

    def inspect(self) -> SandboxInfo:
        return self._info("GET", "")

    def wait(self) -> SandboxInfo:
        """Returns once it has ended."""
        return self._info("GET", "/wait")

    def stop(self, grace: float = 10) -> SandboxInfo:
        """Sends SIGTERM, and after `grace` seconds SIGKILL."""
        return self._info("POST", "/stop", {"grace_ms": round(grace * 1000)})

    def start(self, *, terminal: Terminal | bool = False) -> None:
        """Starts a stopped sandbox again."""
        request = describe_restart(self._node, self.inspect())
        start_detached(self._node, f"{self._path}/start", request, terminal)

    def hold(self, reason: str | None = None) -> SandboxInfo:
        """Freezes it, and revokes its providers."""
        return self._info("POST", "/hold", given(reason=reason))

    def release(self) -> SandboxInfo:
        return self._info("POST", "/release", {})

    def remove(self, *, force: bool = False) -> None:
        """Removes it with its receipts and logs. `force` kills it and drops unapplied changes."""
        self._node.call("DELETE", self._path + ("?force" if force else ""))

    def close(self) -> None:
        """Kills and removes it. With unapplied changes it stays, and raises `changes_waiting`."""
        try:
            if self.inspect()["id"] == self.id:  # or it is gone, and another has its name
                self.stop(0)
                self.remove()
        except CordonError as error:
            if error.code != "not_found":
                raise

    # The review profile

    def diff(self, paths: Sequence[Word] = ()) -> Diff:
        request = {**self._selection(paths), "patch": True}
        answer = self._node.open("POST", f"{self._path}/diff", request).whole()
        line, newline, patch = answer.partition(b"\n")
        if not newline or json.loads(line).get("patch_bytes", 0) != len(patch):
            raise node_lost()
        diff: Diff = json.loads(line)
        diff["patch"] = patch
        return diff

    def apply(self, paths: Sequence[Word] = ()) -> Changes:
        changes: Changes = self._node.call("POST", f"{self._path}/apply", self._selection(paths))
        return changes

    # Its record

    def refusals(self) -> list[Refusal]:
        """The recent ones, while it runs."""
        return list(self._node.call("GET", f"{self._path}/refusals"))

    def events(self, *, after: str | None = None, audit: bool = False) -> Events:
        return Events(self._node, after, [self.name], audit)

    def audit(self, *, follow: bool = False) -> Feed[dict[str, Any]]:
        """Its decisions, as OCSF events. `follow` goes on until it ends."""
        answer = self._node.open("GET", f"{self._path}/audit{'?follow' if follow else ''}")
        return Feed(self._tail(map(json.loads, answer.lines()), follow), answer.close)

    def logs(self, *, follow: bool = False) -> Feed[Output]:
        """The kept output of its own command. `follow` goes on until it ends."""
        answer = self._node.open("GET", f"{self._path}/logs{'?follow' if follow else ''}")
        return Feed(self._tail(replay(answer), follow), answer.close)

    def receipts(self) -> list[Receipt]:
        return list(self._node.call("GET", f"{self._path}/receipts"))

    def verify(self, *, key: str | None = None, export: Word | None = None) -> Verification:
        """Checks its receipts and audit log: look at `ok`. `export` keeps them in that file."""
        flags = [] if key is None else [f"--key={key}"]
        flags += [] if export is None else [f"--export={os.fsdecode(export)}"]
        report: Verification = self._node.command(
            "receipts", "--json", "--verify", *flags, self.name
        )
        return report

    def _info(self, method: str, rest: str, body: Any = None) -> SandboxInfo:
        info: SandboxInfo = self._node.call(method, self._path + rest, body)
        return info

    def _selection(self, paths: Sequence[Word]) -> dict[str, Any]:
        workdir = self.inspect()["workdir"]
        return {"paths": words(paths), "workdir": workdir, "host_env": describe_host(self._node)}

    def _tail(self, items: Iterator[T], follow: bool) -> Iterator[T]:
        """A node that dies closes the connection, just as the sandbox's end does."""
        yield from items
        try:
            cut_short = follow and self.inspect()["state"] == "running"
        except CordonError as error:
            if error.code != "not_found":
                raise
        else:
            if cut_short:
                raise node_lost()

    def _refusals_since(self, start: int) -> list[Refusal]:
        try:
            return [one for one in self.refusals() if one.get("time", 0) >= start]
        except CordonError:  # the command has run, and the sandbox may have ended with it
            return []
