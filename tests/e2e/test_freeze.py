"""What a hold does to the workload's processes."""

import time
from pathlib import Path

import pytest

from harness.approvals import pending, rules
from harness.cordon import eventually

RESTLESS = (Path(__file__).parent / "workloads/restless.py").read_text()


def ticks(cordon):
    file = cordon.project / "ticks"
    return file.stat().st_size if file.exists() else 0


def await_ticks(cordon):
    before = ticks(cordon)
    eventually(lambda: ticks(cordon) > before + 2, "the workload to run")


def assert_still(cordon):
    before = ticks(cordon)
    time.sleep(0.15)
    assert ticks(cordon) == before


@pytest.mark.parametrize(
    ("how", "policy"),
    [
        *((how, "{}") for how in ("timer", "siblings", "threads", "hopping", "debugged")),
        ("debugged blocking", "{}"),
        ("replacing", "{}"),
        *((how, "rules: [{deny: {command: 'true no'}}]") for how in ("threads", "replacing")),
    ],
)
def test_nothing_runs_while_it_is_held(cordon, how, policy):
    cordon.write("restless.py", RESTLESS)
    cordon.detach("box", *cordon.policy(policy), script=f"exec python3 -IS restless.py {how}")
    for _ in range(3):
        await_ticks(cordon)
        cordon("hold", "box")
        assert_still(cordon)
        cordon("release", "box")
    await_ticks(cordon)


def test_a_held_sandbox_starts_nothing_and_can_be_stopped(cordon):
    cordon.detach("box", script="trap 'echo ran >late' TERM; while :; do echo >>ticks; done")
    await_ticks(cordon)
    cordon("hold", "box")
    cordon("exec", "box", "--", "touch", "late", code=125)
    cordon("stop", "box")
    assert cordon.inspect("box")["end"]["reason"] == "stopped"
    assert not (cordon.project / "late").exists()


def test_a_shell_and_its_jobs_do_not_notice(cordon, terminal):
    bash = terminal(
        *(cordon.program, "run", "--name", "box", "--env", "PS1=inner> ", "--"),
        *("bash", "--norc", "--noediting", "-i"),
    )
    bash.expect("inner> ")
    bash.type("sleep 300 & kill -STOP $!; sh -c 'while ! [ -e go ]; do echo >>ticks; done'\n")
    await_ticks(cordon)
    cordon("hold", "box")
    cordon.write("go", "")
    bash.type('echo "status $?"; until grep "T .stopped" /proc/$!/status; do sleep 0.01; done\n')
    assert_still(cordon)
    cordon("release", "box")
    bash.expect("status 0")
    bash.expect(r"T \(stopped\)")


def test_a_command_that_waits_is_not_let_go_by_a_release(cordon):
    cordon.detach("box", *rules(cordon, {"ask": {"command": "touch *"}}), script="touch made")
    asked = pending(cordon)
    cordon("hold", "box")
    cordon("release", "box")
    time.sleep(0.15)
    assert not (cordon.project / "made").exists()
    cordon("approve", asked["id"])
    eventually((cordon.project / "made").exists, "the command to run")
