"""Claude Code and Codex use `cordon mcp` as docs/sdk.md says, with a scripted model."""

import json
from contextlib import closing

import pytest

from harness import agents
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
