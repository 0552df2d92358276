"""One sandbox's policy."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from cordon._launch import PolicyText, describe_policies
from cordon._node import Node, Word, route
from cordon.models import Explanation, Question, Revision


class Policy:
    def __init__(self, node: Node, sandbox: str, start: Callable[[bool], None]):
        self._node = node
        self._path = route("sandboxes", sandbox)
        self._start = start

    def text(self) -> str:
        """The effective policy, exactly as it was hashed."""
        return self._node.open("GET", f"{self._path}/policy").whole().decode()

    def show(self) -> dict[str, Any]:
        return dict(json.loads(self.text()))

    def set(
        self,
        policy: PolicyText | None = None,
        *,
        files: Sequence[Word] = (),
        relaunch: bool = False,
        dry_run: bool = False,
    ) -> Revision:
        """Replaces the project layer, and returns once that is enforced."""
        policies = describe_policies(policy, files)
        request = {"policies": policies, "relaunch": relaunch, "dry_run": dry_run}
        answer = self._node.call("PUT", f"{self._path}/policy", request)
        if (restart := answer.pop("restart", None)) is not None:
            self._start(restart.get("terminal", False))
        revision: Revision = answer
        return revision

    def allow(self, *hosts: str, save: bool = False) -> Revision:
        """Each is HOST or HOST:PORT. `save` adds them to the project's cordon.yaml too."""
        request = {"hosts": hosts, "save": save}
        revision: Revision = self._node.call("POST", f"{self._path}/allow", request)
        return revision

    def explain(self, **question: Unpack[Question]) -> Explanation:
        """Judges a request, a command or a tool, and sends nothing."""
        request = {"question": question}
        answer: Explanation = self._node.call("POST", f"{self._path}/explain", request)
        return answer
