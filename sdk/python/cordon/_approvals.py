"""What waits for a person's decision."""

import builtins
import threading
from collections.abc import Iterator
from typing import Any

from cordon._errors import CordonError
from cordon._events import Events
from cordon._feed import Feed
from cordon._node import Node, given, route
from cordon.models import Approval, Scope


class Approvals:
    """Those of the whole node, or of one sandbox. A decision takes an approval or its id."""

    def __init__(self, node: Node, sandbox: str | None = None):
        self._node = node
        self._sandbox = sandbox
        self._owner = route("sandboxes", sandbox) if sandbox else "/v1"

    def list(self, *, all: bool = False) -> builtins.list[Approval]:
        """The pending ones, oldest first. `all` adds the settled."""
        return list(self._node.call("GET", f"{self._owner}/approvals{'?all' if all else ''}"))

    def follow(self) -> Feed[Approval]:
        """Each pending one, once: those that wait now, then new ones, until the sandbox ends."""
        events = Events(self._node, None, [self._sandbox] if self._sandbox else [], audit=False)
        return Feed(self._pending(events), events.close)

    def next(self, timeout: float | None = None) -> Approval:
        """The oldest pending one, as soon as there is one."""
        with self.follow() as pending:
            alarm = threading.Timer(timeout or 0, pending.close)
            if timeout is not None:
                alarm.start()
            try:
                found = next(iter(self.list()), None) or next(pending, None)
            finally:
                alarm.cancel()
        if found:
            return found
        if self._has_ended():
            raise CordonError("not_running", f"{self._sandbox} has ended", "read its logs")
        raise CordonError("timeout", f"nothing was asked in {timeout} s", "wait longer")

    def get(self, approval: Approval | str) -> Approval:
        return self._call("GET", approval, "")

    def wait(self, approval: Approval | str) -> Approval:
        """The approval, once it is settled."""
        return self._call("GET", approval, "?wait")

    def approve(
        self, approval: Approval | str, *, scope: Scope | None = None, answer: str | None = None
    ) -> Approval:
        return self._call("POST", approval, "/approve", given(scope=scope, answer=answer))

    def reject(self, approval: Approval | str, reason: str | None = None) -> Approval:
        return self._call("POST", approval, "/reject", given(reason=reason))

    def flag(self, approval: Approval | str, reason: str) -> Approval:
        """Adds a note for whoever decides."""
        return self._call("POST", approval, "/flag", {"reason": reason})

    def escalate(self, approval: Approval | str, reason: str) -> Approval:
        """Flags it as urgent, and notifies again."""
        return self._call("POST", approval, "/escalate", {"reason": reason})

    def _call(self, method: str, approval: Approval | str, rest: str, body: Any = None) -> Approval:
        path = route("approvals", approval if isinstance(approval, str) else approval["id"])
        answer: Approval = self._node.call(method, path + rest, body)
        return answer

    def _has_ended(self) -> bool:
        return bool(self._sandbox) and self._node.call("GET", self._owner)["state"] == "stopped"

    def _pending(self, events: Events) -> Iterator[Approval]:
        told: set[str] = set()
        while not self._has_ended():
            listed = self.list()
            yield from (approval for approval in listed if approval["id"] not in told)
            told = {approval["id"] for approval in listed}
            for event in events:
                approval = event.get("approval")
                if event["type"] == "gap":
                    break
                if event["type"] == "sandbox.ended" and self._sandbox:
                    return
                if event["type"] == "approval.settled":
                    told.discard(event["approval_id"])
                elif approval and approval["state"] == "pending" and approval["id"] not in told:
                    told.add(approval["id"])
                    yield approval
            else:
                return
