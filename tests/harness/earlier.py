"""State directories that earlier commits wrote, with what those commits then showed of them.

To add one, build the commit, and in tests/ run `python3 -m harness.earlier BUILD FORMAT-COMMIT`.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from harness.cordon import SYSTEM_PATH, Cordon

STATES = Path(__file__).resolve().parents[1] / "e2e/golden/states"
NOTES = "notes.json"
EVERYWHERE = "/usr/share"  # a policy names its working directory, so `old` needs one that stays
SHOWN = ["ps -a", "provider list", "token list", "logs old", "audit odd"] + [
    f"{verb} {name}" for verb in ("inspect", "policy show", "receipts") for name in ("old", "odd")
]


def restore(cordon: Cordon, name: str) -> Any:
    """Gives {shown: {COMMAND: its output}, token}, without what that commit did not have."""
    with tarfile.open(STATES / f"{name}.tar.xz") as archive:
        files = {each.name: file.read() for each in archive if (file := archive.extractfile(each))}
    notes = json.loads(files.pop(NOTES))
    for path, content in files.items():
        cordon.write(cordon.state / path, content, 0o600)
    for directory in (cordon.state.parent, cordon.state):
        directory.chmod(0o700)
    return notes


def record(build: Path, name: str, root: Path) -> None:
    home, state = root / "home", root / "cordon/state"
    (project := home / "project").mkdir(parents=True)
    env = {"PATH": SYSTEM_PATH, "HOME": str(home), "CORDON_HOME": str(state.parent)}

    def run(words: str, *more: str, cwd: Path | str = project, code: int | None = 0) -> str | None:
        argv = [str(build / "cordon"), *words.split(), *more]
        done = subprocess.run(argv, cwd=cwd, env=env, input="", capture_output=True, text=True)
        assert code in (None, done.returncode), done
        return None if done.returncode else done.stdout

    env["KEY"] = "the-key-of-api"
    subprocess.run(["git", "init", "-q", project], check=True)
    run("run --name gone -- true")
    old = "run --name old --profile read-only --env WORD=once -- sh -c"
    run(old, "echo $WORD; cat ~/note 2>&-; echo again > ~/note", cwd=EVERYWHERE)
    run("run --name odd --allow a.example.test -- sh -c", "touch .git/hooks/x; exit 3", code=3)
    run("start --attach odd", code=3)
    run("rm gone")
    run("provider add api --host api.example.test --from-env KEY", code=None)
    token = json.loads(run("token create reader --role reviewer --json", code=None) or "{}")
    shown = {words: out for words in SHOWN if (out := run(words, "--json", code=None))}
    run("node stop")
    (state / NOTES).write_text(json.dumps({"shown": shown, "token": token.get("token")}))
    with tarfile.open(STATES / f"{name}.tar.xz", "w:xz") as archive:
        for file in sorted(filter(Path.is_file, state.rglob("*"))):
            archive.add(file, file.relative_to(state))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="cordon-earlier.") as scratch:
        Path(scratch).chmod(0o755)
        record(Path(sys.argv[1]).resolve(), sys.argv[2], Path(scratch))
