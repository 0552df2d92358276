"""The node's events, across broken connections and restarts."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from urllib.parse import urlencode

from cordon._errors import CordonError, node_lost
from cordon._feed import Feed
from cordon._node import Answer, Node, given
from cordon.models import Event

PASSING = {"node_lost", "node_unreachable", "node_failed"}
RECONNECT_PAUSE = 0.1
RECONNECT_PATIENCE = 60.0


class Events(Feed[Event]):
    """Every event from when this was made, once and in order.

    `last_id` is that of the last one given; pass it as `after` to go on in another process.
    """

    def __init__(self, node: Node, after: str | None, sandboxes: Sequence[str], audit: bool):
        super().__init__(self._follow(), self._hang_up)
        self.last_id = after
        self._node = node
        self._sandboxes = ",".join(sandboxes) or None
        self._audit = "&audit" if audit else ""
        self._connect()

    def _hang_up(self) -> None:
        self._answer.close()

    def _connect(self) -> None:
        query = urlencode(given(after=self.last_id, sandbox=self._sandboxes), safe=",")
        self._answer = self._node.open("GET", f"/v1/events?{query}{self._audit}")
        if self._closed.is_set():
            self._hang_up()
        self._arriving = _parse(self._answer)
        ready = next(self._arriving)
        self.last_id = self.last_id or ready["id"]

    def _reconnect(self) -> bool:
        deadline = time.monotonic() + RECONNECT_PATIENCE
        while not self._closed.wait(RECONNECT_PAUSE):
            try:
                self._connect()
                return True
            except CordonError as error:
                if error.code not in PASSING or time.monotonic() > deadline:
                    raise
        return False

    def _follow(self) -> Iterator[Event]:
        while True:
            with suppress(CordonError):
                for event in self._arriving:
                    self.last_id = event["id"]
                    yield event
            if not self._reconnect():
                return


def _parse(answer: Answer) -> Iterator[Event]:
    """The node puts each event's data on one line, which repeats its id and type."""
    with answer:
        for line in answer.lines():
            if line.startswith(b"data:"):
                yield json.loads(line.removeprefix(b"data:"))
    raise node_lost()
