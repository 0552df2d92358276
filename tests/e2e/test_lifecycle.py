"""A sandbox from `run` to `rm`."""

import json
import os
import signal

import pytest

from harness.cordon import eventually, is_alive, read_line

COMMANDS = [
    *("run", "exec", "attach", "logs", "ps", "inspect", "wait", "stop", "start", "rm", "cp"),
    *("policy", "audit", "receipts", "node", "doctor"),
]


def names(cordon, *flags):
    return [sandbox["name"] for sandbox in cordon("ps", "--json", *flags).json()]


def test_every_command_has_help_that_starts_nothing(cordon):
    overview = cordon("--help").out
    for command in COMMANDS:
        assert command in overview
        assert f"cordon {command}" in cordon(command, "--help").out
    assert cordon.processes() == {}


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["frobnicate"], "frobnicate"),
        (["run", "--frobnicate", "--", "true"], "--frobnicate"),
        (["run", "--profile", "wide-open", "--", "true"], "wide-open"),
        (["run", "--timeout", "soon", "--", "true"], "soon"),
        (["run", "--publish", "70000", "--", "true"], "70000"),
        (["run", "--name", "../up", "--", "true"], "../up"),
        (["run", "--policy", "absent.yaml", "--", "true"], "absent.yaml"),
    ],
)
def test_bad_arguments_are_named(cordon, args, named):
    result = cordon(*args, code=125)
    assert named in result.err
    assert result.out == ""


def test_an_error_has_the_same_code_as_text_and_as_json(cordon):
    result = cordon("inspect", "absent", "--json", code=125)
    error = json.loads(result.stdout or result.stderr)["error"]
    assert "absent" in error["message"]
    assert error["hint"]
    assert error["code"] in cordon("inspect", "absent", code=125).err


def test_a_detached_sandbox_is_listed_and_described(cordon):
    assert names(cordon) == []
    cordon.detach("job")
    assert names(cordon) == ["job"]
    assert "job" in cordon("ps").out
    sandbox = cordon.inspect("job")
    assert sandbox["state"] == "running"
    assert sandbox["identity"] == "spiffe://openshell.local/openshell/sandbox/job"
    assert sandbox["workdir"] == str(cordon.project)
    assert sandbox["end"] is None
    program = "cordon-envoy" if sandbox["objects"].get("supervises") else "cordon-supervisor"
    assert cordon.processes()[sandbox["supervisor_pid"]] == program


def test_a_detached_run_reports_a_command_that_cannot_start(cordon):
    assert "no-such-program" in cordon("run", "-d", "--", "no-such-program", code=127).err
    assert names(cordon) == []


def test_a_detached_run_lets_go_of_its_pipes(cordon):
    cordon.host("output=$(cordon run -d --name job -- sleep 300 2>&1 3>&1)", timeout=20)
    assert names(cordon) == ["job"]


def test_a_name_in_use_is_refused_until_removed(cordon):
    cordon.detach("job")
    assert "job" in cordon.sh("touch ran", "--name", "job", code=125).err
    assert not (cordon.project / "ran").exists()
    cordon("rm", "job", code=125)
    assert names(cordon) == ["job"]
    cordon("rm", "--force", "job")
    assert names(cordon, "--all") == []
    cordon.sh("touch ran", "--name", "job")


def test_wait_gives_the_status_before_and_after_the_end(cordon):
    cordon.detach("job", script="until [ -e go ]; do sleep 0.02; done; exit 7")
    waiting = cordon.start("wait", "job")
    cordon.exec("job", "touch go", code=None)  # the sandbox may end first
    cordon.finish(waiting, code=7)
    cordon("wait", "job", code=7)
    sandbox = cordon.inspect("job")
    assert (sandbox["state"], sandbox["supervisor_pid"]) == ("stopped", None)
    assert (sandbox["end"]["reason"], sandbox["end"]["code"]) == ("exit", 7)
    assert (names(cordon), names(cordon, "--all")) == ([], ["job"])


def test_logs_keep_the_streams_apart(cordon):
    cordon.detach("job", script=r"printf 'out\377\n'; echo err >&2")
    cordon("wait", "job")
    logs = cordon("logs", "job")
    assert (logs.stdout, logs.stderr) == (b"out\xff\n", b"err\n")


def test_logs_can_be_followed_to_the_end(cordon):
    cordon.detach("job", script="echo one; until [ -e go ]; do sleep 0.02; done; echo two")
    follower = cordon.start("logs", "-f", "job")
    assert read_line(follower) == "one\n"
    cordon.exec("job", "touch go", code=None)
    assert cordon.finish(follower).out == "two\n"


def test_a_detached_workload_is_not_held_up_by_unread_output(cordon):
    cordon.detach("job", script="seq 1000000")
    cordon("wait", "job")
    assert cordon("logs", "job").out.endswith("999999\n1000000\n")


def test_stop_lets_the_workload_clean_up(cordon):
    script = "trap 'echo cleaned; exit 3' TERM; echo ready; while :; do sleep 0.02; done"
    cordon.detach("job", script=script)
    eventually(lambda: cordon("logs", "job").out, "the trap")
    supervisor = cordon.inspect("job")["supervisor_pid"]
    cordon("stop", "job")
    assert cordon("logs", "job").out == "ready\ncleaned\n"
    assert cordon.inspect("job")["end"]["reason"] == "stopped"
    eventually(lambda: not is_alive(supervisor), "the supervisor to leave")


def test_stop_kills_a_workload_that_ignores_it(cordon):
    cordon.detach("job", script="trap '' TERM; echo ready; exec sleep 300")
    eventually(lambda: cordon("logs", "job").out, "the trap")
    cordon("stop", "--grace", "100ms", "job")
    assert cordon.inspect("job")["end"]["code"] == 128 + signal.SIGKILL


def test_start_runs_the_command_again_under_the_same_policy(cordon):
    cordon.detach("job", "--env", "WORD=kept", script="echo $WORD >> runs; exec sleep 300")
    digest = cordon.inspect("job")["policy"]["digest"]
    eventually(lambda: cordon.succeeds("job", "test -s runs"), "the first run")
    cordon("stop", "job")
    cordon.exec("job", "true", code=125)
    cordon("start", "job", cwd=cordon.outside)
    eventually(lambda: cordon.exec("job", "cat runs").out == "kept\nkept\n", "the second run")
    sandbox = cordon.inspect("job")
    assert (sandbox["state"], sandbox["policy"]["digest"]) == ("running", digest)
    kinds = [receipt["kind"] for receipt in cordon("receipts", "job", "--json").json()]
    assert kinds == ["launch", "end", "launch"]


def test_exec_joins_the_same_sandbox(cordon):
    cordon.detach("job")
    cordon.exec("job", "echo shared > /tmp/note")
    assert cordon.exec("job", "cat /tmp/note; pwd").out == f"shared\n{cordon.project}\n"
    assert cordon.exec("job", "tr a-z A-Z; exit 9", input=b"up", code=9).out == "UP"
    cordon("exec", "job", "--", "no-such-program", code=127)
    assert cordon.inspect("job")["state"] == "running"


def test_exec_is_confined_like_the_workload(cordon):
    secret = cordon.write(cordon.outside / "secret", "x")
    cordon.detach("job")
    assert cordon.succeeds("job", "cat README")
    assert not cordon.succeeds("job", f"cat {secret}")
    assert not cordon.succeeds("job", "touch .git/hooks/pre-commit")


def test_exec_returns_though_it_left_a_daemon(cordon):
    cordon.detach("job")
    assert cordon.exec("job", "sleep 300 & echo done", timeout=20).out == "done\n"


def test_many_execs_at_once_keep_their_own_streams(cordon):
    cordon.detach("job")
    children = [cordon.start("exec", "job", "--", "cat") for _ in range(12)]
    for number, child in enumerate(children):
        assert cordon.finish(child, input=b"%d" % number).out == str(number)


def test_exec_ends_with_its_sandbox(cordon):
    cordon.detach("job")
    child = cordon.start("exec", "job", "--", "sh", "-c", "echo ready; exec sleep 300")
    read_line(child)
    cordon("stop", "job")
    assert cordon.finish(child, code=None).code > 128


def test_nothing_outlives_the_workload(cordon):
    os.mkfifo(cordon.project / "fifo")
    cordon.account.give(cordon.project / "fifo")
    with open(os.open(cordon.project / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as fifo:
        child = cordon.start("run", "--", "sh", "-c", "exec 3>fifo; setsid sleep 300 & echo; cat")
        read_line(child)
        assert fifo.read() is None  # it has a writer
        cordon.finish(child, timeout=20)
        eventually(lambda: fifo.read() == b"", "the daemon to end")


def test_the_time_limit_ends_the_sandbox(cordon):
    cordon.sh("sleep 300", "--name", "job", "--timeout", "200ms", code=124)
    assert cordon.inspect("job")["end"]["reason"] == "wall_time"
    cordon.sh("sleep 0.3", "--timeout", "1m")


def test_cp_carries_a_tree_both_ways(cordon):
    source = cordon.outside / "tree"
    cordon.write(source / "deep/data", bytes(range(256)) * 4096)
    cordon.write(source / "a tool", "#!/bin/sh\necho ran\n", mode=0o755)
    cordon.host(f"ln -s deep/data {source}/link")
    cordon.detach("job")
    cordon("cp", source, "job:/tmp/tree")
    assert cordon.exec("job", "'/tmp/tree/a tool'; readlink /tmp/tree/link").out == (
        "ran\ndeep/data\n"
    )
    cordon("cp", "job:/tmp/tree", cordon.outside / "back")
    cordon.host("diff -r --no-dereference tree back; test -x 'back/a tool'", cwd=cordon.outside)


def test_cp_is_held_to_the_policy(cordon):
    note = cordon.write(cordon.outside / "note", "x")
    cordon.detach("job")
    cordon("cp", note, f"job:{cordon.project}/note")
    assert cordon.exec("job", "cat note").out == "x"
    assert cordon("cp", note, f"job:{cordon.project}/.git/hooks/post-merge", code=None).code != 0
    assert not cordon.succeeds("job", "test -e .git/hooks/post-merge")
    assert cordon("cp", f"job:{note}", cordon.outside / "copy", code=None).code != 0
    assert not (cordon.outside / "copy").exists()


def test_cp_out_does_not_follow_a_link_on_the_host(cordon):
    secret = cordon.write(cordon.outside / "secret", "x")
    cordon.detach("job")
    cordon.exec("job", f"mkdir /tmp/out; ln -s {secret} /tmp/out/link")
    cordon("cp", "job:/tmp/out", cordon.outside / "out")
    assert (cordon.outside / "out/link").readlink() == secret


def test_stopped_sandboxes_can_be_removed_at_once(cordon):
    cordon.sh("true")
    cordon.sh("true", "--name", "done")
    cordon.detach("job")
    cordon("rm", "--stopped")
    assert [sandbox["name"] for sandbox in cordon("ps", "-a", "--json").json()] == ["job"]
