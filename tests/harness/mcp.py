"""`cordon mcp`, driven line by line. tests/interop has the official clients."""

import json
import select
import subprocess
from itertools import count
from typing import Any

from harness.cordon import PATIENCE, Cordon, Word

LENT = "/dev/cordon/cordon"  # in a sandbox that has the provider `cordon`
META = "io.modelcontextprotocol/"


def stateless(revision: str = "2026-07-28") -> dict[str, Any]:
    return {"_meta": {f"{META}protocolVersion": revision, f"{META}clientCapabilities": {}}}


class Mcp:
    """Calling it calls a tool, which must succeed."""

    def __init__(self, cordon: Cordon, *flags: Word, inside: str | None = None):
        self.cordon = cordon
        words = ("exec", inside, "--", LENT) if inside else ()
        self.process: subprocess.Popen[bytes] = cordon.start(*words, "mcp", *flags)
        self._ids = count(1)
        self._unread = b""
        self._early: dict[int, Any] = {}

    def write(self, message: Any) -> None:
        assert self.process.stdin
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        rest = memoryview(line + b"\n")
        while rest:
            rest = rest[self.process.stdin.write(rest) :]

    def read(self) -> Any:
        assert self.process.stdout
        while b"\n" not in self._unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "no answer"
            more = self.process.stdout.read(1 << 16)
            assert more, self.cordon.finish(self.process, code=None)
            self._unread += more
        line, _, self._unread = self._unread.partition(b"\n")
        return json.loads(line)

    def send(self, method: str, **params: Any) -> int:
        number = next(self._ids)
        self.write({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        return number

    def response(self, number: int) -> Any:
        while number not in self._early:
            message = self.read()
            self._early[message["id"]] = message
        return self._early.pop(number)

    def request(self, method: str, **params: Any) -> Any:
        return self.response(self.send(method, **params))

    def begin(self, tool: str, /, **arguments: Any) -> int:
        return self.send("tools/call", name=tool, arguments=arguments, **stateless())

    def cancel(self, number: int) -> None:
        params = {"requestId": number}
        self.write({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})

    def outcome(self, number: int) -> Any:
        result = self.response(number)["result"]
        outcome = result["structuredContent"]
        assert json.loads(result["content"][0]["text"]) == outcome
        assert result["isError"] == ("error" in outcome)
        return outcome

    def __call__(self, tool: str, /, **arguments: Any) -> Any:
        outcome = self.outcome(self.begin(tool, **arguments))
        assert "error" not in outcome, outcome
        return outcome

    def refusal(self, tool: str, /, **arguments: Any) -> str:
        """The code of a call that must fail."""
        outcome = self.outcome(self.begin(tool, **arguments))
        assert outcome.get("error", {}).get("hint"), outcome
        return str(outcome["error"]["code"])

    def create(self, **policy: Any) -> str:
        return str(self("create_sandbox", **({"policy": policy} if policy else {}))["name"])

    def sh(self, sandbox: str, script: str, **more: Any) -> str:
        """The output of a script that must succeed."""
        outcome = self("run_command", sandbox=sandbox, command=script, **more)
        assert outcome["exit_code"] == 0, outcome
        return str(outcome["stdout"])

    def succeeds(self, sandbox: str, script: str) -> bool:
        return bool(self("run_command", sandbox=sandbox, command=script)["exit_code"] == 0)

    def names(self) -> list[str]:
        return [sandbox["name"] for sandbox in self("list_sandboxes")["sandboxes"]]

    def close(self) -> None:
        """Ends its input. It must leave, and have said nothing that nobody waited for."""
        assert self.cordon.finish(self.process).stdout == b""
        assert not self._unread
        assert not self._early
