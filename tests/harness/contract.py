"""The node's side of docs/driver-contract.md, for a place whose outpost is a shell.

What the shell can do is what a workload could that had got through the wall.
"""

import hashlib
import json
import shutil
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.cordon import PATIENCE, Cordon

BUSYBOX = Path(shutil.which("busybox") or "/bin/busybox").resolve()
ROOTS_WORKLOAD = 1879051277
POLICY = "{}"
DIGEST = "sha256:" + hashlib.sha256(POLICY.encode()).hexdigest()


def mount(path: Path, access: str = "read_only", as_owner: bool = True) -> dict[str, Any]:
    return {"path": str(path), "access": access, "as_owner": as_owner}


def shell_programs(cordon: Cordon, files: str) -> Path:
    """A directory for `programs`. `files` is where the driver puts the mounts."""
    programs = cordon.account.mkdir(cordon.root / "programs")
    shell = f"{files}{BUSYBOX} sh"
    cordon.write(programs / "cordon-outpost", f"#!{shell}\nexec {shell}\n")
    cordon.write(programs / "cordon-init", "#!/bin/false\n")
    return programs


class Conversation:
    def __init__(
        self,
        cordon: Cordon,
        driver: str,
        directory: Path,
        programs: Path,
        options: Mapping[str, Any],
        env: Mapping[str, str] | None = None,
    ):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(PATIENCE)
        with theirs:
            program = cordon.bin / f"cordon-driver-{driver}"
            self.process = cordon.spawn([program], stdin=theirs, stdout=theirs, env=env)
        self.lines = self.socket.makefile("rb")
        self.offer = self.call(
            "capabilities",
            version=1,
            directory=str(directory),
            programs=str(programs),
            options=options,
        )

    def ask(self, method: str, **params: Any) -> Any:
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.socket.sendall(json.dumps(call).encode() + b"\n")
        return json.loads(self.lines.readline())

    def call(self, method: str, **params: Any) -> Any:
        answer = self.ask(method, **params)
        assert "result" in answer, answer["error"]["message"]
        return answer["result"]

    def create(self, *mounts: Any, sandbox: str = "one", **changes: Any) -> Any:
        shared = [mount(BUSYBOX, as_owner=False), *mounts]
        params = {"name": "job", "policy": POLICY, "digest": DIGEST, "limits": {}, **changes}
        return self.ask("create", id=sandbox, mounts=shared, **params)

    def start(self, *mounts: Any, sandbox: str = "one", **changes: Any) -> "Conversation":
        created = self.create(*mounts, sandbox=sandbox, **changes)
        assert "result" in created, created
        self.details = created["result"]["details"]
        self.call("stream", id=sandbox)
        return self

    def sh(self, script: str) -> tuple[int, str]:
        """The status and the output of a script in the place."""
        self.socket.sendall(f'( {script}\n) </dev/null 2>&1; echo "=$?"\n'.encode())
        output = ""
        while not (line := self.lines.readline().decode()).startswith("="):
            assert line, f"the place ended after {output!r}"
            output += line
        return int(line[1:]), output

    def out(self, script: str) -> str:
        status, output = self.sh(script)
        assert status == 0, output
        return output

    def close(self) -> None:
        self.lines.close()
        self.socket.close()
