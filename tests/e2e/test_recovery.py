"""What the next node makes of whatever the last one left."""

import os
import shutil
import time
from pathlib import Path

import pytest

from harness.cordon import eventually, is_alive, read_line
from harness.state import (
    digest_of,
    hosts_policy,
    kill,
    kill_node,
    reaches,
    receipts,
    sql,
    stored,
    suspended,
)


def attached(cordon, *flags):
    run = cordon.start("run", "--name", "job", *flags, "--", "sh", "-c", "echo; exec sleep 300")
    read_line(run)
    return run


def test_run_keeps_its_terminal_and_its_policy_with_no_node(cordon, terminal, website):
    allowed, refused = website(), website()
    flags = ["--name", "job", "--policy", hosts_policy(cordon, allowed.port)]
    run = terminal(cordon.program, "run", *flags, "--", "sh", "-c", "echo up; exec sh")
    run.expect("up")
    kill_node(cordon)
    for site, status in ((allowed, "0"), (refused, "7")):
        run.type(f"curl -sf host.cordon.internal:{site.port}/hello; echo status=$?\n")
        run.expect(f"status={status}")
    cordon("allow", "job", f"host.cordon.internal:{refused.port}")
    run.type(f"curl -sf host.cordon.internal:{refused.port}/hello; exit 3\n")
    run.expect("\n.*hello\r")
    assert run.wait() == 3


@pytest.mark.parametrize("node", ["running", "dead"])
def test_the_end_receipt_has_usage_the_audit_head_and_proof_of_cleanup(cordon, node):
    script = "setsid sleep 300 & echo; read x; python3 -c 'bytearray(b\"x\") * 50_000_000'; exit 4"
    run = cordon.start("run", "--name", "job", "--", "sh", "-c", script)
    read_line(run)
    if node == "dead":
        kill_node(cordon)
    cordon.finish(run, input=b"\n", code=4)
    end = receipts(cordon, "job")[-1]
    assert (end["kind"], end["reason"], end["code"]) == ("end", "exit", 4)
    assert end["usage"]["peak_memory_bytes"] > 50_000_000
    assert end["audit"]
    assert end["cleanup"]["clean"]
    assert end["cleanup"]["processes"] == (None if "place" in end else 0)  # a driver counts none
    cordon("receipts", "job", "--verify")


def test_a_record_whose_sandbox_is_gone_is_closed(cordon):
    cordon.detach("job")
    supervisor = cordon.inspect("job")["supervisor_pid"]
    kill_node(cordon)
    kill(supervisor)
    assert cordon("ps", "--json").json() == []
    end = receipts(cordon, "job")[-1]
    assert (end["reason"], end["cleanup"]["clean"]) == ("lost", True)
    cordon("receipts", "job", "--verify")
    cordon("start", "job")


def mark_stopped(cordon):
    record = "json_set(record, '$.state', 'stopped')"
    sql(cordon, f"UPDATE sandboxes SET running = 0, record = {record} WHERE name = 'job'")


def remove_record(cordon):
    sql(cordon, "DELETE FROM sandboxes WHERE name = 'job'")


def remove_socket(cordon):
    Path(stored(cordon, "job")["policy"]["file"]).with_name("control.sock").unlink()


@pytest.mark.parametrize("disown", [mark_stopped, remove_record, remove_socket])
def test_an_orphan_is_ended_with_a_receipt(cordon, disown):
    run = attached(cordon)
    cordon.detach("other")
    digest = cordon.inspect("job")["policy"]["digest"]
    kill_node(cordon)
    disown(cordon)
    assert [sandbox["name"] for sandbox in cordon("ps", "--json").json()] == ["other"]
    assert cordon.finish(run, code=None).code != 0
    assert cordon.inspect("job")["end"]["reason"] == "orphan"
    end = receipts(cordon, "job")[-1]
    assert (end["kind"], end["reason"], end["policy_digest"]) == ("end", "orphan", digest)
    cordon.exec("other", "true")
    cordon("rm", "job")


@pytest.mark.parametrize("lost", ["cordon.db*", "*.*"], ids=["database", "key too"])
def test_every_sandbox_is_an_orphan_to_a_new_database(cordon, lost):
    run = attached(cordon)
    kill_node(cordon)
    for file in cordon.state.glob(lost):
        file.unlink()
    (orphan,) = cordon("ps", "--all", "--json").json()
    cordon.finish(run, code=125)
    assert orphan["end"]["reason"] == "orphan"
    assert cordon("start", orphan["name"], code=125).err
    cordon("inspect", orphan["name"])
    cordon("receipts", orphan["name"], "--verify", code=1)  # its launch is lost


def test_the_files_that_a_killed_node_had_ready_are_removed(cordon):
    cordon.sh("true", "--name", "job")
    cordon("wait", "job")
    own = Path(stored(cordon, "job")["policy"]["file"]).parent
    eventually(lambda: len(list(own.parent.glob("*/control.sock"))) == 2, "the next one's files")
    (ready,) = set(own.parent.iterdir()) - {own}
    kill_node(cordon)
    for name in ("policy.json", "audit.jsonl"):  # as a power cut may leave them
        (own / name).write_text("")
    shutil.rmtree(own / "home")
    cordon("ps")
    assert own.exists()
    assert not ready.exists()


def test_no_launch_that_a_killed_node_had_begun_leaves_files(cordon):
    for attempt in range(24):
        cordon("node", "start")
        node = cordon.node_pid()
        run = cordon.start("run", "-d", "--", "true")
        time.sleep(attempt / 2000)
        kill(node)
        cordon.finish(run, code=None)
    eventually(lambda: cordon("ps", "--json").json() == [], "the ends")
    cordon("rm", "--stopped")
    cordon("node", "stop")
    eventually(lambda: not cordon.processes(), "Cordon's processes to leave")
    assert os.listdir(cordon.state / "sandboxes") == []


@pytest.mark.parametrize("stored_first", [True, False])
def test_unclaimed_files_are_kept_only_if_their_launch_was_stored(cordon, stored_first):
    cordon.sh("true", "--name", "job")
    cordon("wait", "job")
    own = Path(stored(cordon, "job")["policy"]["file"]).parent
    kill_node(cordon)
    own.chmod(0o1700)
    if not stored_first:
        remove_record(cordon)
    cordon("ps")
    assert own.exists() == stored_first
    assert not stored_first or own.stat().st_mode & 0o7777 == 0o700


def test_the_files_of_a_sandbox_that_has_run_outlast_its_record(cordon):
    cordon.sh("echo mine > ~/notes", "--name", "job")
    cordon("wait", "job")
    own = Path(stored(cordon, "job")["policy"]["file"]).parent
    kill_node(cordon)
    remove_record(cordon)
    cordon("ps")
    assert (own / "home/notes").read_text() == "mine\n"


def test_orphans_are_found_among_many_directories(cordon):
    run = attached(cordon)
    kill_node(cordon)
    remove_record(cordon)
    for number in range(10_000):
        cordon.account.mkdir(cordon.state / f"sandboxes/{number:012x}")
    cordon("node", "start")
    assert "orphaned" in cordon.finish(run, code=125).err
    assert receipts(cordon, "job")[-1]["reason"] == "orphan"


@pytest.mark.parametrize("step", ["staged", "committed", "installed"])
def test_a_crash_within_a_revision_gives_one_policy_or_the_other(cordon, website, step):
    site = website()
    cordon.detach("job")
    before = cordon.inspect("job")
    file = Path(before["policy"]["file"])
    staged, previous = file.with_name("policy.next"), file.with_name("policy.previous")
    if step == "staged":
        kill_node(cordon)
        cordon.write(staged, file.read_text().replace("{", "{ ", 1))
    else:
        with suspended(before["supervisor_pid"]):
            cordon.start("allow", "job", f"host.cordon.internal:{site.port}")
            eventually(lambda: previous.exists() and not staged.exists(), "the new file")
            kill_node(cordon)
    if step == "committed":
        os.replace(file, staged)
        shutil.move(previous, file)

    eventually(lambda: cordon.inspect("job")["enforced"]["status"] == "loaded", "the load")
    after = cordon.inspect("job")
    assert after["enforced"]["digest"] == after["policy"]["digest"] == digest_of(file)
    assert reaches(cordon, "job", site.port) == (step != "staged")
    assert is_alive(before["supervisor_pid"])
    cordon("receipts", "job", "--verify")


def test_a_suspended_supervisor_is_neither_lost_nor_in_the_way(cordon):
    cordon.detach("job")
    supervisor = cordon.inspect("job")["supervisor_pid"]
    kill_node(cordon)
    with suspended(supervisor):
        cordon.sh("true")
        assert [sandbox["name"] for sandbox in cordon("ps", "--json").json()] == ["job"]
    cordon.exec("job", "true")
