"""A sandbox's asks, from both sides: a person's commands, and cordon.internal."""

import json
import subprocess
import tempfile
from typing import Any

from harness.cordon import Cordon, eventually

PORTAL = "http://cordon.internal"


def configure(cordon: Cordon, hosts: list[str], **settings: Any) -> None:
    """Writes node.yaml, with `hosts` pinned to loopback."""
    pins = dict.fromkeys(hosts, "127.0.0.1")
    cordon.write(cordon.config / "node.yaml", json.dumps({"hosts": pins, **settings}))


def rules(cordon: Cordon, *listed: dict[str, Any]) -> list[str]:
    return cordon.policy(json.dumps({"rules": listed}))


def approvals(cordon: Cordon, *words: str, **options: Any) -> list[Any]:
    return list(cordon("approvals", *words, "--json", **options).json())


def pending(cordon: Cordon, waiting: int = 0) -> Any:
    """The one pending approval, once so many asks wait for it."""
    (only,) = eventually(
        lambda: [one for one in approvals(cordon) if one["waiting"] >= waiting], "an approval"
    )
    return only


def decisions(cordon: Cordon, name: str) -> list[tuple[str, str, str]]:
    """The audit log's events about approvals: (operation, actor, action)."""
    return [
        (event["api"]["operation"], event["actor"]["user"]["name"], event["action"])
        for event in cordon.audit(name)
        if event.get("api", {}).get("service", {}).get("name") == "approvals"
    ]


def begin_visit(
    cordon: Cordon, name: str, path: str, body: Any = None, *flags: str
) -> subprocess.Popen[bytes]:
    """Starts a request to cordon.internal with curl. A body that is not bytes is sent as JSON."""
    data = [] if body is None else ["--data-binary", "@-"]
    curl = ["curl", "-sS", "--path-as-is", "-w", "\n%{http_code}", *data, *flags, PORTAL + path]
    with tempfile.TemporaryFile() as content:  # not in the project, of which it may have a copy
        content.write(body if isinstance(body, bytes) else json.dumps(body).encode())
        content.seek(0)
        return cordon.start("exec", name, "--", *curl, stdin=content)


def end_visit(cordon: Cordon, child: subprocess.Popen[bytes]) -> tuple[int, Any]:
    body, _, status = cordon.finish(child).out.rpartition("\n")
    return int(status), json.loads(body)


def visit(cordon: Cordon, name: str, path: str, body: Any = None, *flags: str) -> tuple[int, Any]:
    return end_visit(cordon, begin_visit(cordon, name, path, body, *flags))


def api(cordon: Cordon, method: str, path: str, body: Any, *fields: str) -> tuple[int, Any]:
    """A request to the node's own socket, with these header fields."""
    curl = ["curl", "-sS", "-w", "\n%{http_code}", "--unix-socket", f"{cordon.sockets}/node.sock"]
    curl += ["-X", method, *(word for field in fields for word in ("-H", field))]
    data = [] if body is None else ["-d", json.dumps(body)]
    return end_visit(cordon, cordon.spawn([*curl, *data, f"http://cordon{path}"]))
