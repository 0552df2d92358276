"""An outside driver named `lab`, which a test can steer: see e2e/workloads/lab_driver.py."""

import json
import shutil
from pathlib import Path
from typing import Any

from harness.cordon import Cordon, Word
from harness.drivers import EXAMPLE, PYTHON, record_admission

ON = ("--on", "lab")
PROGRAM = Path(__file__).parent.parent / "e2e/workloads/lab_driver.py"


class Lab:
    def __init__(self, cordon: Cordon, *, admitted: bool = True, **settings: Any):
        self.cordon = cordon
        self.home = cordon.account.mkdir(cordon.root / "lab")
        cordon.write(self.home / "driver.py", EXAMPLE.read_bytes())
        self.program = cordon.write(self.home / "lab_driver.py", PROGRAM.read_bytes())
        env = {name: cordon.env[name] for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")}
        self.entry = {
            "command": [*PYTHON, str(self.program), str(self.home)],
            "env": env,
            **settings,
        }
        cordon.write(cordon.config / "node.yaml", json.dumps({"drivers": {"lab": self.entry}}))
        self.order()
        if admitted:
            record_admission(cordon, "lab", self.entry)

    def order(self, **orders: Any) -> None:
        self.cordon.write(self.home / "draft", json.dumps(orders)).replace(
            self.home / "orders.json"
        )

    def calls(self, method: str) -> list[Any]:
        calls = map(json.loads, (self.home / "calls.jsonl").read_text().splitlines())
        return [call for call in calls if call["method"] == method]

    def places(self) -> list[Path]:
        """A file for each, which holds its digest."""
        return list(self.cordon.state.glob("drivers/lab/own/[!.]*"))

    def detach(self, name: str, *flags: Word) -> None:
        """Starts a static program from the project, which needs nothing of any baseline."""
        self.bring_busybox()
        self.cordon("run", "-d", "--name", name, *ON, *flags, "--", "./busybox", "sleep", "300")

    def bring_busybox(self) -> None:
        busybox = Path(shutil.which("busybox") or "/bin/busybox")
        if not (self.cordon.project / "busybox").exists():
            self.cordon.write("busybox", busybox.read_bytes(), 0o755)
