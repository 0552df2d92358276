#!/usr/bin/env -S python3 -I
"""A driver to start from: see docs/driver-contract.md. Its "backend" is this host itself.

A real one makes a container or a machine in `create`, runs cordon-outpost there in `stream`, and
asks its backend in `list`, `usage` and `destroy`. With -I, Python imports nothing from beside this
file, where a sandbox may be able to write.
"""

import json
import os
import select
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class RefusalError(Exception):
    """Its arguments are one of the contract's codes, and a message."""


def start_time(pid: int) -> str:
    """Tells a process from a later one that has its number."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[19]


class Driver:
    # With no `filesystem_baseline`, its workloads get the Linux default.
    advert: Json

    def capabilities(self, params: Json) -> Json:
        self.places = Path(params["directory"])
        self.outpost = str(Path(params["programs"], "cordon-outpost"))
        self.advert = {"os": "linux", "shares_files": True}
        enforces = ["cpu", "memory", "pids", "image", "review", "login", "ssh_agent", "sockets"]
        return {"version": 1, "enforces": enforces, **self.advert}

    def create(self, params: Json) -> Json:
        if params.get("filesystem_baseline") != self.advert.get("filesystem_baseline"):
            raise RefusalError("baseline_changed", "the policy was made for another baseline")
        return self.network_policy(params)

    def stream(self, params: Json) -> Json:
        """This very process becomes the outpost."""
        outpost = f"{os.getpid()} {start_time(os.getpid())}"
        (self.places / f".{params['id']}.pid").write_text(outpost)
        return {}

    def network_policy(self, params: Json) -> Json:
        draft = self.places / f".{params['id']}"
        draft.write_text(params["digest"])
        draft.replace(self.places / params["id"])
        return {"digest": params["digest"]}

    def usage(self, params: Json) -> Json:
        return {}

    def list(self, params: Json) -> Any:
        return [{"id": p.name, "digest": p.read_text()} for p in self.places.glob("[!.]*")]

    def destroy(self, params: Json) -> Json:
        """A sandbox dies with its outpost, which has usually gone by now."""
        note = self.places / f".{params['id']}.pid"
        with suppress(FileNotFoundError, ProcessLookupError, ValueError):
            pid, started = note.read_text().split()
            outpost = os.pidfd_open(int(pid))
            if start_time(int(pid)) == started and not select.select([outpost], [], [], 2)[0]:
                signal.pidfd_send_signal(outpost, signal.SIGKILL)
                select.select([outpost], [], [])
        note.unlink(missing_ok=True)
        (self.places / params["id"]).unlink(missing_ok=True)
        return {}

    def become_stream(self) -> None:
        os.execv(self.outpost, [self.outpost])

    def serve(self) -> None:
        for line in sys.stdin:
            call = json.loads(line)
            answer: Json = {"jsonrpc": "2.0", "id": call["id"]}
            try:
                answer["result"] = getattr(self, call["method"])(call["params"])
            except RefusalError as refusal:
                code, message = refusal.args
                answer["error"] = {"code": 1, "message": message, "data": {"code": code}}
            print(json.dumps(answer), flush=True)
            if call["method"] == "stream" and "result" in answer:
                self.become_stream()


if __name__ == "__main__":
    with suppress(ConnectionError):  # the node may leave at any time
        Driver().serve()
