"""Policy files, their errors, and the one digest."""

import hashlib
import json
import os
import signal
from pathlib import Path

import pytest

from harness.cordon import eventually, is_alive, read_line

ENDPOINT = "network_policies:\n  api:\n    endpoints:\n      - "

# The text, the line and column at fault, and a word that the message or the hint must hold.
MISTAKES = {
    "unknown key": ("version: 1\nfilesystem_polcy: {}\n", 2, 1, "filesystem_policy"),
    "unknown nested key": ("filesystem_policy:\n  readonly: [/usr]\n", 2, 3, "read_only"),
    "repeated key": ("profile: read-only\nversion: 1\nprofile: read-only\n", 3, 1, "profile"),
    "wrong type": ("filesystem_policy:\n  read_only: {a: b}\n", 2, 14, "list"),
    "misspelt value": ("profile: read_onyl\n", 1, 10, "read-only"),
    "version": ("version: 2\n", 1, 10, "version"),
    "port": (ENDPOINT + "{host: a.example.test, port: 70000}\n", 4, 38, "65535"),
    "bare wildcard": (ENDPOINT + "{host: '*', port: 443}\n", 4, 16, "*"),
    "writable root": ("filesystem_policy:\n  read_write: [/]\n", 2, 16, "/"),
    "root user": ("process:\n  run_as_user: 0\n", 2, 16, "sandbox"),
    "contradiction": ("filesystem_policy:\n  read_only: [/a]\n  read_write: [/a]\n", 3, 16, "/a"),
    "tab": ("filesystem_policy:\n\tdeny: [./a]\n", 2, 1, "tab"),
}
UNSUPPORTED = {
    "protocol": ENDPOINT + "{host: a.example.test, port: 443, protocol: sql, access: full}",
}


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def compiled(cordon, *flags, **options):
    return cordon("policy", "compile", "--json", *flags, "--", "true", **options).out


def error_of(result):
    return json.loads(result.stdout or result.stderr)["error"]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_located_and_check_agrees_with_run(cordon, mistake):
    text, line, column, word = MISTAKES[mistake]
    cordon.write("bad.yaml", text.encode())
    error = error_of(cordon("policy", "check", "bad.yaml", "--json", code=1))
    assert (Path(error["file"]).name, error["line"], error["column"]) == ("bad.yaml", line, column)
    assert word in error["message"] + error["hint"]
    assert error["hint"]

    refused = cordon.sh("echo ran", "--policy", "bad.yaml", code=125)
    assert f"bad.yaml:{line}:{column}" in refused.err
    assert error["code"] in refused.err
    assert refused.out == ""


@pytest.mark.parametrize("key", UNSUPPORTED)
def test_what_is_not_enforced_is_refused(cordon, key):
    result = cordon.sh("echo ran", *cordon.policy(UNSUPPORTED[key]), code=125)
    assert "policy_unsupported" in result.err
    assert result.out == ""


@pytest.mark.parametrize("path", ["cordon.yaml", "policy.yaml", "node.yaml"])
def test_a_broken_file_that_cordon_finds_stops_the_launch(cordon, path):
    cordon.write(path if path == "cordon.yaml" else cordon.config / path, "nonsense: 1\n")
    assert f"{path}:1:1" in cordon.sh("true", code=125).err


@pytest.mark.parametrize(
    "text",
    [b"[" * 100000, b"\xff\xfe\x00" * 10, b"a: &a [*a]", b"# " + b"x" * (64 << 20)],
    ids=["deep", "binary", "recursive", "huge"],
)
def test_a_hostile_file_gets_an_error_and_the_node_lives(cordon, text):
    cordon("node", "start")
    node = cordon.node_pid()
    cordon.write("bad.yaml", text)
    assert "bad.yaml" in cordon.sh("true", "--policy", "bad.yaml", code=125).err
    assert cordon.node_pid() == node


def test_equal_meaning_gives_equal_bytes(cordon):
    plain = """
        version: 1
        filesystem_policy:
          deny: [./a, ./b]
        network_policies:
          api:
            endpoints:
              - {host: api.example.test, ports: [80, 443]}
    """
    other = (
        "\ufeff# saved on Windows\r\n"
        "network_policies: {api: {endpoints: [{ports: [443, 80], host: API.Example.Test.}]}}\r\n"
        "profile: workspace-write  \r\n"
        f"filesystem_policy: {{include_workdir: true, deny: ['./b/', {cordon.project}/a]}}\r\n"
    )
    saved = cordon.write(cordon.outside / "other.yaml", other.encode())
    cordon("policy", "check", saved)
    expected = compiled(cordon, *cordon.policy(plain))
    assert compiled(cordon, "--policy", saved) == expected
    assert compiled(cordon, *cordon.policy(plain.replace("443", "444"))) != expected


def test_a_policy_can_come_from_a_pipe(cordon):
    cordon.host("cordon run --policy <(echo 'profile: read-only') -- sh -c '! touch new'")


def test_compile_starts_nothing_and_shows_what_run_enforces(cordon):
    flags = ["--allow", "api.example.test", "--profile", "read-only"]
    preview = compiled(cordon, *flags)
    assert cordon("ps", "--all", "--json").json() == []
    cordon("run", "--name", "job", *flags, "--", "true")
    stored = Path(cordon.inspect("job")["policy"]["file"]).read_bytes()
    assert preview.encode() == stored == cordon("policy", "show", "job", "--json").stdout


def test_the_hashed_bytes_are_canonical_and_hold_the_baseline(cordon):
    cordon.sh("true", "--name", "job")
    stored = Path(cordon.inspect("job")["policy"]["file"]).read_bytes()
    policy = json.loads(stored)
    assert stored == json.dumps(policy, sort_keys=True, separators=(",", ":")).encode()
    assert "/usr" in policy["filesystem_policy"]["read_only"]
    assert str(cordon.project) in policy["filesystem_policy"]["read_write"]


def test_one_digest_from_first_sight_to_the_last_receipt(cordon):
    cordon("node", "start")
    run = cordon.start("run", "--name", "job", "--allow", "api.example.test", "--", "cat")
    seen = []
    for _ in range(2000):
        answer = cordon("inspect", "job", "--json", code=None)
        seen += [answer.json()] if answer.code == 0 else []
        if seen and seen[-1]["enforced"]["status"] == "loaded":
            break
    assert seen[-1]["enforced"]["status"] == "loaded"
    cordon.finish(run)
    cordon("node", "stop")
    seen.append(cordon.inspect("job"))

    file = seen[0]["policy"]["file"]
    expected = "sha256:" + cordon.command(["sha256sum", file]).out.split()[0]
    assert {view[part]["digest"] for view in seen for part in ("policy", "enforced")} == {expected}
    receipts = cordon("receipts", "job", "--json").json()
    assert [(r["kind"], r["policy_digest"]) for r in receipts] == [
        ("launch", expected),
        ("end", expected),
    ]


def test_the_launch_receipt_survives_the_node_dying_as_the_workload_starts(cordon):
    cordon("node", "start")
    node = cordon.node_pid()
    read_line(cordon.start("run", "--name", "job", "--", "sh", "-c", "echo; exec cat"))
    os.kill(node, signal.SIGKILL)
    eventually(lambda: not is_alive(node), "the node to end")
    (receipt,) = cordon("receipts", "job", "--json").json()
    stored = Path(cordon.inspect("job")["policy"]["file"]).read_bytes()
    assert (receipt["kind"], receipt["policy_digest"]) == ("launch", digest_of(stored))
    assert receipt["protections"]


def test_an_edit_to_the_authored_file_changes_no_running_sandbox(cordon):
    cordon.write(".env", "secret")
    authored = cordon.write("mine.yaml", "filesystem_policy: {deny: [./.env]}\n")
    cordon.detach("job", "--policy", authored)
    cordon.write(authored, "version: 1\n")
    assert not cordon.succeeds("job", "cat .env")
    cordon.sh("cat .env", "--policy", authored)


def test_a_found_cordon_yaml_narrows_but_does_not_widen(cordon):
    note = cordon.write(cordon.outside / "note", "x")
    cordon.write(".env", "secret")
    cordon.write("cordon.yaml", f"filesystem_policy: {{deny: [./.env], read_only: [{note}]}}\n")
    found = cordon.sh(f"if cat .env || cat {note}; then exit 9; fi")
    assert "--policy" in found.err
    cordon.sh(f"cat {note}; ! cat .env", "--policy", "cordon.yaml")


def test_layers_unite(cordon):
    one, two = (cordon.write(cordon.outside / name, name) for name in ("one", "two"))
    cordon.write(".env", "secret")
    workspace = f"filesystem_policy: {{read_only: [{one}], deny: [{cordon.project}/.env]}}\n"
    cordon.write(cordon.config / "policy.yaml", workspace)
    flags = cordon.policy(f"filesystem_policy: {{read_only: [{two}, ./.env]}}")
    assert cordon.sh(f"cat {one} {two}; ! cat .env", *flags).out == "onetwo"


def test_the_process_section_chooses_the_user(cordon):
    flags = cordon.policy("process: {run_as_user: 1234, run_as_group: 2345}")
    assert cordon.sh("touch new; id -u; id -g", *flags).out.split() == ["1234", "2345"]
    assert (cordon.project / "new").stat().st_uid == cordon.account.uid


def test_nothing_runs_unless_its_receipt_is_stored(cordon):
    cordon.sh("touch first")
    state = cordon("node", "status", "--json").json()["state"]
    refuse = "CREATE TRIGGER full BEFORE INSERT ON receipts BEGIN SELECT RAISE(FAIL, 'full'); END"
    edit = f"import sqlite3, sys; sqlite3.connect('{state}/cordon.db').execute(sys.argv[1])"
    cordon("ps")  # so that the first one's end is stored
    cordon.command(["python3", "-ISc", edit, refuse])
    assert "store_failed" in cordon.sh("touch second", code=125).err
    assert len(cordon("ps", "-a", "--json").json()) == 1
    assert [name for name in ("first", "second") if (cordon.project / name).exists()] == ["first"]
