"""A state directory's records, as someone with access to its files finds and changes them."""

import json
import os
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


COPY_RECORD = """
    INSERT INTO sandboxes (name, running, record, recipe, head)
    SELECT :name, 0, replace(replace(record, :first, :id), 'original', :name), recipe, head
    FROM sandboxes WHERE name = 'original'
"""
COPY_RECEIPTS = """
    INSERT INTO receipts SELECT (:row << 32) + (seq & 0xffffffff), receipt FROM receipts
    WHERE seq BETWEEN 1 << 32 AND (2 << 32) - 1
"""
LINKS_A_FILE = 10_000  # ext4 allows 65,000


def copy_original(cordon: Cordon, numbers: range) -> None:
    """Makes past-N of the stopped sandbox `original`. The copies' receipts do not verify."""
    first = cordon.inspect("original")["id"]
    source = cordon.state / "sandboxes" / first
    files = [file.name for file in source.iterdir() if file.is_file()]
    with database(cordon) as db:
        for number in numbers:
            copy = {"first": first, "id": f"{number:012x}", "name": f"past-{number}"}
            db.execute(COPY_RECEIPTS, {"row": db.execute(COPY_RECORD, copy).lastrowid})
            directory = cordon.account.mkdir(source.with_name(copy["id"]))
            for name in files:
                if number % LINKS_A_FILE:
                    os.link(f"{source}/{name}", f"{directory}/{name}")
                else:
                    cordon.write(directory / name, (source / name).read_bytes())
            source = source if number % LINKS_A_FILE else directory
