"""A sandbox named `b` that serves port 8080, for others to call."""

import json
from pathlib import Path
from typing import Any

from harness.cordon import Cordon, Word, eventually

SANDBOXES = "spiffe://openshell.local/openshell/sandbox/"
URL = "http://b.cordon.internal:8080"
ALLOW = ("--allow", "b.cordon.internal:8080")
SERVER = Path(__file__).parent.parent / "e2e/workloads/service.py"


def start_service(cordon: Cordon, *flags: Word, kind: str = "http", name: str = "b") -> None:
    cordon.write("service.py", SERVER.read_bytes())
    cordon.detach(name, *flags, script=f"exec python3 -IS service.py {kind} 2>/dev/null")
    eventually(lambda: 8080 in cordon.inspect(name)["ports"]["listening"], "the service")


def reached(cordon: Cordon) -> list[Any]:
    """The requests that the server has seen."""
    return [json.loads(line) for line in cordon("logs", "b").out.splitlines()]


def calls(cordon: Cordon) -> list[Any]:
    return [event for event in cordon.audit("b") if event["class_uid"] == 6003]


def rpc(method: str, **params: Any) -> str:
    """A shell command that makes one JSON-RPC call."""
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    return f"curl -sS -H 'Content-Type: application/json' -d '{call}' {URL}/"
