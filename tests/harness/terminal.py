"""A program on a pseudo-terminal, driven as a person at the keyboard would."""

import os
import re
import select
import termios
import time
from collections.abc import Sequence

from harness.cordon import PATIENCE, Cordon, Word

PROMPT = "outside> "


class Terminal:
    def __init__(self, cordon: Cordon, argv: Sequence[Word], size: tuple[int, int] = (24, 80)):
        self.master, slave = os.openpty()
        cordon.account.give(os.ttyname(slave))
        self.resize(*size)
        self.modes = termios.tcgetattr(self.master)
        self.screen = bytearray()
        self._seen = 0
        cordon.watch(self.screen)
        self.process = cordon.spawn(
            ["setsid", "--ctty", *argv],
            env={"PS1": PROMPT, "HISTFILE": "/dev/null"},
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=False,  # setsid(1) would fork if it led a process group already
        )
        os.close(slave)

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self.master, (rows, columns))

    def expect(self, pattern: str, timeout: float = PATIENCE) -> re.Match[bytes]:
        """Waits for a regular expression in the output that follows the last match."""
        deadline = time.monotonic() + timeout
        while not (found := re.compile(pattern.encode()).search(bytes(self.screen), self._seen)):
            assert self._read(deadline), f"no {pattern!r} in {bytes(self.screen[self._seen :])!r}"
        self._seen = found.end()
        return found

    def wait(self) -> int:
        deadline = time.monotonic() + PATIENCE
        while self._read(deadline):
            pass
        return self.process.wait(1)

    def hang_up(self) -> None:
        if self.master >= 0:
            os.close(self.master)
            self.master = -1

    def _read(self, deadline: float) -> bool:
        if not select.select([self.master], [], [], max(deadline - time.monotonic(), 0))[0]:
            return False
        try:
            self.screen += os.read(self.master, 65536)
        except OSError:  # EIO: nobody holds the other side any more
            return False
        return True
