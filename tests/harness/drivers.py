"""Sandboxes on another driver than `native`.

`pytest --on NAME` places every sandbox of the `cordon` fixture there. Run as a program, this is
`./dev test drivers [NAME]... [OPTION]...`, which does so for the lists in tests/drivers.
"""

import hashlib
import importlib
import json
import shlex
import shutil
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import guest
from harness.accounts import Account
from harness.cordon import Cordon
from harness.stage import CHECKOUT

Entry = dict[str, Any]  # of `drivers` in node.yaml

LISTS = CHECKOUT / "tests/drivers"
EXAMPLE = CHECKOUT / "examples/driver/driver.py"
RUNS = {
    "container": ["same.txt", "wide.txt"],
    "example": ["same.txt"],
    "microvm": ["same.txt"],
    "station": ["station.txt"],
}
PYTHON = ["/usr/bin/python3", "-SB"]


@contextmanager
def prepared(name: str, stage: Path) -> Iterator[Entry]:
    """Gives the driver's entry. A built-in one has a module here, which makes its runtime ready."""
    if name == "example":
        yield {"command": [*PYTHON, shutil.copy(EXAMPLE, f"{stage}/driver.py")]}
        return
    module = importlib.import_module(f"harness.{name}")
    try:
        yield module.settings(stage)
    finally:
        if hasattr(module, "finish"):
            module.finish(stage)


def record_admission(cordon: Cordon, name: str, entry: Entry) -> None:
    """Stores what `driver admit` would, for a test that is about something else."""
    words = entry.get("command", [cordon.bin / f"cordon-driver-{name}"])
    programs = [Path(word) for word in words if Path(word).is_file()]
    digests = [f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}" for path in programs]
    identity = {"options": {}, "env": {}, **entry, "digests": digests}
    identity.pop("provider", None)
    identity.pop("trusted_with_secrets", None)
    result = {"version": 1, "time": 0, "passed": True, "identity": identity}
    cordon.write(cordon.state / f"drivers/{name}/admission.json", json.dumps(result))
    cordon.state.chmod(0o700)


class PlacedCordon(Cordon):
    """Its node.yaml has the driver and its workspace policy names it, whatever a test writes."""

    def __init__(self, stage: Path, account: Account, driver: str, entry: Entry):
        self._additions: dict[Path, dict[str, Any]] = {}
        super().__init__(stage, account)
        self.driver = driver
        checks = {name: self.env[name] for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")}
        entry = {**entry, "env": {**checks, **entry.get("env", {})}}
        self._additions = {
            self.config / "node.yaml": {"drivers": {driver: entry}},
            self.config / "policy.yaml": {"placement": driver},
        }
        for path in self._additions:
            self.write(path, "")
        record_admission(self, driver, entry)

    def write(self, path: Path | str, content: str | bytes, mode: int = 0o644) -> Path:
        more = self._additions.get(Path(path))
        if more and isinstance(content, str) and content.startswith("{"):
            content = json.dumps({**more, **json.loads(content)})
        elif more and isinstance(content, str):
            lines = (f"{key}: {json.dumps(value)}" for key, value in more.items())
            content = "\n".join([textwrap.dedent(content), *lines, ""])
        return super().write(path, content, mode)

    def close(self) -> None:
        """A test that has lost either addition would have passed on `native`."""
        lost = [
            path.name
            for path, more in self._additions.items()
            if not path.exists() or not all(key.encode() in path.read_bytes() for key in more)
        ]
        super().close()
        assert not lost, f"this test replaces {lost}, and so cannot run on {self.driver}"


def run_on(name: str, options: list[str]) -> bool:
    """The driver's own tests go with its first list."""
    if name == "microvm":
        guest.kernel()  # now, since the tests have no network
    own = [LISTS / "test_any.py", *LISTS.glob(f"test_{name}*.py")]
    passed = True
    for file in RUNS[name]:
        print(f"dev: {file} on {name}", file=sys.stderr, flush=True)
        listed = shlex.split((LISTS / file).read_text(), comments=True)
        argv = [sys.executable, "-m", "pytest", "-q", "-n", "auto", "--on", name, *map(str, own)]
        passed &= not subprocess.run([*argv, *listed, *options], cwd=CHECKOUT).returncode
        own = []
    return passed


def main(words: list[str]) -> int:
    options = [word for word in words if word not in RUNS]
    names = [word for word in words if word in RUNS] or RUNS
    failed = [name for name in names if not run_on(name, options)]
    if failed:
        print(f"dev: failed on {', '.join(failed)}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
