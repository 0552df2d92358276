"""A driver named `station` that supervises: see e2e/workloads/station_driver.py."""

import json
import os
import shutil
import signal
from pathlib import Path
from typing import Any

from harness.cordon import Cordon, Word, eventually
from harness.drivers import EXAMPLE, PYTHON, Entry, record_admission

ON = ("--on", "station")
PROGRAM = Path(__file__).parent.parent / "e2e/workloads/station_driver.py"


def settings(stage: Path) -> Entry:
    """Its entry for node.yaml. The program is copied beneath `stage`."""
    home = stage / "station-driver"
    home.mkdir(exist_ok=True)
    home.chmod(0o755)
    shutil.copy(EXAMPLE, home)
    return {"command": [*PYTHON, str(shutil.copy(PROGRAM, home))], "trusted_with_secrets": True}


class Stations:
    """Adds the driver to one Cordon, and does to its places what a network or a cluster might."""

    def __init__(self, cordon: Cordon, node: dict[str, Any] | None = None, **changes: Any):
        self.cordon = cordon
        self.directory = cordon.state / "drivers/station/own"
        env = {name: cordon.env[name] for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")}
        self.entry = {**settings(cordon.root), "env": env, **changes}
        self.node = node or {}
        self.configure()
        record_admission(cordon, "station", self.entry)

    def configure(self, **changes: Any) -> None:
        """Writes node.yaml, with these changes to the driver's entry."""
        text = json.dumps({"drivers": {"station": {**self.entry, **changes}}, **self.node})
        draft = self.cordon.write(self.cordon.config / "draft", text)
        draft.replace(self.cordon.config / "node.yaml")

    def detach(self, name: str, *flags: Word, script: str = "exec sleep 300") -> None:
        self.cordon.detach(name, *ON, *flags, script=script)

    def record(self, name: str) -> Any:
        """Without asking the supervisor for anything."""
        return next(row for row in self.cordon("ps", "-a", "--json").json() if row["name"] == name)

    def place(self, name: str) -> Path:
        return self.directory / str(self.record(name)["objects"]["place"])

    def pid(self, name: str, program: str) -> int:
        """Of its `station`, its `outpost` or its last `stream`."""
        return int((self.place(name) / f"{program}.pid").read_text())

    def await_link(self, name: str, state: str) -> None:
        eventually(lambda: self.record(name)["place"].get("link") == state, f"a link {state}", 60)

    def cut(self, name: str) -> None:
        """Breaks its link, and lets no new one be made."""
        self.cordon.write(self.directory / "offline", "")
        os.kill(self.pid(name, "stream"), signal.SIGKILL)
        self.await_link(name, "down")

    def mend(self) -> None:
        (self.directory / "offline").unlink()
