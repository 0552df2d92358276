"""The node's side of a conversation with the kubernetes driver, and its kubeconfig."""

import base64
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.contract import DIGEST, POLICY, Conversation
from harness.cordon import Cordon

IMAGE = "example.test/cordon@sha256:" + "a" * 64
RUNNING: dict[str, Any] = {"running": {}}


def inline(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def kubeconfig(cluster: Mapping[str, Any], user: Mapping[str, Any], namespace: str) -> Any:
    context = {"cluster": "test", "user": "test", "namespace": namespace}
    return {
        "current-context": "test",
        "contexts": [{"name": "test", "context": context}],
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": user}],
    }


def pod_status(supervisor: Any = RUNNING, workload: Any = RUNNING, **more: Any) -> Any:
    """What a kubelet would report, given the state of each container."""
    states = {"supervisor": supervisor, "workload": workload}
    containers = [{"name": name, "state": state} for name, state in states.items()]
    address = {"podIP": "192.0.2.7", "podIPs": [{"ip": "192.0.2.7"}]}
    return {"phase": "Running", "containerStatuses": containers, **address, **more}


class Driver(Conversation):
    """`config` becomes ~/.kube/config."""

    def __init__(
        self,
        cordon: Cordon,
        config: Any = None,
        node: str = "node",
        env: Mapping[str, str] | None = None,
        credential: Mapping[str, str] | None = None,
        **options: Any,
    ):
        if config:
            cordon.write(cordon.home / ".kube/config", json.dumps(config))
        self.credential = credential
        self.directory = cordon.account.mkdir(cordon.root / node)
        options = {"image": IMAGE, **options}
        super().__init__(cordon, "kubernetes", self.directory, cordon.bin, options, env)

    def ask(self, method: str, **params: Any) -> Any:
        if method == "capabilities":
            params["credential"] = self.credential
        return super().ask(method, **params)

    def launch(self, sandbox: str = "one", **changes: Any) -> Any:
        params = {"name": "job", "policy": POLICY, "digest": DIGEST, "limits": {}, **changes}
        return self.ask("create", id=sandbox, **params)

    def rows(self) -> dict[str, Any]:
        return {row["id"]: row for row in self.call("list")}


def refusal(answer: Any, code: str = "driver_unavailable") -> str:
    """The message and the hint of an answer that must be this error."""
    assert "error" in answer, answer
    data = answer["error"]["data"]
    assert data["code"] == code, data
    assert data["hint"], data
    return f"{data['message']}\n{data['hint']}"
