"""A running sandbox's files, as far as its policy grants them.

A single file travels as an archive of one entry. Trees are left to `cordon cp`, so that one program
unpacks what a sandbox sends, and nothing here writes to the host's disk.
"""

import os
import posixpath
import struct
from collections.abc import Iterator
from contextlib import suppress

from cordon._errors import CordonError
from cordon._feed import Feed
from cordon._launch import encode, umask
from cordon._node import Node, Word, route
from cordon._process import CHUNK, MAX_OUTPUT, Process, Source, chunks, too_large

MAGIC = b"cordon archive 1\n"
HEAD = struct.Struct(f">{len(MAGIC)}scII")  # then the type, the mode and the name's length, 0
MAX_LINKS = 40
MAX_TARGET = 4096
MAX_COMPLAINT = 4096
HINT = "check the path, and that the sandbox's policy grants it"


class Files:
    """A relative path in the sandbox starts at its working directory, and `~` is its home."""

    def __init__(self, node: Node, sandbox: str):
        self._node = node
        self._sandbox = sandbox

    def read(self, path: Word, *, max_size: int = MAX_OUTPUT) -> bytes:
        content = bytearray()
        with self.stream(path) as parts:
            for part in parts:
                content += part
                if len(content) > max_size:
                    raise too_large("the file", max_size, "use `stream`, or raise `max_size`")
        return bytes(content)

    def stream(self, path: Word) -> Feed[bytes]:
        """A file's content, in pieces. Links are followed, within the sandbox."""
        place = os.fsencode(path)
        for _ in range(MAX_LINKS):
            archive = _Archive(self._begin("out", place))
            try:
                kind = archive.kind()
                if kind == b"f":
                    return Feed(archive.content(), archive.process.close)
                if kind != b"l":
                    raise CordonError("copy_failed", "that is a directory", "use `download`")
                place = posixpath.join(posixpath.dirname(place), archive.target())
            except BaseException:
                archive.process.close()
                raise
            archive.process.close()
        raise CordonError("copy_failed", "there are too many symbolic links", HINT)

    def write(self, path: Word, content: Source, *, mode: int = 0o666) -> None:
        """Replaces the file, or if that fails leaves it as it was. `mode` is for a new one."""
        with self._begin("in", path) as process:
            try:
                for piece in _pack(content, mode):
                    if not _offer(process, piece):
                        break
            except Exception:  # told that the archive ends early, it removes what it has made
                process.end_input()
                with suppress(CordonError):
                    process.wait()
                raise
            process.end_input()
            result = process.wait()
        _check_status(result.code, result.stderr)

    def upload(self, source: Word, destination: Word) -> None:
        """Copies a file or a tree in, as `cp -R` would."""
        self._node.command("cp", "--json", _local(source), self._remote(destination))

    def download(self, source: Word, destination: Word) -> None:
        """Copies a file or a tree out, as `cp -R` would. Nothing is written through a link."""
        self._node.command("cp", "--json", self._remote(source), _local(destination))

    def _remote(self, path: Word) -> str:
        return f"{self._sandbox}:{os.fsdecode(path)}"

    def _begin(self, direction: str, path: Word) -> Process:
        request = {"direction": direction, "path": encode(path), "name": ".", "umask": umask()}
        target = route("sandboxes", self._sandbox) + "/copy"
        return Process(self._node.open("POST", target, request, stream=True))


def _local(path: Word) -> str:
    """Absolute, so that it is taken for neither a sandbox's nor an option."""
    if not os.fsdecode(path):
        raise CordonError("usage", "the path is empty", 'write "." for the current directory')
    return os.path.join(os.getcwd(), os.fsdecode(path))


def _pack(content: Source, mode: int) -> Iterator[bytes]:
    yield HEAD.pack(MAGIC, b"f", mode, 0)
    for chunk in chunks(content):
        yield len(chunk).to_bytes(4) + chunk
    yield bytes(4)


def _offer(process: Process, piece: bytes) -> bool:
    try:
        process.write(piece)
    except CordonError:  # `wait` says why
        return False
    return True


def _check_status(code: int, complaint: bytes) -> None:
    if code != 0:
        said = complaint[:MAX_COMPLAINT].partition(b"\n")[0].decode(errors="replace")
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in said)
        raise CordonError("copy_failed", f"in the sandbox: {shown or f'status {code}'}", HINT)


def _malformed() -> CordonError:
    message = "the other side of the copy sent something that is not an archive"
    return CordonError("archive_invalid", message, "do not trust what was read so far")


class _Archive:
    """What a sandbox sends. The workload may have had a hand in it."""

    def __init__(self, process: Process):
        self.process = process
        self._output = iter(process)
        self._held = b""
        self._complaint = b""

    def kind(self) -> bytes:
        magic, kind, _, name_length = HEAD.unpack(self._take(HEAD.size))
        if magic != MAGIC or name_length != 0 or kind not in b"fld":
            raise _malformed()
        return bytes(kind)

    def target(self) -> bytes:
        length = int.from_bytes(self._take(4))
        if length > MAX_TARGET:
            raise _malformed()
        return self._take(length)

    def content(self) -> Iterator[bytes]:
        while left := int.from_bytes(self._take(4)):
            while left:
                part = self._take(min(left, CHUNK))
                left -= len(part)
                yield part
        if self._held or self._fill():
            raise _malformed()

    def _take(self, size: int) -> bytes:
        while len(self._held) < size:
            if not self._fill():
                raise CordonError("archive_truncated", "the copy was cut short", "read it again")
        taken, self._held = self._held[:size], self._held[size:]
        return taken

    def _fill(self) -> bool:
        for stream, data in self._output:
            if stream == "stdout":
                self._held += data
                return True
            self._complaint = (self._complaint + data)[:MAX_COMPLAINT]
        _check_status(self.process.wait().code, self._complaint)
        return False
