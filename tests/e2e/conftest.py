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

import pytest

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
