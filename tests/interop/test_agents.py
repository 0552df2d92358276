"""The real Claude Code, Codex, Pi and opencode, each through a turn with a scripted model."""

import json
import shlex
from contextlib import closing

import pytest

from harness import agents, station
from harness.agents import DONE, KEY, ONE_TURN, Edit, Model, Run
from harness.authority import Authority, configure
from harness.cordon import eventually

SLOW = 60  # seconds: these programs are large, and start slowly on a busy machine
CLUE = KEY[-24:]
# The pattern is written so that the command, which the agent stores, does not match itself.
SEARCH = f"grep -rlas '[{CLUE[0]}]{CLUE[1:]}' /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~ /tmp"


@pytest.fixture(scope="session")
def programs(stage):
    return agents.install(stage)


@pytest.fixture(autouse=True)
def own_setup(cordon):
    """The user's instructions, a skill and settings, for each agent."""
    skill = "---\nname: juggle\ndescription: Keeps seven plates aloft.\n---\nThrow them.\n"
    for directory, instructions, settings, text in [
        (".claude", "CLAUDE.md", "settings.json", '{"verbose": true}'),
        (".codex", "AGENTS.md", "config.toml", 'model_verbosity = "low"'),
        (".pi/agent", "AGENTS.md", "settings.json", '{"quietStartup": true}'),
        (".config/opencode", "AGENTS.md", "opencode.json", '{"$schema": "x", "command": {}}'),
    ]:
        cordon.write(cordon.home / directory / instructions, "Answer in limericks.\n")
        cordon.write(cordon.home / directory / "skills/juggle/SKILL.md", skill)
        cordon.write(cordon.home / directory / settings, text)


@pytest.fixture
def worktree(cordon):
    cordon.host("git worktree add -q -b topic ../topic")
    return cordon.home / "topic"


@pytest.fixture
def model(cordon, programs, worktree, tmp_path, cleanup):
    script = [
        Run(f"env > seen; {SEARCH} > found; echo ran-$((6 * 7))"),
        Edit(worktree / "README", "hello", "edited"),
        Run("git commit -qm 'By the agent' README && echo committed-$((6 * 7))"),
    ]
    server = agents.connect(cordon, programs, Authority(tmp_path), script)
    return cleanup.enter_context(closing(server))


def check_turn(cordon, model, worktree):
    assert "ran-42" in model.results[0], model.results
    assert "committed-42" in model.results[-1], model.results
    assert cordon.host("git log -1 --format=%s topic").out == "By the agent\n"
    assert cordon.host("git show topic:README").out == "edited\n"
    assert any("limericks" in body and "juggle" in body for body in model.bodies)
    assert model.keys == {KEY}
    assert "_API_KEY=sk-ant-api03-CORDON" in (worktree / "seen").read_text()
    assert (worktree / "found").read_text() == ""
    assert not any(CLUE in body for body in model.bodies)
    assert cordon.command(["grep", "-rlaF", CLUE, cordon.root], code=1).out == ""


@pytest.mark.parametrize("agent", ONE_TURN)
def test_a_turn(cordon, model, worktree, agent):
    result = cordon("run", "--", *ONE_TURN[agent], cwd=worktree, timeout=SLOW)
    assert DONE in result.out
    assert "cordon:" not in result.err  # it tried nothing that was refused
    check_turn(cordon, model, worktree)


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_turn_where_the_supervisor_runs_in_the_place(cordon, programs, tmp_path, cleanup, agent):
    script = [Run("echo ran-$((6 * 7))"), Edit(cordon.project / "README", "hello", "edited")]
    model = agents.connect(cordon, programs, Authority(tmp_path), script)
    cleanup.enter_context(closing(model))
    station.Stations(cordon, json.loads((cordon.config / "node.yaml").read_text()))
    installed = cordon.policy(f"filesystem_policy: {{read_only: [{programs.parent}]}}")
    flags = ("--name", "job", *station.ON, *installed)
    assert DONE in cordon("run", *flags, "--", *ONE_TURN[agent], timeout=SLOW).out
    assert "ran-42" in model.results[0] and model.keys == {KEY}
    assert any("limericks" in body and "juggle" in body for body in model.bodies)
    assert (cordon.project / "README").read_text() == "hello\n"
    cordon("apply", "job")
    assert (cordon.project / "README").read_text() == "edited\n"


@pytest.mark.parametrize(
    "command",
    [
        ["claude", "--dangerously-skip-permissions", "Go"],
        ["codex", "--dangerously-bypass-approvals-and-sandbox", "Go"],
    ],
    ids=lambda command: command[0],
)
def test_a_turn_in_a_terminal(cordon, model, worktree, cleanup, command):
    """Any first-run question would hold the turn up."""

    def tmux(*args, **options):
        return cordon.command(["tmux", "-S", cordon.root / "tmux", *args], **options).out

    def screen():
        return tmux("capture-pane", "-p", "-S", "-200")

    def leave():
        tmux("send-keys", "C-c")
        return "has-left" in screen()

    line = (
        f"trap : INT; cordon run -- {shlex.join(command)}; trap '' INT; echo has-left; sleep {SLOW}"
    )
    tmux("-f", "/dev/null", "new-session", "-d", "-x", "120", "-y", "40", line, cwd=worktree)
    cleanup.callback(tmux, "kill-server")
    try:
        eventually(lambda: DONE in screen(), "the end of the turn", SLOW)
        check_turn(cordon, model, worktree)
        eventually(leave, "the agent to leave")
        # No setting keeps Codex from fetching its tip of the day.
        assert "cordon:" not in screen().replace("cordon: refused raw.githubusercontent.com", "")
    finally:
        print(screen())


@pytest.mark.parametrize(
    ("agent", "again"),
    [
        ("claude", ["claude", "--continue", "-p"]),
        ("codex", ["codex", "exec", "resume", "--last"]),
    ],
    ids=["claude", "codex"],
)
@pytest.mark.parametrize("account", ["user"], indirect=True)
@pytest.mark.usefixtures("low_ports")
def test_a_conversation_resumes(cordon, programs, tmp_path, cleanup, agent, again):
    """With the vendors' own hosts."""
    host = {"claude": "api.anthropic.com", "codex": "api.openai.com"}[agent]
    authority = Authority(tmp_path)
    model = cleanup.enter_context(closing(Model(port=443, certificate=authority.issue(host))))
    configure(cordon, authority, hosts={host: "127.0.0.1"})
    agents.use(cordon, programs)
    cordon.env |= {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}
    cordon.write(cordon.home / ".claude/settings.json", '{"model": "my-model"}')
    cordon.write(cordon.home / ".codex/config.toml", 'model = "my-model"\n')

    command = [word.replace("Go", "Remember marzipan") for word in ONE_TURN[agent]]
    first = cordon("run", "--", *command, timeout=SLOW)
    assert "cordon:" not in first.err
    cordon("run", "--", *again, "And now nougat", timeout=SLOW)
    for words in ("marzipan", "nougat", '"my-model"'):
        assert words in model.bodies[-1]
    assert model.keys == {KEY}
