"""End-to-end tests. One that takes `cordon` runs twice: as root and as an ordinary user.

    def test_example(cordon):
        cordon.write("note", "text")                   # in a fresh Git project, the cwd
        assert cordon.sh("cat note").out == "text"     # cordon run -- sh -ec ...; must exit 0
        cordon.sh("echo > note", "--profile", "read-only", code=2)
        assert cordon("ps", "--json").json() == []     # any subcommand
        cordon.host("git add note")                    # outside, as the same account

harness/cordon.py has the rest, and tests/conftest.py the fixtures shared with other suites.
"""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest

from harness.cordon import read_line
from harness.terminal import PROMPT

LANDLOCK_CREATE_RULESET, RULESET_VERSION = 444, 1


@pytest.fixture
def shell(terminal):
    """An interactive bash with job control, outside any sandbox, waiting at its prompt."""
    bash = terminal("bash", "--norc", "--noprofile", "--noediting", "-i")
    bash.expect(PROMPT)
    return bash


@pytest.fixture(params=["newest", "abi2"])
def landlock_abi(request, cordon):
    """Runs a test again with the node held to an older kernel's Landlock. Gives the ABI."""
    if request.param == "abi2":
        cordon.env["CORDON_LANDLOCK_ABI"] = "2"
        return 2
    return ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, 0, RULESET_VERSION)


@pytest.fixture
def namespace():
    """The pid of a process that keeps a mount namespace."""
    if os.getuid() != 0:
        pytest.skip("only root can mount")
    argv = ["unshare", "--mount", "sh", "-c", "echo; read end"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        read_line(keeper)
        yield keeper.pid


@pytest.fixture
def mount(namespace, cordon):
    """Moves `cordon` there. mount(..., TARGET) gives the path by which the test sees TARGET.

    A test names it before `cordon`, so that the namespace outlasts that.
    """
    enter, spawn = ["nsenter", "--mount", f"--target={namespace}"], cordon.spawn
    become = [f"--setuid={cordon.account.uid}", f"--setgid={cordon.account.gid}"]

    def spawn_there(argv, cwd=None, **options):
        moved = [*enter, *become, "env", "-C", cwd or cordon.project, *argv]
        return spawn(moved, user=None, group=None, **options)

    def mount_there(*words):
        subprocess.run([*enter, "mount", *words], check=True)
        return Path(f"/proc/{namespace}/root{words[-1]}")

    cordon.spawn = spawn_there
    return mount_there
