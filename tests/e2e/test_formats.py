"""What earlier releases stored opens whole."""

import json
import sqlite3
from contextlib import closing

import pytest

from harness.api import mint
from harness.earlier import STATES, restore
from harness.records import DROP_FORMAT_4, database, make_previous_release
from harness.state import receipts

FORMAT = 4


def add_provider(cordon, name, port):
    flags = ["--host", f"host.cordon.internal:{port}", "--from-env", "KEY"]
    cordon("provider", "add", name, *flags, env={"KEY": f"the-key-of-{name}"})


def contents(cordon):
    """Table -> column -> its values"""
    found = {}
    with database(cordon) as db:
        for (table,) in db.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table'"
        ).fetchall():
            rows = db.execute(f"SELECT * FROM {table}")
            names = [column[0] for column in rows.description]
            found[table] = dict(zip(names, zip(*rows, strict=True), strict=False))
    return found


def shown(cordon):
    commands = [f"{verb} {name}" for verb in ("inspect", "policy show") for name in ("old", "odd")]
    commands += ["ps -a", "provider list", "token list", "logs old"]
    return [cordon(*command.split(), "--json").out for command in commands]


@pytest.mark.parametrize("earlier", range(1, FORMAT))
def test_an_earlier_database_opens_whole(cordon, serve, earlier):
    heard = []

    def note(peer):
        heard.append(peer.recv(4096))
        peer.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

    port = serve(note).port
    cordon.sh("echo $WORD", "--name", "old", "--env", "WORD=once")
    cordon.sh("exit 3", "--name", "odd", "--allow", "api.example.test", code=3)
    if earlier >= 2:
        add_provider(cordon, "api", port)
    env = {"CORDON_TOKEN": mint(cordon, "reviewer")} if earlier >= 3 else {}
    before = shown(cordon)
    if earlier >= 3:
        with database(cordon) as db:
            db.executescript(f"{DROP_FORMAT_4}; PRAGMA user_version = 3")
    else:
        make_previous_release(cordon, earlier)
    stored = contents(cordon)
    assert len(stored["receipts"]["receipt"]) == 4

    assert shown(cordon) == before
    for name in ("old", "odd"):
        report = cordon("receipts", name, "--verify", "--json").json()
        assert report["receipts"]["signed" if earlier >= 3 else "unsigned"] == 2
    migrated = contents(cordon)
    for table, columns in stored.items():
        assert {name: migrated[table][name] for name in columns} == columns
    with database(cordon) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (FORMAT,)

    cordon("ps", env=env)
    assert cordon("start", "--attach", "old").out == "once\n"
    if earlier < 2:
        add_provider(cordon, "api", port)
    cordon.sh(f'curl -sS -H "Key: $KEY" host.cordon.internal:{port}', "--provider", "api")
    assert b"the-key-of-api" in heard[0]


def test_an_unchained_audit_log_goes_on_as_a_chained_one(cordon):
    cordon.sh("! touch .git/hooks/x", "--name", "old")
    make_previous_release(cordon)
    before = cordon.audit("old")
    assert len(before) >= 2
    cordon("start", "--attach", "old")
    events = cordon.audit("old")
    assert events[: len(before)] == before
    sequence = [event["metadata"].get("sequence") for event in events]
    assert sequence == [None] * len(before) + list(range(1, len(before) + 1))


def test_unsigned_receipts_are_kept_as_they_were(cordon):
    cordon.sh("true", "--name", "old")
    make_previous_release(cordon)
    before = cordon("receipts", "old", "--json").json()
    assert [(r["kind"], r["version"]) for r in before] == [("launch", 1), ("end", 1)]
    cordon("start", "--attach", "old")
    assert cordon("receipts", "old", "--json").json()[:2] == before


def holds(now, then):
    """Later releases add members."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(k in now and holds(now[k], then[k]) for k in then)
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


def lines_of(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("name", sorted(file.name.split(".")[0] for file in STATES.iterdir()))
def test_what_an_earlier_commit_wrote_opens_whole(cordon, name):
    notes = restore(cordon, name)
    for words, then in notes["shown"].items():
        now = cordon(*words.split(), "--json").out
        assert now == then or holds(lines_of(now), lines_of(then)), (words, now, then)
    cordon("ps", env={"CORDON_TOKEN": notes["token"]})
    for sandbox, count in (("old", 2), ("odd", 4)):
        report = cordon("receipts", sandbox, "--verify", "--json").json()["receipts"]
        assert report["signed"] + report["unsigned"] == count

    assert cordon("start", "--attach", "old").out == "once\nagain\n"
    cordon("receipts", "old", "--verify")
    assert [each["kind"] for each in receipts(cordon, "old")] == ["launch", "end"] * 2
    cordon("rm", "odd")
    provided = ["--provider", "api"] if "provider list" in notes["shown"] else []
    assert bool(cordon.sh('printf %s "$KEY"', "--name", "new", *provided).out) == bool(provided)
    cordon("receipts", "new", "--verify")
    assert len(contents(cordon)["receipts"]["receipt"]) == 6


def test_the_earliest_receipts_survive_a_cordon_that_did_not_know_of_them(cordon):
    """It added the later tables, and removed a sandbox without its receipts."""
    notes = restore(cordon, "1-975fc19")
    with closing(sqlite3.connect(cordon.state / "cordon.db")) as db:
        db.executescript("""
            CREATE TABLE providers (name TEXT PRIMARY KEY, provider TEXT NOT NULL);
            DELETE FROM sandboxes WHERE name = 'odd';
            PRAGMA user_version = 2
        """)
    assert holds(receipts(cordon, "old"), json.loads(notes["shown"]["receipts old"]))
    cordon.sh("true", "--name", "new")
    assert [each["sandbox"] for each in receipts(cordon, "new")] == ["new", "new"]
