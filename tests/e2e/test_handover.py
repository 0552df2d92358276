"""One node takes over from another, and sandboxes go on."""

import signal

import pytest

from harness.api import Events, ask, listen, mint, post
from harness.cordon import eventually, is_alive, read_line


def install(cordon):
    """Replaces cordond as a package does."""
    fresh = cordon.write(cordon.bin / "next", (cordon.bin / "cordond").read_bytes(), 0o755)
    fresh.rename(cordon.bin / "cordond")


def start_other_release(cordon, label):
    """A node from another directory, whose socket tells of another version, or of none."""
    own = b"node@" + cordon("--version").stdout.split()[-1]
    program = (cordon.bin / "cordond").read_bytes()
    assert own in program
    other = cordon.account.mkdir(cordon.root / "other")
    for each in cordon.bin.iterdir():
        if each.name != "cordond":
            (other / each.name).hardlink_to(each)
    cordon.write(other / "cordond", program.replace(own, label.ljust(len(own), b"\0")), 0o755)
    return int(cordon.command([other / "cordon", "node", "start", "--json"]).json()["pid"])


def talk(cordon):
    """A sandbox that repeats lines, and a check that it still does."""
    child = cordon.start("run", "--name", "job", "--", "cat")

    def answers():
        assert child.stdin
        child.stdin.write(b"still here\n")
        return read_line(child) == "still here\n"

    assert answers()
    return answers


@pytest.mark.parametrize("label", [b"unlabelled", b"node@0.0.9"])
def test_a_newer_command_replaces_an_older_node(cordon, label):
    old = start_other_release(cordon, label)
    role = {"name": "other", "role": "operator", "ttl": "1h"}
    env = {"CORDON_TOKEN": post(cordon, "/v1/tokens", role)["token"]}
    cordon.sh("exec sleep 300", "-d", "--name", "job", env=env)  # which replaces no node
    assert cordon.node_pid() == old
    racers = [cordon.start("exec", "job", "--", "echo", "here") for _ in range(4)]
    assert [cordon.finish(racer).out for racer in racers] == ["here\n"] * 4
    assert not is_alive(old) and cordon.processes()[cordon.node_pid()] == "cordond"
    cordon("rm", "-f", "job")


def test_a_newer_node_is_left_alone(cordon):
    newer = start_other_release(cordon, b"node@0.10")
    cordon.sh("true")
    assert cordon.node_pid() == newer
    cordon("node", "stop")


def test_a_node_makes_way_for_the_program_that_was_installed_over_it(cordon):
    answers, port, token = talk(cordon), listen(cordon), mint(cordon, "reviewer")
    events, old = Events(cordon), cordon.node_pid()
    install(cordon)
    assert ask(port, "/v1/sandboxes", token).status == 200  # which could start no other
    assert cordon.node_pid() == old
    cordon.sh("true", "--name", "new")
    assert not is_alive(old) and answers() and cordon.succeeds("job", "true")
    assert ask(port, "/v1/node", token).json()["running"] == 1
    assert Events(cordon, f"after={events.last}").next()["sandbox"] == "new"


def serve(cordon, **options):
    service = cordon.spawn([cordon.bin / "cordond", "--foreground"], **options)
    eventually(lambda: cordon("node", "status", "--json").json()["pid"] == service.pid, "the node")
    return service


def test_a_service_takes_over_and_says_by_its_status_whether_to_restart(cordon):
    answers = talk(cordon)
    service = serve(cordon)
    install(cordon)
    cordon("ps")
    assert service.wait(60) == 75
    service = serve(cordon)
    service.send_signal(signal.SIGTERM)
    assert service.wait(60) == 0
    service = serve(cordon)
    cordon("node", "stop")
    assert service.wait(60) == 0 and answers()


def test_ctrl_c_ends_a_node_in_a_terminal_and_no_sandbox(cordon, shell):
    shell.type("cordond --foreground; echo status $?\n")
    node = eventually(lambda: cordon("node", "status", "--json").json()["pid"], "the node")
    answers = talk(cordon)
    shell.type("\x03")
    shell.expect("status 0")
    assert not is_alive(node) and answers()


def test_a_service_that_cannot_start_says_why(cordon):
    cordon.write(cordon.root / "cordon", "not a directory")
    assert "state_unusable" in cordon.command([cordon.bin / "cordond", "--foreground"], code=1).err
