"""A driver that supervises, and whose places are directories and processes of this host.

While the file `offline` lies in its directory it gives no stream, and a file `babble` is sent in
place of one, then `retort` once the node has spoken, and `parting` once it has gone. A place's file
`ended` holds what `list` is to say of its end. `stream` waits for the end of a FIFO named `gate`.

Each link costs a start of this program, so what only `create` or `destroy` needs is imported there.
"""

import json
import os
import select
import signal
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent))
from driver import Driver, Json, RefusalError

LINK_RESIGN, LINK_FRAME = 40, 512


def end(place: Path, program: str) -> None:
    """Its command line names the place, so a number that has been used again is left alone."""
    with suppress(FileNotFoundError, ProcessLookupError):
        pid = int((place / f"{program}.pid").read_text())
        handle = os.pidfd_open(pid)
        if bytes(place) in Path(f"/proc/{pid}/cmdline").read_bytes():
            signal.pidfd_send_signal(handle, signal.SIGKILL)
            select.select([handle], [], [])


def make_up_address() -> str:
    """Each place has a loopback address of its own, as a pod has one of the cluster's."""
    import socket

    with socket.create_server(("127.{}.{}.2".format(*os.urandom(2)), 0)) as probe:
        return "{}:{}".format(*probe.getsockname())


def await_packet(kinds: range) -> None:
    kind = 0
    while kind not in kinds:
        length, kind, _ = struct.unpack(">IHH", sys.stdin.buffer.read(8))
        sys.stdin.buffer.read(length)


class StationDriver(Driver):
    def capabilities(self, params: Json) -> Json:
        answer = super().capabilities(params)
        self.station = str(Path(params["programs"], "cordon-station"))
        self.advert = {"os": "linux", "shares_files": False, "supervises": True}
        return {**answer, **self.advert, "enforces": ["cpu", "memory", "pids"]}

    def create(self, params: Json) -> Json:
        import subprocess

        place = self.places / params["id"]
        (place / "station").mkdir(parents=True)
        meeting, address = place / "outpost.sock", make_up_address()
        (place / "address").write_text(address)
        commands: dict[str, Any] = {
            "station": [self.station, "serve", place / "station", meeting, address],
            "outpost": [self.outpost, "--connect", meeting],
        }
        for name, command in commands.items():
            null = subprocess.DEVNULL
            process = subprocess.Popen(command, stdin=null, stdout=null, start_new_session=True)
            (place / f"{name}.pid").write_text(str(process.pid))
        return {**self.network_policy(params), "details": {"address": address}}

    def network_policy(self, params: Json) -> Json:
        place = self.places / params["id"]
        (place / "draft").write_text(params["digest"])
        (place / "draft").replace(place / "digest")
        return {"digest": params["digest"]}

    def stream(self, params: Json) -> Json:
        self.place = self.places / params["id"]
        if (self.places / "offline").exists() or (self.place / "ended").exists():
            raise RefusalError("driver_unavailable", "the place is out of reach")
        if not self.place.exists():
            raise RefusalError("driver_failed", "there is no such place")
        if (self.places / "gate").exists():
            (self.places / "gate").read_bytes()
        (self.place / "stream.pid").write_text(str(os.getpid()))
        return {}

    def become_stream(self) -> None:
        if (self.places / "babble").exists():
            os.write(sys.stdout.fileno(), (self.places / "babble").read_bytes())
            if (self.places / "retort").exists():
                await_packet(range(LINK_FRAME, 1 << 16))
                os.write(sys.stdout.fileno(), (self.places / "retort").read_bytes())
            if (self.places / "parting").exists():
                await_packet(range(LINK_RESIGN, LINK_RESIGN + 1))
                os.write(sys.stdout.fileno(), (self.places / "parting").read_bytes())
                sys.exit()
            sys.stdin.buffer.read()
            sys.exit()
        os.execv(self.station, [self.station, "connect", self.place / "station"])

    def list(self, params: Json) -> Any:
        rows = []
        for place in filter(Path.is_dir, self.places.iterdir()):
            row: Json = {"id": place.name}
            with suppress(FileNotFoundError):
                row["digest"] = (place / "digest").read_text()
                row["details"] = {"address": (place / "address").read_text()}
                row["ended"] = json.loads((place / "ended").read_text())
            rows.append(row)
        return rows

    def destroy(self, params: Json) -> Json:
        import shutil

        place = self.places / params["id"]
        for program in ("stream", "station", "outpost"):
            end(place, program)
        shutil.rmtree(place, ignore_errors=True)
        return {}


if __name__ == "__main__":
    StationDriver().serve()
