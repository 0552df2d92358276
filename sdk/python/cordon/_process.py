"""One process in a sandbox, over the frames of a stream."""

import json
import signal
import struct
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal, NamedTuple, Protocol, Self, runtime_checkable

from cordon._errors import CommandError, CordonError, from_detail, node_lost
from cordon._node import Answer
from cordon.models import Refusal

HEADER = struct.Struct(">IHH")  # the body's length, the type, a count of descriptors
CHUNK = 64 << 10
INPUT_WINDOW = 256 << 10
BACKLOG = 1 << 20  # of output that nobody has taken; then the process waits
MAX_OUTPUT = 64 << 20
TIMED_OUT = 124


class Frame(IntEnum):
    INPUT = 1
    INPUT_END = 2
    RESIZE = 3
    SIGNAL = 4
    DETACH = 6
    STARTED = 16
    STDOUT = 17
    STDERR = 18
    TERMINAL = 19
    INPUT_ACK = 20
    EXIT = 22


Stream = Literal["stdout", "stderr"]
STREAMS: dict[int, Stream] = {
    Frame.STDOUT: "stdout",
    Frame.STDERR: "stderr",
    Frame.TERMINAL: "stdout",
}


@runtime_checkable
class Readable(Protocol):
    def read(self, size: int, /) -> bytes | str: ...


Piece = bytes | bytearray | memoryview | str
Source = Piece | Readable | Iterable[Piece]


class Terminal(NamedTuple):
    rows: int = 24
    columns: int = 80


class Output(NamedTuple):
    """What a terminal shows comes as `stdout`."""

    stream: Stream
    data: bytes


@dataclass(frozen=True)
class Result:
    code: int  # as a shell's: 128 + N for a signal, and 124 at a time limit
    reason: str  # "exit", "timeout", "stopped", "wall_time", "memory" and so on
    stdout: bytes
    stderr: bytes
    refusals: list[Refusal]  # in the sandbox while it ran; after `exec`, only if it failed
    sandbox: str
    notices: list[str]

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    def check(self) -> Self:
        """Raises CommandError unless the status is 0."""
        if self.code == 0:
            return self
        refused = "; ".join(f"{one['subject']}: {one['reason']}" for one in self.refusals)
        error = CommandError(
            "command_failed",
            f"the command ended with status {self.code} ({self.reason})",
            f"refused: {refused}" if refused else "see `result.stderr`",
        )
        error.result = self
        raise error


def describe_stdio(terminal: Terminal | bool) -> dict[str, Any]:
    if not terminal:
        return {}
    rows, columns = Terminal() if terminal is True else terminal
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), "terminal")
    return {**streams, "terminal": {"rows": rows, "columns": columns}}


def _pieces(source: Source) -> Iterator[Piece]:
    if isinstance(source, Piece):
        yield source
    elif isinstance(source, Readable):
        while len(piece := source.read(CHUNK)) > 0:  # None, for "not yet", must not pass as the end
            yield piece
    else:
        yield from source


def chunks(source: Source) -> Iterator[memoryview]:
    """None is empty, or larger than CHUNK."""
    for piece in _pieces(source):
        view = memoryview(piece.encode() if isinstance(piece, str) else piece).cast("B")
        for start in range(0, len(view), CHUNK):
            yield view[start : start + CHUNK]


def too_large(what: str, limit: int, hint: str) -> CordonError:
    return CordonError("output_too_large", f"{what} has more than {limit} bytes", hint)


def _read_frame(answer: Answer) -> tuple[int, bytes] | None:
    if not (header := answer.read(HEADER.size)):
        return None
    if len(header) == HEADER.size:
        size, kind, _ = HEADER.unpack(header)
        if len(body := answer.read(size)) == size:
            return kind, body
    raise node_lost()


def replay(answer: Answer) -> Iterator[Output]:
    while frame := _read_frame(answer):
        if frame[0] in STREAMS:
            yield Output(STREAMS[frame[0]], frame[1])


class Process:
    """Iterate over it for its output. It waits for a slow reader, and `write` waits for it.

    One thread may read while another writes, and any may signal or close. No thread of its own
    reads the connection: whichever caller needs the next frame does.
    """

    def __init__(
        self, answer: Answer, refusals: Callable[[], list[Refusal]] = list, *, owned: bool = True
    ):
        self._answer = answer
        self._refusals = refusals
        self._owned = owned
        self._sending = threading.Lock()
        self._writing = threading.Lock()
        self._changed = threading.Condition(threading.Lock())
        self._reading = False
        self._output: deque[Output] = deque()
        self._backlog = 0
        self._unacknowledged = 0
        self._input_ended = False
        self._started: dict[str, Any] = {}
        self._exit: dict[str, Any] = {}
        self._failure: Exception | None = None
        self._alarm: threading.Timer | None = None
        self._expired = False
        self._result: Result | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Output]:
        while output := self._next_output():
            yield output

    def write(self, data: Source) -> None:
        """Raises `input_closed` if the process ends before it has taken all."""
        with self._writing:
            for chunk in chunks(data):
                with self._changed:
                    self._pump(lambda: self._unacknowledged + CHUNK <= INPUT_WINDOW)
                    if self._exit or self._input_ended:
                        hint = "`wait` gives its status"
                        raise CordonError("input_closed", "the process takes no more input", hint)
                    self._unacknowledged += len(chunk)
                self._send(Frame.INPUT, chunk)

    def end_input(self) -> None:
        """Closes standard input. On a terminal, types the end-of-file character."""
        self._input_ended = not self._started.get("terminal")
        self._send(Frame.INPUT_END)

    def signal(self, number: int, *, group: bool = False) -> None:
        self._send(Frame.SIGNAL, struct.pack(">II", number, group))

    def kill(self) -> None:
        """Kills its process group."""
        self.signal(signal.SIGKILL, group=True)

    def resize(self, rows: int, columns: int) -> None:
        self._send(Frame.RESIZE, struct.pack(">II", rows, columns))

    def wait(self, *, max_output: int = MAX_OUTPUT) -> Result:
        """Waits for the end. The result has the output that was not taken before."""
        if self._result:
            return self._result
        kept = {"stdout": bytearray(), "stderr": bytearray()}
        with self:
            for stream, data in self:
                kept[stream] += data
                if len(kept["stdout"]) + len(kept["stderr"]) > max_output:
                    raise too_large("the output", max_output, "use `spawn`, or raise `max_output`")
        self._check_exit()
        expired = self._expired and self._exit["code"] == 128 + signal.SIGKILL
        self._result = Result(
            code=TIMED_OUT if expired else self._exit["code"],
            reason="timeout" if expired else self._exit["reason"],
            stdout=bytes(kept["stdout"]),
            stderr=bytes(kept["stderr"]),
            refusals=self._exit.get("refusals") or (self._refusals() if self._exit["code"] else []),
            sandbox=self._started.get("name", ""),
            notices=self._started.get("notices", []),
        )
        return self._result

    def close(self) -> None:
        """Kills it, if it still runs. One that was only attached to goes on."""
        self._abandon(CordonError("stream_lost", "the process was closed", "wait for it first"))

    def _await_start(self) -> dict[str, Any]:
        """Drops what a setup prints meanwhile; the sandbox's record has that."""
        try:
            with self._changed:
                while not (self._started or self._exit):
                    self._output.clear()
                    self._backlog = 0
                    self._pump(lambda: bool(self._started or self._output))
        except BaseException:  # such as Ctrl-C: the caller gets nothing to end it with
            self.close()
            raise
        if not self._started:
            self._check_exit()
        return self._started

    def _limit(self, timeout: float | None) -> None:
        def expire() -> None:
            self._expired = True
            self.kill()

        if timeout is not None:
            self._alarm = threading.Timer(timeout, expire)
            self._alarm.daemon = True
            self._alarm.start()

    def _feed(self, source: Source) -> None:
        def feed() -> None:
            try:
                self.write(source)
                self.end_input()
            except Exception as error:  # an end of input would pass a part off as the whole
                if not self._exit:
                    self._abandon(error)

        if isinstance(source, bytes | str) and len(source) <= CHUNK // 4:
            feed()
        else:
            threading.Thread(target=feed, daemon=True).start()

    def _abandon(self, reason: Exception) -> None:
        with self._changed:
            running = not (self._exit or self._failure)
            if running:
                self._failure = reason
            self._changed.notify_all()
        if running and self._owned:
            self.kill()
        elif running:
            self._send(Frame.DETACH)
        self._release()

    def _release(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._answer.close()

    def _check_exit(self) -> None:
        if "error" in self._exit:
            raise from_detail(self._exit["error"])

    def _send(self, kind: Frame, body: bytes | memoryview = b"") -> None:
        with self._sending, suppress(OSError):  # the reader will find out why
            self._answer.connection.sendall(HEADER.pack(len(body), kind, 0) + body)

    def _next_output(self) -> Output | None:
        with self._changed:
            self._pump(lambda: bool(self._output))
            if not self._output:
                return None
            output = self._output.popleft()
            self._backlog -= len(output.data)
            self._changed.notify_all()
            return output

    def _pump(self, enough: Callable[[], bool]) -> None:
        """With the lock held: takes frames until `enough`, or the last."""
        while not (self._exit or enough()):
            if self._failure:
                raise self._failure
            if self._reading or self._backlog >= BACKLOG:
                self._changed.wait()
                continue
            self._reading = True
            self._changed.release()
            frame = None
            try:
                with suppress(CordonError):
                    frame = _read_frame(self._answer)
            finally:
                self._changed.acquire()
                self._reading = False
                self._changed.notify_all()
            if not self._failure:
                self._take(frame)

    def _take(self, frame: tuple[int, bytes] | None) -> None:
        match frame:
            case None:
                message = "the connection to the sandbox ended before the command did"
                self._failure = CordonError("stream_lost", message, "inspect the sandbox")
                self._release()
            case kind, body if kind in STREAMS:
                self._output.append(Output(STREAMS[kind], body))
                self._backlog += len(body)
            case Frame.INPUT_ACK, body:
                self._unacknowledged -= int.from_bytes(body)
            case Frame.STARTED, body:
                self._started = json.loads(body)
            case Frame.EXIT, body:
                self._exit = json.loads(body)
                self._release()
