"""The real agents' turn, in the image that deploy/agent-image/build makes."""

import shutil

import pytest

from harness.authority import Authority, configure, inspect
from harness.sdks import link_or_copy
from harness.servers import HOST
from harness.stage import CHECKOUT
from interop import test_agents as on_the_host
from interop.test_agents import model, own_setup, worktree  # noqa: F401

# ruff: noqa: F811 (a fixture is imported, and then named as a parameter)

IN_A_TERMINAL = {
    "claude": ["claude", "--dangerously-skip-permissions", "Go"],
    "codex": ["codex", "--dangerously-bypass-approvals-and-sandbox", "Go"],
}


@pytest.fixture(scope="session")
def layout(stage):
    built = CHECKOUT / ".cache/agent-image"
    return shutil.copytree(built, stage / "agent-image", copy_function=link_or_copy)


@pytest.fixture
def programs(cordon):
    """The host has no agents."""
    return cordon.outside


@pytest.fixture(autouse=True)
def in_the_image(cordon, layout):
    cordon.write(cordon.config / "policy.yaml", f"image: {layout}\n")
    cordon("image", "pull", layout, timeout=300)


@pytest.mark.parametrize("agent", IN_A_TERMINAL)
def test_a_turn(cordon, model, worktree, agent):
    on_the_host.test_a_turn(cordon, model, worktree, agent)


@pytest.mark.parametrize("agent", IN_A_TERMINAL)
def test_a_turn_in_a_terminal(cordon, model, worktree, cleanup, agent):
    on_the_host.test_a_turn_in_a_terminal(cordon, model, worktree, cleanup, IN_A_TERMINAL[agent])


def test_curl_trusts_the_sandboxs_authority_untold(cordon, website, tmp_path):
    authority = Authority(tmp_path)
    configure(cordon, authority)
    site = website(certificate=authority.issue())
    script = f"test ! -e /usr/bin/python3; env -i curl -sSf https://{HOST}:{site.port}/hello"
    assert cordon.sh(script, *inspect(cordon, site.port)).out == "hello\n"
