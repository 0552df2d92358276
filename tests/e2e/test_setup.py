"""`setup` runs before the workload, until it has succeeded once."""

import json
import os
import signal

import pytest

from harness.cordon import eventually, read_line
from harness.images import Image, base, write_layout

GATED = "echo ran >> count; echo begun; until [ -e go ]; do sleep 0.05; done"


def with_setup(cordon, command, more=""):
    return cordon.policy(f"setup: {json.dumps(command)}\n{more}")


def runs(cordon, *flags):
    return "SETUP" in cordon.sh("true", *flags).err


def begin(cordon, name, flags):
    child = cordon.start("run", "--name", name, *flags, "--", "echo", "workload")
    for line in iter(child.stderr.readline, b""):
        if line == b"begun\n" or b"waiting for another" in line:
            return child
    raise AssertionError("setup did not begin")


def test_it_runs_once_inside_and_leaves_the_streams_to_the_workload(cordon):
    flags = with_setup(cordon, "cat; hostname >> made; echo SETUP")
    cordon.host("mkdir sub")
    first = cordon.sh(
        "cat ../made -", "--name", "a", *flags, input=b"in", cwd=cordon.project / "sub"
    )
    assert first.out == "cordon\nin"
    assert "SETUP" in first.err
    setup = cordon.inspect("a")["setup"]
    assert (setup["attempts"], setup["output"], setup["outcome"]) == (1, "SETUP\n", "succeeded")
    assert "hostname >> made" in json.dumps(cordon.audit("a"))
    assert not runs(cordon, *flags)
    assert runs(cordon, *with_setup(cordon, "echo SETUP"))


def test_three_attempts_until_a_person_resets_them(cordon):
    flags = with_setup(cordon, r"echo x >> count; seq 30000; printf 'end\377' >&2; test -e ok")
    for attempt, code in enumerate(["setup_failed"] * 3 + ["setup_exhausted"], 1):
        detach = ["-d"] if attempt == 2 else []
        assert (
            code in cordon.sh("touch ran", "--name", f"s{attempt}", *detach, *flags, code=125).err
        )
        assert cordon.read("count") == "x\n" * min(attempt, 3)
    setup = cordon.inspect("s4")["setup"]
    assert (setup["attempts"], setup["code"], len(setup["output"])) == (3, 1, 65536)
    assert setup["output"].endswith("30000\nend?")
    assert not (cordon.project / "ran").exists()
    cordon.write("ok", "")
    cordon("setup", "reset")
    cordon("start", "-a", "s4")
    assert (cordon.project / "ran").exists()
    cordon("setup", "reset", "s1")
    assert cordon.inspect("s4")["setup"]["attempts"] == 0


@pytest.mark.parametrize("profile", ["review", "read-only"])
def test_it_runs_again_where_the_project_kept_nothing(cordon, profile):
    flags = with_setup(cordon, "echo SETUP")
    assert all(runs(cordon, "--name", f"s{i}", "--profile", profile, *flags) for i in range(4))
    assert ("SETUP" in cordon("start", "-a", "s0").err) == (profile == "read-only")
    assert runs(cordon, *flags)
    assert not runs(cordon, "--profile", profile, *flags)


def test_it_runs_again_in_a_recreated_tree(cordon):
    flags = with_setup(cordon, "echo SETUP")
    assert runs(cordon, *flags)
    cordon.host('p=$PWD; cd ..; cp -a "$p" copy; rm -rf "$p"; mv copy "$p"')
    assert runs(cordon, *flags)
    assert not runs(cordon, *flags)


def test_it_runs_again_for_another_home_if_it_wrote_there(cordon):
    flags = with_setup(cordon, "echo SETUP; touch ~/tool")
    assert [runs(cordon, *flags), runs(cordon, *flags)] == [True, True]
    assert runs(cordon, "--name", "a", *flags)
    assert "SETUP" not in cordon("start", "-a", "a").err
    flags = with_setup(cordon, "echo SETUP; mkdir ~/.cache; touch ~/.cache/x")
    assert [runs(cordon, *flags), runs(cordon, *flags)] == [True, False]


def test_two_launches_run_it_once_even_if_the_node_is_killed(cordon):
    flags = with_setup(cordon, GATED)
    children = [begin(cordon, name, flags) for name in "ab"]
    assert "still_running" in cordon("setup", "reset", code=125).err
    if "place" in cordon.inspect("b"):  # which only a living node can have a driver make
        eventually(lambda: "protections" in cordon.inspect("b")["place"], "the second place")
    os.kill(cordon.node_pid(), signal.SIGKILL)
    cordon.write("go", "")
    assert [read_line(child).strip() for child in children] == ["workload"] * 2
    assert cordon.read("count") == "ran\n"
    assert cordon.inspect("b")["setup"]["attempts"] == 1


@pytest.mark.parametrize("how", ["interrupt", "stop", "supervisor"])
def test_an_attempt_that_is_cut_short_counts_once(cordon, how):
    flags = with_setup(cordon, GATED)
    child = begin(cordon, "a", flags)
    if how == "interrupt":
        child.send_signal(signal.SIGINT)
    elif how == "stop":
        cordon("stop", "a")
    else:
        os.kill(cordon.inspect("a")["supervisor_pid"], signal.SIGKILL)
    code = {"interrupt": 130, "stop": 143, "supervisor": 125}[how]
    assert cordon.finish(child, code=code).out == ""
    eventually(lambda: cordon.inspect("a")["setup"]["outcome"] != "running", "an outcome")
    cordon.write("go", "")
    assert "attempt 2 of 3" in cordon.sh("true", *flags).err


def test_a_projects_setup_needs_trust(cordon):
    cordon.write("cordon.yaml", "setup: echo SETUP")
    assert not runs(cordon)
    assert "runs the setup" in cordon("policy", "trust").out
    assert runs(cordon)


def test_command_rules_apply(cordon):
    rule = 'rules: [{id: no-touch, deny: {command: "touch *"}}]'
    result = cordon.sh("true", *with_setup(cordon, "touch made", rule), code=125)
    assert "no-touch" in result.err
    assert "setup_failed" in result.err
    cordon.sh("test -e made", *with_setup(cordon, "mkdir made", rule))


@pytest.mark.parametrize("value", ["' '", "[make]"])
def test_it_must_be_a_command(cordon, value):
    assert "policy_invalid" in cordon.sh("true", *cordon.policy(f"setup: {value}"), code=125).err


def test_it_counts_per_image_and_works_there_under_review(cordon):
    flags = with_setup(cordon, "echo SETUP; echo 1 > made")
    image = ("--image", write_layout(cordon.outside / "image", Image([base()])))
    assert runs(cordon, *flags, *image, "--profile", "review")
    assert not (cordon.project / "made").exists()
    assert [runs(cordon, *flags, *more) for more in ((), image, image)] == [True, True, False]


def test_on_a_terminal_ctrl_c_reaches_it_and_the_workload_gets_the_keys(cordon, terminal):
    command = ("cordon", "run", *with_setup(cordon, GATED), "--", "sh", "-c", "read x; echo $x$x")
    first = terminal(*command)
    first.expect("begun")
    first.type("\x03")
    eventually(lambda: cordon("ps", "--json").json() == [], "its end")
    second = terminal(*command)
    second.expect("attempt 2 of 3")
    second.type("key\n")
    cordon.write("go", "")
    second.expect("keykey")
