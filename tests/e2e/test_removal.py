"""Removing a sandbox whose files take the kernel a while to free."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from harness.cordon import eventually, is_alive
from harness.state import error_of, kill_node

MANY = 20_000


def make_bulky(cordon, name):
    cordon.sh("echo > ~/file", "--name", name)
    directory = Path(cordon.inspect(name)["policy"]["file"]).parent
    many = cordon.account.mkdir(directory / "home/many")
    for number in range(MANY):
        os.link(directory / "end.json", many / str(number))
    return directory


def stop_its_clearing(cordon, name):
    """Gives the directory, the `rm` and the node's suspended child; or None if too late."""
    directory, node = make_bulky(cordon, name), cordon.node_pid()
    rm = cordon.start("rm", name)
    while rm.poll() is None:
        for pid, program in cordon.processes().items():
            with suppress(FileNotFoundError, ProcessLookupError):
                parent = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1]
                if (program, int(parent)) == ("cordond", node) and is_begun(directory):
                    os.kill(pid, signal.SIGSTOP)
                    if (directory / "home/many").exists():
                        return directory, rm, pid
                    os.kill(pid, signal.SIGCONT)
    cordon.finish(rm)
    return None


def is_begun(directory):
    return len(os.listdir(directory / "home/many")) < MANY


@pytest.fixture
def clearing(cordon):
    return eventually(lambda: stop_its_clearing(cordon, "big"), "a child to be caught at it")


def names(cordon):
    return [sandbox["name"] for sandbox in cordon("ps", "-a", "--json").json()]


def test_the_node_serves_meanwhile_and_answers_once_the_room_is_back(cordon, clearing):
    directory, rm, child = clearing
    assert cordon.sh("echo served", "--name", "other").out == "served\n"
    assert error_of(cordon, "start", "big")["code"] == "not_found"
    assert error_of(cordon, "run", "--name", "big", "--", "true")["code"] == "name_taken"
    assert rm.poll() is None
    os.kill(child, signal.SIGCONT)
    cordon.finish(rm)
    assert not list(directory.parent.glob(f"{directory.name}*"))
    assert names(cordon) == ["other"]


@pytest.mark.parametrize("victim", ["client", "child", "node"])
def test_it_is_finished_whoever_is_killed(cordon, clearing, victim):
    directory, rm, child = clearing
    if victim == "node":
        kill_node(cordon)
        eventually(lambda: not is_alive(child), "the child to go with its node")
    elif victim == "child":
        os.kill(child, signal.SIGKILL)
    else:
        rm.kill()
        rm.wait()
        os.kill(child, signal.SIGCONT)
    cordon.finish(rm, code=0 if victim == "child" else None)
    eventually(lambda: names(cordon) == [], "the record to go")
    assert not list(directory.parent.glob(f"{directory.name}*"))
