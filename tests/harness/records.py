"""A state directory's records, as someone with access to its files finds and changes them."""

import json
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness.cordon import Cordon

VERSION_1_MEMBERS = {
    *("kind", "version", "sandbox", "time", "policy_digest", "revision", "provider_revision"),
    *("command", "driver", "protections", "also_protected", "providers", "reason", "code"),
}
DROP_FORMAT_4 = "DROP TABLE journal; DROP TABLE logs"


@contextmanager
def database(cordon: Cordon) -> Iterator[sqlite3.Connection]:
    """Stops the node first, so that no file of the database comes to belong to the test."""
    cordon("node", "stop")
    with closing(sqlite3.connect(cordon.state / "cordon.db")) as connection, connection:
        yield connection


def audit_files(cordon: Cordon, name: str) -> list[Path]:
    directory = Path(cordon.inspect(name)["policy"]["file"]).parent
    return [directory / "audit.jsonl", directory / "audit.2.jsonl"]


def limit(pid: int, resource: str, soft: int | str) -> None:
    """As the process's owner, since root may lack the capability."""
    status = Path(f"/proc/{pid}/status").read_text()
    uid, gid = (int(status.split(f"\n{key}:")[1].split()[0]) for key in ("Uid", "Gid"))
    argv = ["prlimit", f"--pid={pid}", f"--{resource}={soft}:"]
    subprocess.run(argv, check=True, user=uid, group=gid)


def limit_file_size(pid: int, size: int | str) -> None:
    """A full disk, for one process."""
    limit(pid, "fsize", size)


def unsign(cordon: Cordon, database_format: int = 2) -> None:
    """Rewrites the database and the audit logs as release 0.1 had them, but leaves the key."""
    with database(cordon) as db:
        for seq, text in db.execute("SELECT seq, receipt FROM receipts").fetchall():
            receipt = {k: v for k, v in json.loads(text).items() if k in VERSION_1_MEMBERS}
            text = json.dumps({**receipt, "version": 1})
            db.execute("UPDATE receipts SET receipt = ? WHERE seq = ?", (text, seq))
        db.executescript("DROP TABLE items; ALTER TABLE sandboxes DROP COLUMN head")
        db.executescript(DROP_FORMAT_4)
        if database_format == 1:
            db.execute("DROP TABLE providers")
        db.execute(f"PRAGMA user_version = {database_format}")
    for log in cordon.state.glob("sandboxes/*/audit.jsonl"):
        events = [json.loads(line) for line in log.read_text().splitlines()]
        for event in events:
            event["metadata"].pop("sequence", None)
            event["metadata"].pop("uid", None)
        log.write_text("".join(json.dumps(e, separators=(",", ":")) + "\n" for e in events))
        log.with_name("audit.2.jsonl").unlink(missing_ok=True)


def make_previous_release(cordon: Cordon, database_format: int = 2) -> None:
    unsign(cordon, database_format)
    (cordon.state / "node.key").unlink(missing_ok=True)
