"""Claude Code and Codex use `cordon mcp` as docs/sdk.md says, with a scripted model."""

import json
from contextlib import closing

import pytest

from harness import agents, manual
from harness.agents import DONE, ONE_TURN, Call
from harness.authority import Authority
from harness.mcp import LENT

SLOW = 90  # seconds
TOOL, WISH = "mcp__cordon__create_sandbox", {"policy": {"profile": "read-only"}}
CALLS = {
    "claude": Call(TOOL, WISH),
    "codex": Call("exec", f"text(JSON.stringify(await tools.{TOOL}({json.dumps(WISH)})))"),
}


@pytest.mark.parametrize("agent", CALLS)
def test_an_agent_in_a_sandbox_makes_another(cordon, stage, tmp_path, cleanup, agent):
    model = agents.connect(cordon, agents.install(stage), Authority(tmp_path), [CALLS[agent]])
    cleanup.enter_context(closing(model))
    cordon("run", "--", agent, "mcp", "add", "cordon", "--", LENT, "mcp", timeout=SLOW)
    assert DONE in cordon("run", "--provider", "cordon", "--", *ONE_TURN[agent], timeout=SLOW).out
    (result,) = model.results
    assert "/sandbox/mcp/" in result


@pytest.mark.usefixtures("low_ports")  # unconfined, so only in a network of the test's own
def test_agents_on_the_host_are_given_the_server(cordon, stage, tmp_path, cleanup):
    cleanup.enter_context(
        closing(agents.connect(cordon, agents.install(stage), Authority(tmp_path)))
    )
    cordon.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    cordon.host(manual.example("sdk.md", "codex mcp add"), timeout=SLOW)
    assert "Connected" in cordon.host("claude mcp list", timeout=SLOW).out
    server = cordon.host("codex mcp get cordon --json", timeout=SLOW).json()["transport"]
    assert (server["command"], server["args"][0]) == ("cordon", "mcp")
