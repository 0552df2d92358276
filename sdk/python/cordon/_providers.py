"""Secrets that sandboxes can use but not see."""

import builtins
from collections.abc import Sequence
from typing import Any

from cordon._launch import texts
from cordon._node import Node, given, route
from cordon.models import Provider


class Providers:
    def __init__(self, node: Node):
        self._node = node

    def list(self) -> builtins.list[Provider]:
        return list(self._node.call("GET", "/v1/providers"))

    def add(
        self,
        name: str,
        secret: str,
        *,
        type: str | None = None,
        url: str | None = None,
        hosts: Sequence[str] = (),
        variable: str | None = None,
    ) -> Provider:
        """Give a `type`, or `hosts` and a `variable`; or neither, to replace only the secret."""
        settings = given(type=type, url=url, hosts=texts(hosts) or None, variable=variable)
        return self._call("PUT", name, "", {**settings, "secret": secret})

    def enable(self, name: str) -> Provider:
        return self._call("POST", name, "/enable")

    def disable(self, name: str) -> Provider:
        return self._call("POST", name, "/disable")

    def remove(self, name: str) -> Provider:
        return self._call("DELETE", name, "")

    def _call(self, method: str, name: str, rest: str, body: Any = None) -> Provider:
        provider: Provider = self._node.call(method, route("providers", name) + rest, body)
        return provider
