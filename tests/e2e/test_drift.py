"""A policy that changed behind the node's back stops its sandbox, and is never adopted."""

import os
import shutil
import socket
import struct
import time
from pathlib import Path

import pytest

from harness.cordon import eventually, is_alive, read_line
from harness.state import (
    digest_of,
    error_of,
    hosts_policy,
    kill_node,
    reaches,
    receipts,
    sql,
    suspended,
)

GOOD, EVIL = "good.example.test", "evil.example.test"
DETECTION_FINDING = 2004
SUPERVISOR_PROVE, SUPERVISOR_RELOAD = 10, 11
WATCHED = 0.6  # seconds after which the node has made every comparison that it had in mind


class Job:
    def __init__(self, cordon):
        self.cordon = cordon
        flags = ["--name", "job", "--allow", GOOD]
        self.run = cordon.start("run", *flags, "--", "sh", "-c", "echo; exec sleep 300")
        read_line(self.run)
        record = cordon.inspect("job")
        self.file, self.digest = Path(record["policy"]["file"]), record["policy"]["digest"]
        self.supervisor = record["supervisor_pid"]
        self.text = self.file.read_text()
        self.forged = cordon.write(cordon.outside / "forged", self.text.replace(GOOD, EVIL))

    def replace_in(self, table, column, old, new):
        sql(self.cordon, f"UPDATE {table} SET {column} = replace({column}, ?, ?)", old, new)

    def connect(self):
        directory = os.open(self.file.parent, os.O_PATH)
        control = socket.socket(socket.AF_UNIX)
        control.connect(f"/proc/self/fd/{directory}/control.sock")
        os.close(directory)
        return control

    def assert_stopped_for_drift(self):
        """Nothing asks the node until the workload has been ended."""
        assert "drift" in self.cordon.finish(self.run, code=125, timeout=20).err
        assert self.cordon.inspect("job")["end"]["reason"] == "drift"
        last = receipts(self.cordon, "job")[-1]
        assert (last["kind"], last["reason"]) == ("end", "drift")
        findings = [e for e in self.cordon.audit("job") if e["class_uid"] == DETECTION_FINDING]
        assert len(findings) == 1
        return last

    def assert_not_adopted(self):
        if self.cordon("start", "job", code=None).code == 0:
            assert self.cordon.inspect("job")["enforced"]["digest"] == self.digest
            assert self.cordon.inspect("job")["command"][-1].endswith("sleep 300")
        if self.cordon("allow", "job", "more.example.test", code=None).code == 0:
            assert EVIL not in self.cordon("policy", "show", "job").out


def edit_file(job):
    job.file.write_text(job.forged.read_text())


def edit_file_and_record(job):
    job.replace_in("sandboxes", "record", job.digest, digest_of(job.forged))
    edit_file(job)


def edit_everything(job):
    job.replace_in("receipts", "receipt", job.digest, digest_of(job.forged))
    edit_file_and_record(job)


def link_file(job):
    shutil.copy(job.file, job.forged)
    job.file.with_name("link").symlink_to(job.forged)
    job.file.with_name("link").replace(job.file)


TAMPERING = {
    "edit": edit_file,
    "remove": lambda job: job.file.unlink(),
    "replace": lambda job: shutil.move(job.forged, job.file),
    "link": link_file,
    "record": lambda job: job.replace_in("sandboxes", "record", job.digest, digest_of(job.forged)),
    "inputs": lambda job: job.replace_in("sandboxes", "recipe", GOOD, EVIL),
    "identity": lambda job: job.replace_in("sandboxes", "record", "sandbox/job", "sandbox/admin"),
    "command": lambda job: job.replace_in("sandboxes", "record", "sleep 300", "sleep 301"),
    "file-and-record": edit_file_and_record,
    "everything": edit_everything,
}


@pytest.mark.parametrize("node", ["watching", "dead"])
@pytest.mark.parametrize("how", TAMPERING)
def test_a_change_to_what_is_stored_stops_the_sandbox(cordon, how, node):
    job = Job(cordon)
    if node == "dead":
        kill_node(cordon)
    else:
        time.sleep(WATCHED)
    TAMPERING[how](job)
    if node == "dead":
        assert cordon("ps", "--json").json() == []
    last = job.assert_stopped_for_drift()
    assert last["policy_digest"] == job.digest
    job.assert_not_adopted()


@pytest.mark.parametrize("revised", [False, True])
@pytest.mark.parametrize("how", ["edit", "remove", "replace", "link"])
def test_the_supervisor_watches_the_file_while_no_node_runs(cordon, how, revised):
    job = Job(cordon)
    if revised:
        cordon("allow", "job", "more.example.test")
    kill_node(cordon)
    TAMPERING[how](job)
    job.assert_stopped_for_drift()


def test_the_supervisors_watch_raises_no_false_alarm(cordon):
    job = Job(cordon)
    for host in ("one", "two", "three"):
        cordon("allow", "job", f"{host}.example.test")
    cordon.write(job.forged, job.file.read_bytes()).replace(job.file)
    time.sleep(WATCHED)
    kill_node(cordon)
    job.file.touch()
    job.file.chmod(0o400)
    time.sleep(2 * WATCHED)
    assert cordon.succeeds("job", "true")


def test_drift_is_stopped_within_a_second(cordon):
    """The best of three, as the machine may be busy. The first edit comes before the watch."""
    delays = []
    for pause in (0, WATCHED, WATCHED):
        job = Job(cordon)
        time.sleep(pause)
        began = time.monotonic()
        edit_file(job)
        job.run.wait(20)
        delays.append(time.monotonic() - began)
        cordon("rm", "job")
    assert min(delays) < 1


@pytest.mark.parametrize("account", ["user"], indirect=True)
@pytest.mark.parametrize("limit", ["instances", "watches"])
def test_drift_is_found_where_inotify_is_used_up(cordon, limit):
    """The limit is that of a user namespace made for the node."""
    script = f"echo 0 > /proc/sys/user/max_inotify_{limit} && cordon node start"
    unshare = ["unshare", "--user", "--map-current-user", "--keep-caps"]
    if cordon.command([*unshare, "sh", "-c", script], code=None).code:
        pytest.skip("a user namespace's limits cannot be set here")
    job = Job(cordon)
    time.sleep(WATCHED)
    edit_file(job)
    job.assert_stopped_for_drift()
    assert (cordon.state / "node.log").read_text().count("cannot watch") == 1


def test_a_removed_record_is_drift(cordon):
    job = Job(cordon)
    sql(cordon, "DELETE FROM sandboxes")
    job.assert_stopped_for_drift()


def test_a_record_that_is_hidden_from_ps_is_drift(cordon):
    job = Job(cordon)
    sql(cordon, "UPDATE sandboxes SET running = 0")
    job.assert_stopped_for_drift()


@pytest.mark.parametrize(("column", "old"), [("record", "sleep 300"), ("recipe", GOOD)])
def test_an_edit_to_a_stopped_sandbox_is_a_finding_until_it_is_undone(cordon, column, old):
    job = Job(cordon)
    cordon("stop", "job")
    job.replace_in("sandboxes", column, old, EVIL)
    assert "record_edited" in cordon("receipts", "job", "--verify", code=1).out
    job.replace_in("sandboxes", column, EVIL, old)
    cordon("receipts", "job", "--verify")
    cordon("start", "job")


@pytest.mark.parametrize("wrong", ["", "..", "another's"])
def test_removing_an_edited_record_takes_nothing_else(cordon, wrong):
    job = Job(cordon)
    cordon.sh("true", "--name", "other")
    cordon("wait", "other")
    edit = "UPDATE sandboxes SET record = json_set(record, '$.id', ?) WHERE name = 'other'"
    sql(cordon, edit, job.file.parent.name if wrong == "another's" else wrong)
    cordon("rm", "other")
    assert [record["name"] for record in cordon("ps", "-a", "--json").json()] == ["job"]
    assert job.file.exists()
    assert cordon.succeeds("job", "true")
    cordon("rm", "-f", "job")
    assert not job.file.parent.exists()


def test_an_edit_that_goes_around_sqlite_is_drift(cordon):
    job = Job(cordon)
    cordon("node", "stop")  # which moves the log into the database
    cordon("node", "start")
    time.sleep(WATCHED)
    with (cordon.state / "cordon.db").open("r+b") as database:
        edited = database.read().replace(GOOD.encode(), EVIL.encode())
        database.seek(0)
        database.write(edited)
    job.assert_stopped_for_drift()
    job.assert_not_adopted()


def test_a_removed_database_is_drift(cordon):
    job = Job(cordon)
    for file in cordon.state.glob("cordon.db*"):
        file.unlink()
    assert "drift" in cordon.finish(job.run, code=125).err


def test_a_hold_cannot_be_edited_away(cordon):
    job = Job(cordon)
    cordon("hold", "job")
    kill_node(cordon)
    sql(cordon, "UPDATE sandboxes SET record = json_remove(record, '$.hold')")
    cordon("node", "start")
    job.assert_stopped_for_drift()
    assert error_of(cordon, "start", "job")["code"] == "policy_mismatch"


def test_the_workspaces_hold_cannot_be_edited_away(cordon):
    Job(cordon)
    cordon("hold", "--workspace")
    kill_node(cordon)
    sql(cordon, "DELETE FROM items")
    assert error_of(cordon, "exec", "job", "--", "true")["code"] == "held"
    assert error_of(cordon, "run", "--", "true")["code"] == "held"
    cordon("release", "--workspace")
    kill_node(cordon)
    assert cordon.succeeds("job", "true")


def test_going_back_to_an_earlier_revision_is_drift(cordon):
    job = Job(cordon)
    cordon("node", "stop")
    shutil.copy(cordon.state / "cordon.db", cordon.outside)
    cordon("allow", "job", "more.example.test")
    cordon("node", "stop")
    shutil.copy(cordon.outside / "cordon.db", cordon.state)
    job.file.write_text(job.text)
    cordon("node", "start")
    job.assert_stopped_for_drift()


@pytest.mark.parametrize("node", ["running", "dead"])
@pytest.mark.parametrize("what", ["push", "guess", "noise"])
def test_a_push_that_is_not_the_nodes_is_drift(cordon, what, node):
    job = Job(cordon)
    if node == "dead":
        kill_node(cordon)
    body = struct.pack(">I", 2) + job.forged.read_bytes() + bytes(10)
    words = {
        "push": struct.pack(">IHH", len(body), SUPERVISOR_RELOAD, 0) + body,
        "guess": struct.pack(">IHH", 32, SUPERVISOR_PROVE, 0) + bytes(32),
        "noise": b"{}\n",
    }
    with job.connect() as control:
        control.sendall(words[what])
        assert job.assert_stopped_for_drift()["policy_digest"] == job.digest
    job.assert_not_adopted()


def test_drift_is_stopped_without_the_supervisors_help(cordon):
    job = Job(cordon)
    with suspended(job.supervisor):
        edit_file(job)
        eventually(lambda: not is_alive(job.supervisor), "the supervisor to be ended")
    assert cordon.inspect("job")["end"]["reason"] == "drift"
    assert receipts(cordon, "job")[-1]["cleanup"]["clean"]
    assert any(event["class_uid"] == DETECTION_FINDING for event in cordon.audit("job"))


@pytest.mark.parametrize("how", ["edit", "inputs", "command", "everything"])
def test_a_stopped_sandbox_adopts_nothing_either(cordon, how):
    job = Job(cordon)
    cordon("stop", "job")
    TAMPERING[how](job)
    for command in ("start job", "allow job more.example.test", "hold job"):
        assert error_of(cordon, *command.split())["code"] == "policy_mismatch"


def test_a_file_that_is_put_back_starts_again(cordon):
    job = Job(cordon)
    edit_file(job)
    job.assert_stopped_for_drift()
    assert error_of(cordon, "start", "job")["code"] == "policy_mismatch"
    job.file.write_text(job.text)
    cordon("start", "job")
    cordon("receipts", "job", "--verify")


def test_the_watch_follows_each_revision(cordon):
    job = Job(cordon)
    cordon("allow", "job", "more.example.test")
    time.sleep(WATCHED)
    job.file.write_text(job.text)
    job.assert_stopped_for_drift()


def test_what_changes_no_policy_is_no_alarm(cordon, website):
    site = website()
    job = Job(cordon)
    with job.connect():  # and says nothing
        cordon("policy", "set", "job", hosts_policy(cordon, site.port))
    job.file.touch()
    job.file.chmod(0o400)
    cordon.write(job.forged, job.file.read_bytes()).replace(job.file)
    sql(cordon, "CREATE TABLE mine (x)")
    cordon.sh("true", "--name", "other")
    cordon("rm", "other")
    time.sleep(WATCHED)
    assert reaches(cordon, "job", site.port)


def test_watching_costs_an_idle_node_nothing(cordon):
    cordon.detach("job", script="while :; do echo busy; sleep 0.01; done")
    status = Path(f"/proc/{cordon.node_pid()}/status")

    def sleeps_for_a_second():
        before = status.read_text().partition("voluntary_ctxt")[2]
        time.sleep(1)
        return status.read_text().partition("voluntary_ctxt")[2] == before

    eventually(sleeps_for_a_second, "the node to rest")
