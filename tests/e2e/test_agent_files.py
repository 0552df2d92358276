"""What an agent's file gives a sandbox, with a shell in the agent's place."""

import json
import random
import tomllib
from contextlib import closing, contextmanager

import pytest

from harness import images
from harness.agents import KEY, Model
from harness.cordon import read_line
from harness.terminal import Terminal

ASK = """curl -s -o /dev/null -w '%{http_code}' -X POST -H "x-api-key: $ANTHROPIC_API_KEY" """
MESSAGES = ASK + '"$ANTHROPIC_BASE_URL/v1/messages"'
REACHED = "404"  # the scripted model's answer to an empty request


@pytest.fixture(autouse=True)
def impostors(cordon):
    """`claude SCRIPT` and `codex SCRIPT` run the script."""
    script = '#!/bin/sh\n[ "$1" = --settings ] && shift 2\nexec sh -ec "$*"\n'
    for name in ("claude", "codex", "mine"):
        cordon.write(cordon.root / "tools/bin" / name, script, 0o755)
    cordon.env["PATH"] += f":{cordon.root}/tools/bin"
    cordon.env |= {"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}


@pytest.fixture
def gateway(cordon, cleanup):
    model = cleanup.enter_context(closing(Model()))
    cordon.env["ANTHROPIC_BASE_URL"] = f"http://localhost:{model.port}/llm/"
    return model


def claude(cordon, script, *flags, **options):
    return cordon("run", *flags, "--", "claude", script, **options)


def refusal(cordon, *flags, script="true", **options):
    result = claude(cordon, script, "--json", *flags, code=125, **options)
    assert KEY not in result.out + result.err
    answer = json.loads(result.out or result.err)
    return answer.get("error", answer)


def home_of(cordon, agent="claude"):
    (home,) = cordon.state.glob(f"projects/project-*/{agent}")
    return home


# Choosing one


def test_an_agent_is_recognized_named_or_declined(cordon):
    show = "echo ${IS_SANDBOX-no} ${ANTHROPIC_API_KEY+key}"
    assert claude(cordon, show).out == "1 key\n"
    assert cordon("run", "--", cordon.root / "tools/bin/claude", show).out == "1 key\n"
    assert cordon.sh(show, "--agent", "Claude").out == "1 key\n"
    assert cordon.sh(show).out == "no\n"
    assert claude(cordon, show, "--agent", "none").out == "no\n"
    assert refusal(cordon, "--agent", "cloud")["code"] == "agent_unknown"


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_user_adds_and_replaces_agents(cordon, start, newline):
    text = """agent:
      arguments: [echo, first]
      env: {WHERE: "${project}"}
      files: {/etc/mine/deep/settings: "placed\\n", /usr/share/mine: "too\\n"}
    """
    for name in ("mine", "claude"):
        cordon.write(
            cordon.config / f"agents/{name}.yaml", (start + text.replace("\n", newline)).encode()
        )
        script = "$WHERE ${IS_SANDBOX-}; cat /etc/mine/deep/settings /usr/share/mine /etc/hosts"
        lines = cordon("run", "--", name, script).out.splitlines()
        assert lines[:3] == [f"first {cordon.project}", "placed", "too"]
        assert "cordon" in lines[3]  # what covered the host's /etc still does
    for change in ("echo >> /etc/mine/deep/settings", "touch /etc/mine/x", "touch /etc/x"):
        cordon.sh(f"({change}) || exit 7", "--agent", "mine", code=7)


def test_a_plain_layer_applies_only_when_named(cordon):
    cordon.write(cordon.config / "agents/mine.yaml", "profile: read-only\n")
    cordon("run", "--", "mine", "touch file")
    cordon("run", "--agent", "mine", "--", "mine", "touch file", code=1)


@pytest.mark.parametrize(
    "section",
    [
        "{sead: {}}",
        "{seed: {/etc/x: y}}",
        "{carry: [~/]}",
        "{files: {~/../x: y}}",
        "{env: [A]}",
        "{models: {m: {key: [K], url: 'https://a.test'}}}",
        "{settings: {~/a.ini: {keep: [a]}}}",
    ],
)
def test_a_mistake_in_the_file_is_located(cordon, section):
    file = cordon.write(cordon.config / "agents/claude.yaml", f"\nagent: {section}\n")
    error = refusal(cordon)
    assert (error["code"], error["file"], error["line"]) == ("policy_invalid", str(file), 2)


def test_a_project_can_neither_be_an_agent_nor_hide_its_files(cordon):
    cordon.write("cordon.yaml", "agent: {env: {A: b}}\n")
    assert refusal(cordon)["code"] == "policy_invalid"
    cordon.write("cordon.yaml", "filesystem_policy: {deny: [/etc/claude-code]}\n")
    assert refusal(cordon)["code"] == "agent_conflict"


def test_files_are_placed_in_an_image_too(cordon):
    layout = images.write_layout(cordon.outside / "image", images.Image([images.base()]))
    cordon.write(cordon.home / ".codex/AGENTS.md", "instructions\n")
    script = "cat /etc/codex/managed_config.toml ~/.codex/AGENTS.md; ! touch /etc/codex/more"
    shown = cordon.sh(script, "--agent", "codex", "--image", layout).out
    assert "danger-full-access" in shown and shown.endswith("instructions\n")


# The home


def test_the_home_lasts_for_one_project_and_agent(cordon):
    seeded = json.loads(claude(cordon, "cat ~/.claude.json; echo {} > ~/.claude.json").out)
    assert list(seeded["projects"]) == [str(cordon.project)]
    assert claude(cordon, "cat ~/.claude.json", "--name", "named").out == "{}\n"
    cordon("rm", "named")
    assert claude(cordon, "cat ~/.claude.json").out == "{}\n"
    other = cordon.repository(cordon.home / 'an "other"')
    assert str(other) in claude(cordon, "cat ~/.claude.json", cwd=other).json()["projects"]
    cordon("run", "--", "codex", "test ! -e ~/.claude.json")
    assert not (cordon.home / ".claude.json").exists()


def test_only_sandboxes_with_the_same_profile_and_denies_share_a_home(cordon):
    def marks(mark, *flags):
        result = claude(cordon, f"echo {mark} >> ~/marks; cat ~/marks", *flags)
        return "".join(result.out.split()), "new home" in result.err

    def denying(paths):
        return cordon.policy(f"filesystem_policy: {{deny: [{paths}]}}")

    assert marks("a") == ("a", False)
    assert marks("b", "--profile=review") == ("b", True)
    assert marks("c", "--profile=read-only") == ("c", True)
    assert marks("d", *denying("./.env")) == ("d", True)
    assert marks("e", *denying("./.env, ./keys")) == ("e", True)
    assert marks("f", *denying(f"./keys, {cordon.project}/.env, ./keys")) == ("ef", False)
    assert marks("g", "--profile=review") == ("bg", False)
    assert marks("h", "--allow=a.example.test", "--timeout=1h") == ("ah", False)

    def listed():
        return cordon("home", "list", "--json").json()

    cordon("home", "rm", listed()[0]["name"])
    assert [home["agent"] for home in listed()] == ["claude"] * 4
    cordon("run", "--", "codex", "true")
    claude(cordon, "sleep 600", "-d", "--name", "job", "--profile=read-only")
    assert "still_running" in cordon("home", "rm", "claude", code=125).err
    assert len(listed()) == 5
    cordon("rm", "-f", "job")
    cordon("home", "rm", "claude")
    assert [home["agent"] for home in listed()] == ["codex"]


def test_the_home_follows_whether_the_project_is_writable_whatever_says_so(cordon):
    def marks(mark, *flags):
        return claude(cordon, f"printf {mark} >> ~/marks; cat ~/marks", *flags).out

    assert marks("a") == "a"
    assert marks("b", *cordon.policy("filesystem_policy: {read_only: [./]}")) == "b"
    assert marks("c", "--profile=read-only") == "bc"
    writable = cordon.policy("filesystem_policy: {read_write: [./]}")
    assert marks("d", "--profile=read-only", *writable) == "ad"
    cordon.write("src/main.c", "")
    in_part = cordon.policy("filesystem_policy: {read_write: [./src]}")
    assert marks("e", "--profile=read-only", *in_part) == "e"


def test_homes_are_listed_and_removed(cordon):
    def listed():
        return [home["name"] for home in cordon("home", "list", "--json").json()]

    assert listed() == []
    other = cordon.repository(cordon.home / "other")
    kept = cordon.write(cordon.outside / "kept", "text")
    claude(cordon, f"touch ~/mark; ln -s {kept.parent} ~/link; mkdir -p ~/a/b; chmod 0 ~/a")
    claude(cordon, "touch ~/mark", cwd=other)
    others, ours = listed()
    assert cordon("home", "list").out.split() == [others, ours]

    claude(cordon, "sleep 600", "-d", "--name", "job")
    assert "still_running" in cordon("home", "rm", "claude", code=125).err
    cordon("rm", "-f", "job")
    for name in ("codex", "none", "../logins", f"{ours}/..", ours.replace("claude", "")):
        cordon("home", "rm", name, code=125)
    assert listed() == [others, ours]

    cordon("home", "rm", "claude")
    assert listed() == [others] and kept.exists()
    claude(cordon, "test ! -e ~/mark; test -s ~/.claude.json")
    cordon("home", "rm", others)
    assert listed() == [ours]


def test_two_sandboxes_share_it_and_keep_their_own_settings(cordon):
    first = cordon.start("run", "--", "claude", "echo up; read x; cat ~/note; git config user.name")
    assert read_line(first) == "up\n"
    cordon.host("git config --global user.name Other")
    assert claude(cordon, "echo shared > ~/note; git config user.name").out == "Other\n"
    assert cordon.finish(first, input=b"\n").out == "shared\nAda Tester\n"


def test_no_link_in_the_home_is_followed(cordon):
    claude(cordon, "true")
    home, target = home_of(cordon), cordon.outside
    cordon.write(cordon.home / ".claude/CLAUDE.md", "mine\n")
    plant = f"rm -rf .claude .claude.json; ln -s {target} .claude; ln -s {target}/x .claude.json"
    cordon.host(plant, cwd=home)
    assert claude(cordon, "cat ~/.claude/CLAUDE.md").out == "mine\n"
    assert list(target.iterdir()) == []
    assert (home / ".claude.aside-1").readlink() == target


def test_the_homes_settings_lose_their_env_and_nothing_else(cordon):
    def after(change):
        claude(cordon, f"cd ~/.claude; rm -f settings.json; {change}")
        return claude(cordon, "cat ~/.claude/settings.json || true").out

    assert after("""echo '{"a":  1}' > settings.json""") == '{"a":  1}\n'
    assert after(r"""printf %s '{"a": 1, "\u0065nv": {}}' > settings.json""") == '{"a":1}'
    assert "nv" in (home_of(cordon) / ".claude/settings.json.aside-1").read_text()
    assert after("""echo '{"env": {}, "env": {}}' > settings.json""") == ""
    assert after("""echo '{"env": {}}' > other; ln -s other settings.json""") == ""
    assert after("mkfifo settings.json") == ""


def test_an_update_of_the_agent_is_followed(cordon):
    cordon.env["PATH"] = f"{cordon.home}/.local/bin:{cordon.env['PATH']}"
    for version in ("1", "2"):
        program = cordon.home / ".local/share/claude/versions" / version
        cordon.write(program, f"#!/bin/sh\necho {version} $IS_SANDBOX\n", 0o755)
        cordon.host(f"mkdir -p ~/.local/bin && ln -sf {program} ~/.local/bin/claude")
        assert claude(cordon, "").out == f"{version} 1\n"


# What comes along


def test_instructions_and_settings_come_along_without_secrets(cordon):
    own = cordon.home / ".claude"
    cordon.write(cordon.home / "dotfiles/CLAUDE.md", "instructions\n")
    cordon.write(own / "skills/one/SKILL.md", "skill\n")
    cordon.write(own / ".credentials.json", "hunter2")
    cordon.write(own / "settings.json", '\ufeff{"model": "m",\r\n"env": {"TOKEN": "hunter2"}}')
    cordon.write(cordon.home / "elsewhere/two/SKILL.md", "linked\n")
    cordon.write(cordon.home / ".ssh/id", "hunter2")
    cordon.host("ln -s ../dotfiles/CLAUDE.md . && ln -s . commands", cwd=own)
    cordon.host("ln -s ~/elsewhere/two . && ln -s ~/.ssh out", cwd=own / "skills")
    result = claude(cordon, "cd ~/.claude; cat CLAUDE.md skills/*/SKILL.md settings.json")
    assert result.out == 'instructions\nskill\nlinked\n{"model":"m"}'
    for name in (".credentials.json", "env in ~/.claude/settings.json", "commands", "skills/out"):
        assert name in result.err
    claude(cordon, "grep -rs 'hunter[2]' ~ /etc/claude-code || exit 7", code=7)
    assert "hunter2" not in cordon("policy", "compile", "--", "claude").out
    for path in ("CLAUDE.md", "skills/one/SKILL.md", "skills/one/new", "settings.json"):
        claude(cordon, f"echo x >> ~/.claude/{path} || exit 7", code=7)
    denied = cordon.policy("filesystem_policy: {deny: [~/dotfiles]}")
    result = claude(cordon, "cat ~/.claude/CLAUDE.md", *denied, code=1)
    assert result.out == "" and "CLAUDE.md (denied)" in result.err


def test_grants_pass_through_a_linked_directory_of_the_agents(cordon):
    for name in ("CLAUDE.md", "rules/one", "extra/two", "private"):
        cordon.write(cordon.home / "dotfiles/claude" / name, f"{name}\n")
    cordon.host("ln -s dotfiles/claude ~/.claude")
    granted = cordon.policy("filesystem_policy: {read_only: [~/.claude/rules, ~/.claude/extra]}")
    script = "cd ~/.claude; cat CLAUDE.md rules/* extra/*; touch new; ! cat private"
    assert claude(cordon, script, *granted).out == "CLAUDE.md\nrules/one\nextra/two\n"
    assert claude(cordon, "cat ~/.claude/extra/* || exit 7", code=7).out == ""


def test_a_link_among_the_skills_brings_no_more_than_a_grant_does(cordon):
    """What comes along is read as its owner would, and a grant of the system is not."""
    cordon.write(cordon.home / ".claude/skills/one/SKILL.md", "skill\n")
    cordon.host("ln -s /etc/passwd ~/.claude/skills/users")
    result = claude(cordon, "ls ~/.claude/skills")
    assert result.out == "one\n" and "skills/users (a link to /etc/passwd)" in result.err


@pytest.mark.parametrize("checkout", [True, False])
def test_a_sandbox_in_the_dotfiles_cannot_have_a_key_carried(cordon, checkout):
    dotfiles = cordon.home / "dotfiles"
    if checkout:
        cordon.repository(dotfiles)
    cordon.write(dotfiles / "AGENTS.md", "instructions\n")
    cordon.write(cordon.home / ".ssh/id", "hunter2")
    cordon.write(cordon.home / "elsewhere/SKILL.md", "skill\n")
    cordon.host("mkdir .claude && ln -s ~/dotfiles/CLAUDE.md .claude", cwd=cordon.home)
    cordon.host("ln -s ~/dotfiles/commands ~/dotfiles/skills .claude", cwd=cordon.home)
    show = "cd ~/.claude; cat CLAUDE.md commands/* skills/* skills/*/* || true"

    harmless = "ln -s AGENTS.md CLAUDE.md; mkdir skills; ln -s ~/elsewhere skills/one"
    cordon.sh(harmless, cwd=dotfiles)
    assert claude(cordon, show).out == "instructions\nskill\n"

    plant = "rm -r CLAUDE.md skills; ln -s ~/.ssh/id CLAUDE.md; ln -s ~/.ssh commands"
    cordon.sh(f"{plant}; ln -s ~/.ssh skills", cwd=dotfiles)
    result = claude(cordon, show)
    assert result.out == ""
    assert "~/.claude/CLAUDE.md (a sandbox could have made the link)" in result.err


def test_toml_settings_are_filtered_by_key(cordon):
    text = '''
        # token hunter2
        model = "a # b"  # hunter2
        notify = [
          "hunter2",
        ]
        other = """
        model = "hunter2"
        """
        [mcp_servers.x]
        model = "hunter2"
        [tui]
        animations = false
    '''
    file = cordon.write(cordon.home / ".codex/config.toml", text)
    result = cordon("run", "--", "codex", "cat /etc/codex/config.toml")
    assert result.out == 'model = "a # b"\n[tui]\nanimations = false\n'
    assert "mcp_servers, notify, other in ~/.codex/config.toml" in result.err
    cordon.write(file, 'model = "open\ntoken = "hunter2"\n')
    result = cordon("run", "--", "codex", "test ! -e /etc/codex/config.toml")
    assert "config.toml (malformed)" in result.err


def test_toml_settings_agree_with_a_real_parser(cordon):
    chance = random.Random(6)
    values = ['"a#b"', "'c\\'", '"\\"["', '""', "1", "[\n1, # ]\n[2],\n]", "{a = '}'}"]
    values += ['"""\n[tui]\nx = "\\""""', "'''\nmodel = 1\n''''"]
    kept = {"model", "personality", "tui"}
    for _ in range(25):
        keys = chance.sample([*sorted(kept), "notify", "models", "mcp_servers"], 6)
        lines = [f" {key} = {chance.choice(values)} # it's [" for key in keys[:3]]
        for key in keys[3:]:
            header = chance.choice(["[{}]", "[[{}]]", '[ "{}" . a ]']).format(key)
            lines += [header, f"model = {chance.choice(values)}"]
        text = "\n".join(lines).replace("\n", chance.choice(["\n", "\r\n"]))
        cordon.write(cordon.home / ".codex/config.toml", text.encode())
        placed = cordon("policy", "compile", "--", "codex").json()["agent"]["files"]
        wanted = {key: value for key, value in tomllib.loads(text).items() if key in kept}
        assert tomllib.loads(placed["/etc/codex/config.toml"]) == wanted, text


def test_presets_are_offered_once(cordon):
    def has_npm(**options):
        return "npm" in json.dumps(cordon("policy", "compile", "--", "claude", **options).json())

    cordon.write("package.json", "{}")
    cordon.write("go.mod", "module m\n")
    assert "add --allow go --allow npm\n" in claude(cordon, "true").err
    assert claude(cordon, "true").err == "" and not has_npm()
    argv = [cordon.program, "run", "--", "claude", "echo began"]
    with closing_terminal(cordon, argv) as terminal:
        terminal.expect(r"--allow go\)\? \[y/N\] ")
        terminal.type("\n")
        terminal.expect(r"--allow npm\)\? \[y/N\] ")
        terminal.type(" Yes\n")
        assert terminal.wait() == 0
    with closing_terminal(cordon, argv) as terminal:
        assert terminal.wait() == 0 and terminal.screen.strip().startswith(b"began")
    assert has_npm() and "golang" not in cordon("policy", "compile", "--", "claude").out
    assert not has_npm(cwd=cordon.repository(cordon.home / "other"))


@contextmanager
def closing_terminal(cordon, argv):
    terminal = Terminal(cordon, argv)
    try:
        yield terminal
    finally:
        terminal.hang_up()


# The key


def test_the_key_goes_only_to_the_models_paths(cordon, gateway):
    assert claude(cordon, MESSAGES).out == REACHED
    for path in ("/v1/files", "/api/event_logging/v2/batch", "/../v1/messages"):
        assert claude(cordon, ASK + f'"$ANTHROPIC_BASE_URL{path}"').out == "403"
    assert (gateway.requests, gateway.keys) == ([("POST", "/llm/v1/messages")], {KEY})
    assert cordon("provider", "list", "--json").json() == []


def test_a_bearer_token_comes_first(cordon, gateway):
    script = 'curl -s -H "Authorization: Bearer $ANTHROPIC_AUTH_TOKEN" -X POST '
    script += '"$ANTHROPIC_BASE_URL/v1/messages"; test -z "$ANTHROPIC_API_KEY"'
    claude(cordon, script, env={"ANTHROPIC_AUTH_TOKEN": " a-gateway-token\r\n"})
    assert gateway.keys == {"a-gateway-token"}


def test_the_key_outlasts_the_node_a_hold_and_a_revision_but_not_the_run(cordon, gateway):
    def ask():
        return cordon.exec("job", MESSAGES, code=None).out

    claude(cordon, "exec sleep 300", "-d", "--name", "job")
    del cordon.env["ANTHROPIC_API_KEY"], cordon.env["OPENAI_API_KEY"]
    cordon("node", "stop")
    assert ask() == REACHED
    cordon("hold", "job")
    assert cordon.inspect("job")["providers"]["env.ANTHROPIC_API_KEY"]["state"] == "held"
    cordon("release", "job")
    assert ask() == REACHED
    wider = "network_policies: {a: {endpoints: [{host: a.test, port: 443}]}}"
    cordon("policy", "set", "job", cordon.policy(wider)[1])
    assert ask() == REACHED and gateway.keys == {KEY}
    cordon.command(["grep", "-rlaF", KEY, cordon.root], code=1)

    cordon("stop", "job")
    assert "key_missing" in cordon("start", "job", code=125).err
    cordon.env["ANTHROPIC_API_KEY"] = "another-made-up-key"
    moved = cordon("start", "job", env={"ANTHROPIC_BASE_URL": None}, code=125)
    assert "provider_changed" in moved.err
    cordon("start", "job")
    assert ask() == REACHED and gateway.keys == {KEY, "another-made-up-key"}


def test_a_stored_provider_or_env_takes_its_place(cordon, gateway):
    url = f"http://localhost:{gateway.port}"
    add = ("provider", "add", "mine", "--type", "anthropic", "--url", url, "--from-stdin")
    cordon(*add, input=b"the-stored-key")
    script = MESSAGES + "; echo; echo $ANTHROPIC_API_KEY"
    status, placeholder = claude(cordon, script, "--provider", "mine").out.split()
    assert (status, gateway.keys) == (REACHED, {"the-stored-key"})
    assert placeholder.endswith("_cordon_placeholder_")
    passed = ("--env", "ANTHROPIC_API_KEY")
    allow = f"--allow host.cordon.internal:{gateway.port}"
    assert refusal(cordon, *passed)["hint"] == f"add {allow}"
    assert claude(cordon, script, *passed, *allow.split()).out.split() == [REACHED, KEY]


@pytest.mark.parametrize(
    ("env", "code"),
    [
        ({"ANTHROPIC_API_KEY": None}, "key_missing"),
        ({"ANTHROPIC_API_KEY": " "}, "key_missing"),
        ({"ANTHROPIC_API_KEY": "short"}, "secret_invalid"),
        ({"ANTHROPIC_BASE_URL": "http://llm.example.test"}, "gateway_invalid"),
        ({"ANTHROPIC_BASE_URL": f"https://me:{KEY}@llm.example.test"}, "gateway_invalid"),
        ({"ANTHROPIC_BASE_URL": "llm.example.test"}, "gateway_invalid"),
    ],
)
def test_a_hopeless_launch_is_refused_at_once(cordon, env, code):
    assert refusal(cordon, env=env)["code"] == code


def test_what_needs_no_key_runs_without_one(cordon):
    del cordon.env["ANTHROPIC_API_KEY"]
    assert "key_missing" not in claude(cordon, "--version", code=None).err
    claude(cordon, "true", "--env", "CLAUDE_CODE_USE_BEDROCK=1")
    assert "has no key" in cordon.sh("true", "--agent", "claude").err


def test_help_is_given_without_a_key_or_with_a_faulty_one(cordon):
    cordon.write(cordon.root / "tools/bin/codex", "#!/bin/sh\necho ran\n", 0o755)

    def runs(words, key=None):
        result = cordon(
            "run", "--", "codex", *words.split(), env={"OPENAI_API_KEY": key}, code=None
        )
        return result.out == "ran\n"

    assert runs("exec --help") and runs("mcp list") and runs("--version", "short")
    assert not runs("exec -- --help") and not runs("exec mcp") and not runs("exec", "short")


def test_with_no_key_a_subscription_is_offered_where_there_is_one(cordon):
    no_key = {"ANTHROPIC_API_KEY": None, "OPENAI_API_KEY": None}
    assert "--login" in refusal(cordon, env=no_key)["hint"]
    assert claude(cordon, "echo ran", "--login", env=no_key).out == "ran\n"
    cordon.write(cordon.root / "tools/bin/pi", "#!/bin/sh\n", 0o755)
    said = cordon("run", "--", "pi", env=no_key, code=125).err
    assert "key_missing" in said and "--login" not in said


def test_a_missing_key_leaves_no_worktree(cordon):
    flags = "--worktree", "--name", "fix"
    assert refusal(cordon, *flags, env={"ANTHROPIC_API_KEY": None})["code"] == "key_missing"
    assert claude(cordon, "git branch --show-current", *flags).out == "cordon/fix\n"


def test_the_real_key_is_kept_out_of_the_command(cordon):
    assert refusal(cordon, script=f"echo {KEY}")["code"] == "secret_exposed"
    assert refusal(cordon, "--env", "OPENAI_API_KEY")["code"] == "secret_exposed"


def test_a_refused_model_is_reported_at_once(cordon, gateway):
    workspace = cordon.config / "policy.yaml"
    endpoint = f"{{host: host.cordon.internal, port: {gateway.port}}}"
    cordon.write(workspace, f"rules: [{{id: no-model, deny: {endpoint}}}]")
    error = refusal(cordon)
    assert error["code"] == "model_refused" and "no-model" in error["hint"]
    locked = "locked: [network_policies]\n"
    cordon.write(workspace, locked)
    error = refusal(cordon)
    assert error["code"] == "rule_locked" and "host.cordon.internal" in error["message"], error
    cordon.write(workspace, f"{locked}network_policies: {{llm: {{endpoints: [{endpoint}]}}}}")
    assert claude(cordon, MESSAGES).out == REACHED and gateway.keys == {KEY}
