"""The node starts once and on demand, and sandboxes do not depend on it."""

import json
import os
import signal
import stat

import pytest

from harness import accounts
from harness.cordon import eventually, is_alive, read_line
from harness.processes import family


def nodes(cordon):
    return [pid for pid, name in cordon.processes().items() if name == "cordond"]


def ask_node(cordon, request, **options):
    """The answer, which is empty if the node hangs up. Failing to connect fails the test."""
    client = """if 1:
        import contextlib, socket, sys
        node = socket.socket(socket.AF_UNIX)
        node.connect("node.sock")
        with contextlib.suppress(ConnectionError):
            node.sendall(sys.stdin.buffer.read())
            sys.stdout.buffer.write(node.makefile("rb").read())
    """
    argv = ["python3", "-ISc", client]
    return cordon.command(argv, cwd=cordon.sockets, input=request, **options).out


def kill(pid, number=signal.SIGKILL):
    os.kill(pid, number)
    eventually(lambda: not is_alive(pid), f"process {pid} to end")


def end_node(cordon, how):
    if how == "stop":
        cordon("node", "stop")
    else:
        kill(cordon.node_pid(), signal.Signals[how])


def test_start_status_and_stop(cordon):
    cordon("node", "status", code=None)
    assert nodes(cordon) == []
    cordon("node", "start")
    pid = cordon.node_pid()
    cordon("node", "start")
    assert cordon.node_pid() == pid
    cordon("node", "stop")
    eventually(lambda: not cordon.processes(), "the node and its spare to leave")


def test_twenty_racing_runs_make_one_node(cordon):
    script = "echo $0; exec cat"
    runs = [cordon.start("run", "--", "sh", "-c", script, str(n)) for n in range(20)]
    assert [read_line(run) for run in runs] == [f"{n}\n" for n in range(20)]
    assert len({sandbox["name"] for sandbox in cordon("ps", "--json").json()}) == 20
    eventually(lambda: nodes(cordon) == [cordon.node_pid()], "one node to be left")
    for run in runs:
        assert cordon.finish(run).err == ""


def test_one_of_several_racing_runs_gets_the_name(cordon):
    runs = [cordon.start("run", "-d", "--name", "job", "--", "sleep", "300") for _ in range(8)]
    assert sorted(cordon.finish(run, code=None).code for run in runs) == [0] + [125] * 7


@pytest.mark.parametrize("how", ["stop", "SIGTERM", "SIGKILL"])
def test_sandboxes_go_on_without_the_node(cordon, website, how):
    site = website()
    cordon.pin({"api.example.test": "127.0.0.1"})
    fetch = f"curl -sS api.example.test:{site.port}/hello"
    flags = ["--name", "job", "--allow", f"api.example.test:{site.port}"]
    run = cordon.start("run", *flags, "--", "sh", "-c", f"echo; read x; {fetch}; read x; exit 5")
    read_line(run)
    before, first = cordon.inspect("job"), cordon.node_pid()
    end_node(cordon, how)

    run.stdin.write(b"\n")
    assert read_line(run) == "hello\n"

    assert {**cordon.inspect("job"), "usage": before["usage"]} == before
    assert cordon.node_pid() != first
    assert cordon.exec("job", fetch).out == "hello\n"
    cordon.finish(run, code=5)
    cordon("wait", "job", code=5)


def test_an_end_that_the_node_missed_is_recorded(cordon):
    cordon.detach("job", script="until [ -e go ]; do sleep 0.02; done; echo bye; exit 6")
    supervisor = cordon.inspect("job")["supervisor_pid"]
    end_node(cordon, "SIGKILL")
    cordon.write("go", "")
    eventually(lambda: not is_alive(supervisor), "the sandbox to end")
    end = cordon.inspect("job")["end"]
    assert (end["reason"], end["code"]) == ("exit", 6)
    assert cordon("logs", "job").out == "bye\n"


@pytest.mark.parametrize("node", ["running", "dead"])
def test_a_sandbox_dies_with_its_supervisor(cordon, node):
    os.mkfifo(cordon.project / "fifo")
    cordon.account.give(cordon.project / "fifo")
    with open(os.open(cordon.project / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as fifo:
        script = "exec 3>fifo; echo; exec sleep 300"
        run = cordon.start("run", "--name", "job", "--", "sh", "-c", script)
        read_line(run)
        supervisor = cordon.inspect("job")["supervisor_pid"]
        if node == "dead":
            end_node(cordon, "SIGKILL")
        assert fifo.read() is None  # it has a writer
        kill(supervisor)
        eventually(lambda: fifo.read() == b"", "the workload to end")
    assert cordon.finish(run, code=125).err
    assert eventually(lambda: cordon.inspect("job")["end"], "the record")["reason"] == "lost"
    cordon("rm", "job")
    cordon.sh("true", "--name", "job")


def test_a_dead_spare_is_not_used(cordon):
    cordon("node", "start")
    cordon.sh("true")
    node = cordon.node_pid()
    spare = eventually(lambda: set(cordon.processes()) - {node}, "a spare")
    for pid in spare:
        if is_alive(pid):
            kill(pid)
    assert cordon.sh("echo fine").out == "fine\n"


def test_a_spare_whose_waiting_process_has_died_makes_another(cordon):
    cordon.sh("true")
    node = cordon.node_pid()

    def waiting():
        """Three generations down: beneath a template and an init."""
        found = family(node)
        for _ in range(3):
            found = {child for pid in found for child in family(pid) - {pid}}
        return len(found) == 3 and found

    for pid in eventually(waiting, "the spares"):
        kill(pid)
    for _ in range(3):
        assert cordon.sh("echo fine").out == "fine\n"


def test_closing_the_first_terminal_ends_nothing(cordon, shell):
    shell.type("cordon run -d --name job -- sleep 300; echo status=$?\n")
    shell.expect("status=0")
    node = cordon.node_pid()
    shell.hang_up()
    shell.process.wait(20)
    assert cordon.succeeds("job", "true")
    assert cordon.node_pid() == node


def test_files_follow_the_xdg_directories(cordon):
    cordon.env["XDG_STATE_HOME"] = str(cordon.outside)
    del cordon.env["CORDON_HOME"]
    cordon.write(cordon.home / ".config/cordon/policy.yaml", "profile: read-only\n")
    cordon.sh("cat README; ! touch new", "--name", "job")
    assert cordon.inspect("job")["policy"]["file"].startswith(f"{cordon.outside}/cordon/")


def test_a_cordon_home_may_be_longer_than_a_socket_address(cordon):
    cordon.env["CORDON_HOME"] = str(cordon.root / ("long name " * 20))
    cordon.detach("job")
    assert cordon.succeeds("job", "true")


def test_state_is_closed_to_other_users(cordon):
    cordon("run", "--name", "job", "--", "true", umask=0)
    for directory in (cordon.state, cordon.sockets):
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700


@pytest.mark.parametrize("account", ["root"], indirect=True)
def test_the_node_checks_its_peer_whatever_the_permissions(cordon):
    cordon("node", "start")
    for path in (cordon.sockets.parent, cordon.sockets, cordon.sockets / "node.sock"):
        path.chmod(0o777)
    request = b"GET /v1/node HTTP/1.1\r\nHost: x\r\n\r\n"
    assert ask_node(cordon, request).startswith("HTTP/1.1 200")
    assert "pid" not in ask_node(cordon, request, **accounts.ordinary().credentials)


@pytest.mark.parametrize(
    "request_bytes",
    [
        b"\x00\xff\r\n\r\n",
        b"GET /v1/nowhere HTTP/1.1\r\nHost: x\r\n\r\n",
        b"GET /v1/sandboxes/..%2f..%2fx/logs HTTP/1.1\r\nHost: x\r\n\r\n",
        b"POST /v1/policy/compile HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n[[",
        b"POST /v1/policy/compile HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}",
        b"POST /v1/sandboxes HTTP/1.1\r\nHost: x\r\nContent-Length: 99999999999\r\n\r\n",
    ],
    ids=["noise", "path", "name", "json", "members", "size"],
)
def test_a_bad_request_gets_an_error_and_harms_nothing(cordon, request_bytes):
    cordon("node", "start")
    pid = cordon.node_pid()
    answer = ask_node(cordon, request_bytes)
    assert answer.startswith("HTTP/1.1 4")
    assert '"error"' in answer
    assert cordon.node_pid() == pid


def test_a_client_that_asks_before_it_sends_a_body_is_answered(cordon):
    cordon("ps")
    body = json.dumps({"workdir": str(cordon.project), "home": str(cordon.home)})
    curl = ["curl", "-sS", "-D-", "-o", "/dev/null", "--unix-socket", cordon.sockets / "node.sock"]
    curl += ["-H", "Expect: 100-continue", "--expect100-timeout", "30", "-d", body]
    heads = cordon.command([*curl, "http://cordon/v1/policy/compile"]).out
    assert [line.split()[1] for line in heads.splitlines() if line.startswith("HTTP")] == [
        "100",
        "200",
    ]
