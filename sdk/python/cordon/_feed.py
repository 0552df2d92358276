"""Answers that go on arriving."""

import threading
from collections.abc import Callable, Iterator
from typing import Self, TypeVar

from cordon._errors import CordonError

T = TypeVar("T")


class Feed(Iterator[T]):
    """An iterator that holds a connection. `close`, from any thread, ends the iteration."""

    def __init__(self, items: Iterator[T], release: Callable[[], None]):
        self._items = items
        self._release = release
        self._closed = threading.Event()

    def __next__(self) -> T:
        try:
            if not self._closed.is_set():
                return next(self._items)
        except (CordonError, StopIteration):
            if not self._closed.is_set():
                self.close()
                raise
        raise StopIteration

    def close(self) -> None:
        self._closed.set()
        self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
