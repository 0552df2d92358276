"""A full disk or a damaged database loses nothing, and leaves sandboxes stoppable."""

import json

import pytest

from harness.cordon import eventually, is_alive
from harness.records import limit_file_size
from harness.state import kill_node


def error_of(cordon, *words):
    return cordon(*words, "--json", code=125).json()["error"]


def await_no_node(cordon):
    eventually(lambda: "cordond" not in cordon.processes().values(), "the node to leave")


def kinds(cordon, name):
    return [receipt["kind"] for receipt in cordon("receipts", name, "--json").json()]


DAMAGE = {
    "header": lambda data: b"x" * 100 + data[100:],
    "pages": lambda data: data[:4096] + b"\xff" * (len(data) - 4096),
    "cut": lambda data: data[:5000],
    "emptied": lambda _: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_database_is_left_alone_and_sandboxes_stay_stoppable(cordon, damage):
    cordon.sh("true", "--name", "done")
    cordon.detach("job")
    supervisor = cordon.inspect("job")["supervisor_pid"]
    cordon("node", "stop")
    file = cordon.state / "cordon.db"
    sound = file.read_bytes()
    file.write_bytes(DAMAGE[damage](sound))

    error = error_of(cordon, "ps")
    assert error["code"] == "store_damaged"
    assert str(file) in error["message"]
    assert error["hint"].endswith(" job")
    assert "store_damaged" in cordon.sh("touch ran", code=125).err
    assert not (cordon.project / "ran").exists()
    assert cordon.succeeds("job", "touch allowed")
    assert not cordon.succeeds("job", "touch .git/hooks/refused")
    cordon("stop", "job")
    eventually(lambda: not is_alive(supervisor), "the supervisor to go")
    await_no_node(cordon)
    assert error_of(cordon, "ps")["code"] == "store_damaged"
    await_no_node(cordon)
    assert file.read_bytes() == DAMAGE[damage](sound)

    file.write_bytes(sound)
    assert cordon.inspect("job")["end"]["reason"] == "stopped"
    for name in ("done", "job"):
        assert kinds(cordon, name) == ["launch", "end"]
        cordon("receipts", name, "--verify")


def test_moving_a_damaged_database_away_is_a_way_on(cordon):
    cordon.sh("true")
    cordon("node", "stop")
    (cordon.state / "cordon.db").write_bytes(b"not a database" * 1000)
    assert "move cordon.db* away" in error_of(cordon, "ps")["hint"]
    for file in cordon.state.glob("cordon.db*"):
        file.rename(cordon.outside / file.name)
    cordon.sh("true", "--name", "new")
    cordon("receipts", "new", "--verify")


def test_damage_beneath_a_running_node_stops_no_sandbox(cordon):
    cordon.detach("job")
    cordon("node", "stop")
    cordon("ps")
    file = cordon.state / "cordon.db"
    sound = file.read_bytes()
    with file.open("r+b") as in_place:
        in_place.write(DAMAGE["pages"](sound))
    eventually(lambda: "store_damaged" in cordon("ps", code=None).err, "the damage to be seen")
    assert cordon.succeeds("job", "true")
    assert cordon("stop", "job", "--json").json()["end"]["reason"] == "stopped"
    cordon("node", "stop")
    eventually(lambda: not cordon.processes(), "Cordon's processes to leave")
    assert file.read_bytes() == DAMAGE["pages"](sound)


def test_an_end_that_finds_no_room_is_stored_once_there_is(cordon):
    cordon.detach("job")
    limit_file_size(cordon.node_pid(), 1)
    assert error_of(cordon, "hold", "job")["code"] == "store_failed"
    assert cordon.succeeds("job", "true")
    cordon("stop", "job")
    assert cordon("ps", "--json").json() == []
    assert cordon.inspect("job")["end"]["reason"] == "stopped"
    assert kinds(cordon, "job") == ["launch"]
    limit_file_size(cordon.node_pid(), "unlimited")
    eventually(lambda: kinds(cordon, "job") == ["launch", "end"], "the end receipt")
    kill_node(cordon)
    assert cordon.inspect("job")["end"]["reason"] == "stopped"
    cordon("receipts", "job", "--verify")


FULL_DISK = """
    export CORDON_HOME={home}
    mount -t tmpfs -o size=4m small $CORDON_HOME
    trap 'rm -f $CORDON_HOME/filler; cordon rm -f one; cordon rm -f two; cordon node stop' EXIT
    fill() {{ cat /dev/zero >> $CORDON_HOME/filler 2> /dev/null || :; }}
    cordon run --name done -- true
    cordon run -d --name one -- sleep 300
    cordon run -d --name two -- sleep 300
    fill
    for i in $(seq 20); do cordon run -- touch ran$i 2>> errors || break; done
    test ! -e ran$i
    cordon stop one
    cordon node stop
    fill
    ! cordon run -- touch ran 2>> errors
    cordon stop two
    cordon node stop
    rm $CORDON_HOME/filler
    for name in done one two; do cordon receipts $name --verify > /dev/null; done
    cordon ps --all --json > sandboxes
    cordon run -- true
"""


def test_a_full_disk_refuses_launches_and_loses_no_record(cordon):
    if not cordon.account.is_root:
        pytest.skip("only root can mount")
    script = FULL_DISK.format(home=cordon.account.mkdir(cordon.root / "small"))
    cordon.command(["unshare", "--mount", "bash", "-exc", script])
    errors = [line for line in cordon.read("errors").splitlines() if line.startswith("cordon:")]
    assert len(errors) == 2
    assert all(e.endswith(("[store_failed]", "[state_unusable]", "[audit_failed]")) for e in errors)
    assert not (cordon.project / "ran").exists()
    sandboxes = json.loads(cordon.read("sandboxes"))
    assert {sandbox["state"] for sandbox in sandboxes} == {"stopped"}
    assert len(sandboxes) == 3 + len(list(cordon.project.glob("ran*")))
