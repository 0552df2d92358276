"""What the previous release stored opens whole."""

import pytest

from harness.records import database, make_previous_release


@pytest.mark.parametrize("database_format", [1, 2])
def test_an_earlier_database_opens_whole(cordon, database_format):
    cordon.sh("echo once", "--name", "old")
    before = cordon.inspect("old")
    make_previous_release(cordon, database_format)
    assert cordon.inspect("old") == before
    assert cordon("start", "--attach", "old").out == "once\n"
    with database(cordon) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (4,)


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
