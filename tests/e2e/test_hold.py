"""A hold freezes a sandbox and revokes its providers, until it is released."""

import threading
import time
from contextlib import closing

import pytest

from harness.cordon import PATIENCE, eventually, read_line
from harness.state import Provided, error_of, kill_node, receipts


def ticker(cordon, name, *flags):
    """Starts a sandbox in which a process outside the workload's session counts."""
    loop = f"while :; do echo >> {name}.ticks; sleep 0.01; done"
    cordon.detach(name, *flags, script=f"setsid sh -c '{loop}' & exec sleep 300")
    eventually((cordon.project / f"{name}.ticks").exists, "the first tick")


def ticks(cordon, name):
    return len(cordon.read(f"{name}.ticks"))


def assert_frozen(cordon, name):
    before = ticks(cordon, name)
    time.sleep(0.25)
    assert ticks(cordon, name) == before


def assert_runs(cordon, name):
    before = ticks(cordon, name)
    eventually(lambda: ticks(cordon, name) > before, f"{name} to go on")


def test_a_hold_freezes_until_released(cordon):
    ticker(cordon, "job")
    ticker(cordon, "other")
    cordon("hold", "job", "--reason", "looks \x1b[31modd")
    assert_frozen(cordon, "job")
    assert_runs(cordon, "other")
    refused = error_of(cordon, "exec", "job", "--", "true")
    assert refused["code"] == "held"
    assert "odd" in refused["message"]
    assert error_of(cordon, "cp", "job:README", "copy")["code"] == "held"
    shown = cordon("ps").out + cordon("inspect", "job").out
    assert "held" in shown
    assert "odd" in shown
    assert "\x1b" not in shown
    cordon("hold", "job")

    cordon("release", "job")
    assert_runs(cordon, "job")
    cordon.exec("job", "true")
    assert "hold" not in cordon.inspect("job")
    assert [r["kind"] for r in receipts(cordon, "job")] == ["launch", "hold", "release"]
    log = cordon("audit", "job").out
    assert log.index("a hold on the sandbox") < log.index("the hold is released")
    cordon("receipts", "job", "--verify")


def test_a_hold_revokes_providers_from_that_sandbox_alone(cordon, cleanup):
    api = cleanup.enter_context(closing(Provided(cordon, "api")))
    cordon.detach("job", "--provider", "api")
    cordon("hold", "job")
    cordon("provider", "disable", "api")
    cordon("provider", "enable", "api")
    held = cordon.inspect("job")
    assert held["providers"]["api"]["state"] == "held"
    assert held["enforced"]["provider_revision"] == held["policy"]["provider_revision"] == 4
    cordon.sh(api.call(), "--provider", "api")
    cordon("release", "job")
    cordon.exec("job", api.call())
    assert api.authorized == 2


@pytest.mark.parametrize("held", [False, True])
def test_a_request_that_was_already_sent_gets_no_secret(cordon, serve, held):
    """The second of two pipelined requests waits in the supervisor for the first one's answer."""
    seen, answer, closed = [], threading.Event(), threading.Event()

    def handle(peer):
        try:
            while len(seen) < 2 and (request := peer.recv(65536)):
                seen.append(request)
                answer.wait(PATIENCE)
                peer.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")
                peer.settimeout(2)
        finally:
            closed.set()

    host, secret = f"host.cordon.internal:{serve(handle).port}", "sk-0123456789abcdefghijklmnop"
    cordon("provider", "add", "api", "--host", host, "--from-env", "KEY", env={"KEY": secret})
    request = f"GET / HTTP/1.1\\r\\nHost: {host}\\r\\nAuthorization: Bearer $KEY\\r\\n\\r\\n"
    script = f'exec 3<>/dev/tcp/{host.replace(":", "/")}; printf "{request * 2}" >&3; echo; cat'
    read_line(cordon.start("run", "--name", "job", "--provider", "api", "--", "bash", "-c", script))
    eventually(lambda: seen, "the first request")
    if held:
        cordon("hold", "job")
    answer.set()
    assert closed.wait(PATIENCE)
    assert b"".join(seen).count(secret.encode()) == (1 if held else 2)


@pytest.mark.parametrize("what", ["job", "--workspace"])
def test_a_hold_outlasts_the_node(cordon, what):
    ticker(cordon, "job")
    cordon("hold", what)
    kill_node(cordon)
    assert_frozen(cordon, "job")
    assert error_of(cordon, "exec", "job", "--", "true")["code"] == "held"
    assert_frozen(cordon, "job")
    cordon("release", what)
    assert_runs(cordon, "job")


def test_a_held_sandbox_stops_unthawed_and_does_not_start(cordon):
    script = "trap 'touch thawed' TERM; echo; while :; do sleep 0.01; done"
    run = cordon.start("run", "--name", "job", "--", "sh", "-c", script)
    read_line(run)
    cordon("hold", "job")
    cordon("stop", "job", "--grace", "1h")
    cordon.finish(run, code=137)
    assert not (cordon.project / "thawed").exists()
    assert error_of(cordon, "start", "job")["code"] == "held"
    cordon("release", "job")
    cordon("start", "job")
    cordon("receipts", "job", "--verify")


def test_a_workspace_hold_covers_every_sandbox_and_new_ones(cordon):
    for name in ("one", "two"):
        ticker(cordon, name)
    cordon.sh("true", "--name", "done")
    cordon("hold", "two")
    cordon("hold", "--workspace", "--reason", "incident")
    assert_frozen(cordon, "one")
    for command in ("run -- true", "start done", "release one"):
        refused = error_of(cordon, *command.split())
        assert (refused["code"], refused["message"]) == ("held", "the workspace is held: incident")
    assert "incident" in cordon("node", "status", "--json").out

    cordon("release", "--workspace")
    assert_runs(cordon, "one")
    assert_frozen(cordon, "two")
    cordon.sh("true")
    cordon("start", "done")


def test_releasing_its_own_hold_leaves_the_workspaces(cordon):
    ticker(cordon, "job")
    cordon("hold", "--workspace")
    cordon("hold", "job")
    cordon("release", "job")
    assert_frozen(cordon, "job")
    cordon("release", "--workspace")
    assert_runs(cordon, "job")


def test_a_held_sandbox_takes_revisions_but_no_relaunch(cordon):
    ticker(cordon, "job")
    cordon("hold", "job")
    cordon("allow", "job", "api.example.test")
    file = cordon.policy("profile: read-only")[1]
    assert error_of(cordon, "policy", "set", "job", file, "--relaunch")["code"] == "held"
    assert_frozen(cordon, "job")


def test_bad_holds_are_refused(cordon):
    ticker(cordon, "job")
    assert error_of(cordon, "hold")["code"] == "usage"
    assert error_of(cordon, "hold", "job", "--workspace")["code"] == "usage"
    assert error_of(cordon, "hold", "job", "--reason", "x" * 2000)["code"] == "bad_request"
    assert_runs(cordon, "job")
    assert "not_found" in cordon("hold", "absent", "job", code=125).err
    assert_frozen(cordon, "job")
