"""Receipts and the audit log prove what happened, and show what was changed afterwards."""

import hashlib
import json
import subprocess
import sys

import pytest

from harness.cordon import eventually
from harness.records import audit_files, database, make_previous_release, unsign
from harness.stage import CHECKOUT
from harness.state import kill, kill_node

OCSF_CHECK = CHECKOUT.parent / "shared/tools/ocsf-check"
REFUSALS = "for i in $(seq {}); do {{ true > .git/hooks/h$i; }} 2> /dev/null || :; done"
BUDGET = 64 << 10
FIRST, SECOND = 1 << 32, 2 << 32  # where each sandbox's receipts start in the table


def verify(cordon, *words, code=0, **options):
    return cordon("receipts", *words, "--verify", "--json", code=code, **options).json()


def findings(cordon, *words, **options):
    return {f["code"] for f in verify(cordon, *words, code=1, **options)["findings"]}


def run_twice(cordon, name="job"):
    cordon.sh(REFUSALS.format(3), "--name", name)
    cordon("start", "--attach", name)
    assert verify(cordon, name)["receipts"] == {"signed": 4, "unsigned": 0}


def elsewhere(cordon):
    """The variables of a machine that has no state."""
    return {"CORDON_HOME": str(cordon.outside / "elsewhere")}


def test_a_sandbox_verifies_running_and_stopped(cordon):
    cordon.detach("job")
    cordon.exec("job", REFUSALS.format(3))
    running = verify(cordon, "job")
    assert (running["state"], running["signer"]) == ("running", "this_node")
    assert running["audit"] == {"events": 5, "unchained": 0, "rotated_out": 0, "unconfirmed": 0}
    cordon("stop", "job")
    assert "verified" in cordon("receipts", "job", "--verify").out
    end, last = cordon("receipts", "job", "--json").json()[-1], cordon.audit("job")[-1]
    assert end["audit"] == {key: last["metadata"][key] for key in ("sequence", "uid")}
    shown = cordon("receipts", "job").out
    assert all(text in shown for text in ("ms user", "no process", last["metadata"]["uid"]))


def test_the_documented_format_can_be_checked_without_cordon(cordon, tmp_path):
    run_twice(cordon)
    header, *lines, _ = cordon("receipts", "job", "--export", "-").stdout.splitlines()
    key = bytes.fromhex("302a300506032b6570032100" + json.loads(header)["key"].split(":")[1])
    (tmp_path / "key").write_bytes(key)
    previous = bytes(32)
    for receipt in map(json.loads, lines[:4]):
        assert receipt["previous"] == previous.hex()
        (tmp_path / "sig").write_bytes(bytes.fromhex(receipt.pop("signature")))
        canonical = json.dumps(receipt, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        previous = hashlib.sha256(canonical.encode()).digest()
        (tmp_path / "message").write_bytes(b"cordon receipt 2\0" + previous)
        check = "pkeyutl -verify -pubin -keyform DER -inkey key -rawin -in message -sigfile sig"
        subprocess.run(["openssl", *check.split()], cwd=tmp_path, check=True, capture_output=True)
    previous = bytes(32)
    for line in lines[4:]:
        previous = hashlib.sha256(line.rpartition(b',"uid":')[0] + previous).digest()
        assert json.loads(line)["metadata"]["uid"] == previous.hex()
    assert json.loads(lines[3])["audit"]["uid"] == previous.hex()


SWAP = f"UPDATE receipts SET seq = 0 WHERE seq = {FIRST}; " + "; ".join(
    f"UPDATE receipts SET seq = {new} WHERE seq = {old}"
    for new, old in [(FIRST, FIRST + 1), (FIRST + 1, 0)]
)
MOVE = f"UPDATE receipts SET receipt = (SELECT receipt FROM receipts WHERE seq = {SECOND} + {{0}})"
MOVE += f" WHERE seq = {FIRST} + {{0}};"
STORE_EDITS = {
    "edited": (
        f"UPDATE receipts SET receipt = json_set(receipt, '$.code', 7) WHERE seq = {FIRST + 1}",
        "receipt_edited",
    ),
    "garbled": (f"UPDATE receipts SET receipt = '{{' WHERE seq = {FIRST}", "receipt_edited"),
    "first dropped": (f"DELETE FROM receipts WHERE seq = {FIRST}", "receipt_order"),
    "last dropped": (f"DELETE FROM receipts WHERE seq = {FIRST + 3}", "receipt_missing"),
    "last run dropped": (f"DELETE FROM receipts WHERE seq > {FIRST + 1}", "receipt_missing"),
    "all dropped": ("DELETE FROM receipts", "receipt_missing"),
    "head dropped too": ("DELETE FROM receipts; UPDATE sandboxes SET head = NULL", "head_missing"),
    "head edited": (
        f"DELETE FROM receipts WHERE seq = {FIRST + 3};"
        "UPDATE sandboxes SET head = json_set(head, '$.count', 3)",
        "head_missing",
    ),
    "reordered": (SWAP, "receipt_order"),
    "moved": (MOVE.format(1), "receipt_foreign"),
    "all moved": (
        "".join(map(MOVE.format, range(4)))
        + "UPDATE sandboxes SET head = (SELECT head FROM sandboxes WHERE name = 'other')",
        "receipt_foreign",
    ),
    "marked as unsigned": (
        "UPDATE receipts SET receipt = json_set(json_remove(receipt, '$.seal'), '$.version', 1)",
        "receipt_edited",
    ),
    "another policy": (
        "UPDATE sandboxes SET record = json_set(record, '$.policy.digest', 'sha256:0')",
        "record_edited",
    ),
}


@pytest.mark.parametrize("edit", STORE_EDITS)
def test_a_changed_receipt_is_found(cordon, edit):
    script, finding = STORE_EDITS[edit]
    run_twice(cordon)
    run_twice(cordon, "other")
    with database(cordon) as db:
        db.executescript(script)
    assert finding in findings(cordon, "job")
    cordon("receipts", "job", "--export", "proof")
    assert finding in findings(cordon, "--from", "proof", env=elsewhere(cordon))


def test_the_node_signs_nothing_that_it_did_not_write(cordon):
    """Not even a launch receipt that was changed before any node had signed it."""
    cordon.sh("true", "--name", "job")
    cordon("wait", "job")
    with database(cordon) as db:
        edit = "UPDATE receipts SET receipt = json_set(receipt, '$.command[0]', 'x') WHERE seq = ?"
        db.execute(edit, (FIRST,))
    receipts = cordon("receipts", "job", "--json").json()
    assert ["signature" in receipt for receipt in receipts] == [False, True]
    assert "FAILED" in cordon("receipts", "job", "--verify", code=1).out


def test_the_last_receipt_of_a_running_sandbox_cannot_be_dropped(cordon):
    cordon.detach("job")
    verify(cordon, "job")
    with database(cordon) as db:
        db.execute("DELETE FROM receipts")
    assert "receipt_missing" in findings(cordon, "job")


LOG_EDITS = {
    "edited": (lambda a: [*a[:2], a[2].replace(b"Denied", b"Allowed"), *a[3:]], "audit_edited"),
    "first edited": (lambda a: [a[0].replace(b'"sh"', b'"ls"'), *a[1:]], "audit_edited"),
    "first dropped": (lambda a: a[1:], "audit_missing"),
    "dropped": (lambda a: [a[0], *a[2:]], "audit_order"),
    "reordered": (lambda a: [a[0], a[2], a[1], *a[3:]], "audit_order"),
    "repeated": (lambda a: [*a, a[-1]], "audit_order"),
    "added": (lambda a: [b'{"class_uid":1001}\n', *a], "audit_edited"),
    "last dropped": (lambda a: a[:-1], "audit_truncated"),
    "cut in a line": (lambda a: [*a[:-1], a[-1][:-9]], "audit_truncated"),
    "emptied": (lambda _: [], "audit_truncated"),
}


@pytest.mark.parametrize("state", ["running", "stopped"])
def test_a_changed_audit_event_is_found(cordon, state):
    cordon.detach("job")
    cordon.exec("job", REFUSALS.format(3))
    if state == "stopped":
        cordon("stop", "job")
    log = audit_files(cordon, "job")[0]
    original = log.read_bytes()
    for name, (edit, finding) in LOG_EDITS.items():
        log.write_bytes(b"".join(edit(original.splitlines(keepends=True))))
        assert finding in findings(cordon, "job"), name
    log.write_bytes(original)
    verify(cordon, "job")
    log.unlink()
    assert findings(cordon, "job") == {"audit_truncated"}


def test_starting_again_does_not_cover_a_truncation_up(cordon):
    cordon.sh(REFUSALS.format(3), "--name", "job")
    log = audit_files(cordon, "job")[0]
    log.write_bytes(log.read_bytes().splitlines(keepends=True)[0])
    cordon("start", "--attach", "job")
    assert findings(cordon, "job") == {"audit_rewritten"}


def test_the_chain_goes_on_after_a_killed_supervisor_and_the_nodes_own_events(cordon):
    cordon.detach("job")
    log = audit_files(cordon, "job")[0]
    kill(cordon.inspect("job")["supervisor_pid"])
    cordon("wait", "job", code=None)
    with log.open("ab") as torn:
        torn.write(b'{"class_uid":40')
    assert cordon("receipts", "job", "--json").json()[-1]["audit"]["observed"]
    cordon("hold", "job")
    cordon("release", "job")
    assert verify(cordon, "job")["audit"]["events"] == 3
    whole = log.read_bytes()
    log.write_bytes(b"".join(whole.splitlines(keepends=True)[:-1]))
    assert findings(cordon, "job") == {"audit_truncated"}
    log.write_bytes(whole)
    cordon("start", "job")
    verify(cordon, "job")
    assert [event["metadata"]["sequence"] for event in cordon.audit("job")] == [1, 2, 3, 4]


def test_revisions_and_holds_are_shown(cordon):
    cordon.detach("job")
    cordon("allow", "job", "api.example.test")
    cordon("hold", "job", "--reason", "look\x1b[2J")
    assert cordon("ps").out.splitlines()[1].split()[:3] == ["job", "held", "2"]
    assert "look\\x1b[2J" in cordon("inspect", "job").out
    shown = cordon("receipts", "job").out
    assert all(text in shown for text in ("replaces", "widens", "api.example.test", "hold"))
    assert verify(cordon, "job")["receipts"]["signed"] == 3


# Exports


def test_an_export_verifies_where_there_is_no_state(cordon):
    run_twice(cordon)
    key = verify(cordon, "job", "--export", "proof")["key"]
    assert verify(cordon, "--from", "proof")["signer"] == "this_node"
    cordon("node", "stop")
    away = elsewhere(cordon)
    assert verify(cordon, "--from", "proof", "--key", key, env=away)["signer"] == "given"
    report = cordon("receipts", "--from", "proof", "--verify", "--json", env=away, code=1).json()
    assert [finding["code"] for finding in report["findings"]] == ["signer_unknown"]
    text = cordon.read("proof")
    cordon.write("key", f"\ufeff {key.upper()}\r\n")
    untidy = ("\ufeff" + text.replace("\n", " \r\n\r\n")).encode()
    verify(cordon, "--from", "-", "--key", "key", input=untidy, env=away)
    assert findings(cordon, "other", "--from", "proof") == {"foreign_sandbox"}
    assert list(cordon.outside.iterdir()) == []
    eventually(lambda: not cordon.processes(), "no node to run")


def test_no_line_of_an_export_can_go_or_move(cordon):
    run_twice(cordon)
    lines = cordon("receipts", "job", "--export", "-").stdout.splitlines(keepends=True)
    verify(cordon, "--from", "-", input=b"".join(lines))
    edits = [[lines[0].replace(b"stopped", b"running"), *lines[1:]], lines + lines[1:2]]
    for at in range(1, len(lines)):
        edits += [lines[:at], lines[:at] + lines[at + 1 :]]
        edits += [[*lines[: at - 1], lines[at], lines[at - 1], *lines[at + 1 :]]] * (at > 1)
    for edit in edits:
        assert findings(cordon, "--from", "-", input=b"".join(edit))


def test_an_export_under_another_key_does_not_pass_as_this_nodes(cordon):
    cordon.sh("true", "--name", "job")
    ours, away = verify(cordon, "job")["key"], elsewhere(cordon)
    try:
        cordon.sh("true", "--name", "job", env=away)
        theirs = verify(cordon, "job", "--export", "proof", env=away)["key"]
    finally:
        cordon("node", "stop", env=away)
    assert findings(cordon, "--from", "proof") == {"foreign_key"}
    assert findings(cordon, "--from", "proof", "--key", ours, env=away) == {"foreign_key"}
    verify(cordon, "--from", "proof", "--key", theirs)
    cordon.write("proof", cordon.read("proof").replace(theirs, ours))
    assert {"receipt_edited", "export_edited"} <= findings(cordon, "--from", "proof")


def test_bad_input_gets_a_typed_error(cordon):
    cordon.sh("true", "--name", "job")
    cordon.write("kept", "precious")
    cordon.write("empty", "")
    cordon.write("newer", '{"format": "cordon-receipts", "version": 2}')
    for words, code in {
        "--verify": "usage",
        "job --key x": "usage",
        "--from kept --export x": "usage",
        "absent --export kept": "not_found",
        "job --export absent/file": "output_failed",
        "job --export /dev/full": "output_failed",
        "job --verify --key ed25519:12": "key_invalid",
        "--from absent": "input_failed",
        "--from .": "input_failed",
        "--from kept": "export_invalid",
        "--from empty": "export_invalid",
        "--from /dev/zero": "export_invalid",
        "--from newer": "export_too_new",
    }.items():
        assert (
            cordon("receipts", *words.split(), "--json", code=125).json()["error"]["code"] == code
        )
    assert cordon.read("kept") == "precious"


# The previous release, and the key


def test_the_previous_releases_record_is_reported_as_unsigned(cordon):
    cordon.sh(REFUSALS.format(2), "--name", "job")
    make_previous_release(cordon)
    report = verify(cordon, "job")
    assert (report["receipts"], report["audit"]["unchained"]) == ({"signed": 0, "unsigned": 2}, 3)
    shown = cordon("receipts", "job", "--verify").out
    assert "unsigned" in shown
    assert "verified" not in shown
    cordon("start", "--attach", "job")
    assert verify(cordon, "job")["receipts"] == {"signed": 2, "unsigned": 2}
    with database(cordon) as db:
        db.execute(
            "UPDATE receipts SET receipt = json_set(receipt, '$.time', 1) WHERE seq = ?", (FIRST,)
        )
    assert findings(cordon, "job") == {"receipt_edited"}


def test_a_signed_record_cannot_pass_as_the_previous_releases(cordon):
    run_twice(cordon)
    unsign(cordon)
    assert {"head_missing", "receipt_edited", "audit_edited"} <= findings(cordon, "job")


def test_a_damaged_key_is_kept_and_a_new_one_vouches_for_nothing_old(cordon):
    run_twice(cordon)
    key = cordon.state / "node.key"
    assert key.stat().st_mode & 0o077 == 0
    cordon("node", "stop")
    damaged = key.read_bytes()[:-9]
    key.write_bytes(damaged)
    assert "key_unusable" in cordon.sh("touch ran", code=125).err
    assert key.read_bytes() == damaged
    assert not (cordon.project / "ran").exists()
    key.unlink()
    cordon.sh("true", "--name", "new")
    verify(cordon, "new")
    assert {"head_missing", "receipt_edited"} <= findings(cordon, "job")


# Rotation


@pytest.fixture
def small_budget(cordon):
    cordon.write(cordon.config / "node.yaml", "audit_budget: 64Ki\n")


@pytest.mark.usefixtures("small_budget")
def test_the_log_rotates_within_its_budget_while_the_node_is_down(cordon):
    wait = "until test -e go; do sleep 0.02; done"
    cordon.detach("job", script=f"{wait}; {REFUSALS.format(400)}; touch done; exec sleep 300")
    files = audit_files(cordon, "job")
    kill_node(cordon)
    cordon.write("go", "")
    eventually((cordon.project / "done").exists, "the refusals")
    cordon.exec("job", "true")  # allowed, so it was recorded
    assert BUDGET / 3 < sum(file.stat().st_size for file in files) <= BUDGET
    events, audit = cordon.audit("job"), verify(cordon, "job")["audit"]
    assert audit["rotated_out"] > 300
    assert [event["metadata"]["sequence"] for event in events] == [
        audit["rotated_out"] + 1 + i for i in range(audit["events"])
    ]
    assert "Rotate" in {event["activity_name"] for event in events}
    if OCSF_CHECK.exists():
        subprocess.run(
            [sys.executable, OCSF_CHECK], input=cordon("audit", "job").stdout, check=True
        )


@pytest.mark.usefixtures("small_budget")
def test_rotation_is_told_from_tampering(cordon):
    cordon.sh(REFUSALS.format(200), "--name", "job")
    cordon("start", "--attach", "job")
    assert "dropped by rotation" in cordon("receipts", "job", "--verify").out
    (older,) = (file for file in audit_files(cordon, "job") if b'"Rotate"' in file.read_bytes())
    lines = older.read_bytes().splitlines(keepends=True)
    for kept, finding in [
        (lines[1:], "audit_missing"),
        (lines[-1:], "audit_missing"),
        ([], "audit_missing"),
        ([lines[0].replace(b"Denied", b"Allowed"), *lines[1:]], "audit_edited"),
    ]:
        older.write_bytes(b"".join(kept))
        assert findings(cordon, "job") == {finding}


@pytest.mark.usefixtures("small_budget")
def test_following_goes_on_across_rotations(cordon):
    cordon.detach("job")
    seen = cordon.write(cordon.outside / "seen", "")
    with seen.open("wb") as output:
        follower = cordon.start("audit", "-f", "job", stdout=output)
    for turn in range(8):
        cordon.exec("job", REFUSALS.format(20).replace("h$i", f"t{turn}h$i"))
        eventually(lambda last=f"t{turn}h20": last in seen.read_text(), "the follower")
    cordon("stop", "job")
    cordon.finish(follower)
    events = [json.loads(line) for line in seen.read_text().splitlines()]
    assert [event["metadata"]["sequence"] for event in events] == list(range(1, len(events) + 1))
    assert sum(event["activity_name"] == "Rotate" for event in events) >= 3


def test_no_request_is_refused_for_the_logs_size(cordon, website):
    site = website()
    cordon.write(cordon.config / "node.yaml", "audit_budget: 64Ki\nhosts: {a.test: 127.0.0.1}\n")
    endpoint = {"host": "a.test", "port": site.port, "protocol": "rest", "access": "full"}
    policy = cordon.policy(json.dumps({"network_policies": {"a": {"endpoints": [endpoint]}}}))
    urls = f"'a.test:{site.port}/hello?[1-300]'"
    curl = f"curl -sZ --parallel-max 4 -o /dev/null -w '%{{http_code}} ' {urls}"
    assert cordon.sh(curl, "--name", "job", *policy).out.split() == ["200"] * 300
    audit = verify(cordon, "job")["audit"]
    assert audit["events"] < 70 < 300 < audit["events"] + audit["rotated_out"]


def test_the_budget_is_a_size_within_bounds(cordon):
    settings = cordon.config / "node.yaml"
    for good in ("65536", "64 KiB", "256mi", "1024Gi"):
        cordon.write(settings, f"audit_budget: {good}\n")
        cordon("policy", "compile")
    for bad in ("63Ki", "1025Gi", "1.5Gi", "10MB", "-1", "Gi", "[1Gi]", "17179869185Gi"):
        cordon.write(settings, f"audit_budget: {bad}\n")
        assert "node.yaml:1:15" in cordon("policy", "compile", code=125).err
