"""The cap on running sandboxes."""

import pytest

from harness.approvals import configure
from harness.state import error_of, kill_node


def test_past_the_cap_a_launch_is_refused_until_one_ends(cordon):
    configure(cordon, [], max_sandboxes=2)
    cordon.detach("idle")
    cordon("stop", "idle")
    cordon.detach("one")
    for _ in range(10):  # the last place is free as soon as its client has returned
        cordon.sh("true")
    cordon.detach("two")
    kill_node(cordon)

    error = error_of(cordon, "run", "--name", "three", "--", "touch", "ran")
    assert error["code"] == "sandbox_limit"
    assert f"max_sandboxes in {cordon.config}/node.yaml" in error["hint"]
    assert error_of(cordon, "start", "idle")["code"] == "sandbox_limit"
    assert not (cordon.project / "ran").exists()
    assert cordon.succeeds("one", "true")

    cordon("stop", "two")
    cordon("start", "idle")
    configure(cordon, [], max_sandboxes=3)
    cordon.sh("touch ran", "--name", "three")


def test_racing_launches_fill_it_exactly(cordon):
    configure(cordon, [], max_sandboxes=3)
    racers = [cordon.start("run", "-d", "--", "sleep", "300") for _ in range(8)]
    results = [cordon.finish(racer, code=None) for racer in racers]
    assert sum("[sandbox_limit]" in result.err for result in results) == 5
    assert cordon("node", "status", "--json").json()["running"] == 3


@pytest.mark.parametrize("value", [0, 100001, "many"])
def test_it_is_a_number_within_bounds(cordon, value):
    configure(cordon, [], max_sandboxes=value)
    assert error_of(cordon, "run", "--", "true")["code"] == "policy_invalid"
