"""What the sandboxes of one login share, and what Cordon does with it. No agent runs here."""

from contextlib import closing

import pytest

from harness.cordon import eventually, read_line
from harness.servers import HOST, Server

STORE = "/var/tmp/cordon-login"
FILE = f"{STORE}/auth.json"
CODEX = ("--agent", "codex", "--login")
SIGN_IN = "echo made-up-token > ~/.codex/auth.json"


def test_only_the_login_is_shared_and_only_within_its_account(cordon):
    first = cordon.sh(f"{SIGN_IN}; touch ~/.codex/history.jsonl", *CODEX)
    assert "can read the token" in first.err
    assert "nobody has signed in" in first.err
    other = cordon.repository(cordon.home / "other")
    second = cordon.sh(
        "cat ~/.codex/auth.json; test ! -e ~/.codex/history.jsonl", *CODEX, cwd=other
    )
    assert second.out == "made-up-token\n"
    assert "nobody" not in second.err
    for flags in (("--account", "work"), ("--env", "OPENAI_API_KEY=made-up")):
        cordon.sh(f"test ! -e {FILE} -a ! -e ~/.codex/auth.json", "--agent", "codex", *flags)


def test_the_store_takes_the_login_and_its_locks_and_nothing_else(cordon):
    script = f"""
        cd {STORE}; touch auth.json.lock .auth-draft; mv .auth-draft auth.json; mkdir .auth-dir
        for change in 'touch config.toml' 'mkdir hooks' 'touch .auth-dir/x' \
            'ln -s /tmp .auth-link' 'mv auth.json other' 'mkfifo .auth-pipe' \
            'rm {cordon.home}/.codex/auth.json'; do
            if $change; then exit 9; fi
        done
        ls -A
    """
    assert set(cordon.sh(script, *CODEX).out.split()) == {
        ".auth-dir",
        "auth.json",
        "auth.json.lock",
    }


def test_what_an_earlier_run_left_at_the_link_is_set_aside(cordon):
    cordon.sh("echo mine > ~/.codex/auth.json", "--agent", "codex", "--env", "OPENAI_API_KEY=x")
    assert cordon.sh(f"{SIGN_IN}; cat ~/.codex/auth.json.aside-1 {FILE}", *CODEX).out == (
        "mine\nmade-up-token\n"
    )


def test_cp_skips_the_login(cordon):
    cordon.detach("job", *CODEX)
    cordon.exec("job", f"{SIGN_IN}; echo kept > /var/tmp/note; ln -s {STORE} /tmp/way")
    cordon("cp", "job:/var/tmp", cordon.outside / "tmp")
    cordon("cp", "job:~/.codex", cordon.outside / "codex")
    for path in (FILE, STORE, "/tmp/way/auth.json"):
        assert "login" in cordon("cp", f"job:{path}", cordon.outside / "copy", code=125).err
    assert cordon.host(f"grep -rh -e kept -e made-up-token {cordon.outside}").out == "kept\n"
    cordon("cp", "README", f"job:{FILE}", code=125)
    assert cordon.exec("job", f"cat {FILE}").out == "made-up-token\n"


def test_the_receipt_says_that_the_workload_can_read_it(cordon):
    cordon.sh("true", "--name", "with", "--agent", "claude", "--account", "work")
    cordon.sh("true", "--name", "without")
    assert cordon("receipts", "with", "--json").json()[0]["login"] == {
        "agent": "claude",
        "account": "work",
        "file": f"{STORE}/.credentials.json",
        "workload_can_read": True,
    }
    assert "login" not in cordon("receipts", "without", "--json").json()[0]


def test_a_key_in_the_environment_is_not_taken_beside_a_login(cordon):
    assert "--login" in cordon("run", "--agent", "codex", "codex", code=125).err
    env = {"OPENAI_API_KEY": "made-up-key-0123456789"}
    assert "OPENAI_API_KEY" not in cordon.sh("env", *CODEX, env=env).out


@pytest.mark.parametrize(
    "endpoint",
    [
        "endpoints: [{host: auth.openai.com, port: 443, protocol: rest, access: full}]",
        "endpoints: [{host: '*.openai.com', port: 443, protocol: rest, access: full}],"
        " binaries: [{path: /bin/x}]",
    ],
)
def test_no_policy_has_the_vendors_hosts_terminated(cordon, endpoint):
    flags = cordon.policy(f"network_policies: {{api: {{{endpoint}}}}}")
    assert "would carry the login's token" in cordon.sh("true", *CODEX, *flags, code=125).err
    cordon.sh("true", "--agent", "claude", "--login", *flags)
    cordon.detach("job", *CODEX)
    assert "login's token" in cordon("policy", "set", "job", flags[1], code=125).err


def test_a_revision_and_a_later_start_keep_the_login(cordon):
    cordon.detach("job", *CODEX)
    cordon.exec("job", SIGN_IN)
    cordon("policy", "set", "job", cordon.policy("rules: [{id: no, deny: {host: a.test}}]")[1])
    assert "login" in cordon("policy", "show", "job").json()["network_policies"]
    cordon.host("cordon stop job; cordon start job")
    assert cordon.exec("job", f"cat {FILE}").out == "made-up-token\n"


def test_logins_are_listed_and_removed(cordon):
    assert cordon("login", "list", "--json").json() == []
    cordon.detach("job", *CODEX)
    cordon.exec("job", SIGN_IN)
    cordon.sh("true", "--agent", "claude", "--account", "work")
    listed = cordon("login", "list").out
    assert listed.startswith("claude/work    not signed in\ncodex/default  last written")
    for name in ("codex/..", "../logins", "claude", "codex/"):
        assert "no login named" in cordon("login", "rm", name, code=125).err
    cordon("login", "rm", "codex")
    assert not cordon.succeeds("job", f"cat {FILE}")
    assert [login["name"] for login in cordon("login", "list", "--json").json()] == ["claude/work"]


def test_a_login_that_cannot_be_had_is_refused(cordon):
    def refusal(*flags):
        return cordon.sh("true", *flags, code=125).err

    assert "is for an agent" in refusal("--login")
    assert "cannot name an account" in refusal("--agent", "codex", "--account", "../claude")
    cordon.write(cordon.home / ".codex/auth.json", "the user's own")
    shared = cordon.policy("filesystem_policy: {read_write: [~/.codex]}")
    assert "the login needs its own" in refusal(*CODEX, *shared)
    for section in ("network_policies", "filesystem_policy"):
        cordon.write(cordon.config / "policy.yaml", f"locked: [{section}]")
        assert "has locked" in refusal(*CODEX)


@pytest.mark.parametrize(
    "section",
    [
        "{hosts: [a.test]}",
        "{file: ../token, hosts: [a.test]}",
        "{file: token, beside: ['*'], hosts: [a.test]}",
        "{file: token, hosts: ['*.a.test']}",
        "{file: token, hosts: [a.test], link: /etc/token}",
    ],
)
def test_a_users_agent_can_have_a_login(cordon, section):
    file = cordon.config / "agents/mine.yaml"
    cordon.write(file, f"agent: {{login: {section}}}")
    assert "mine.yaml:1:" in cordon.sh("true", "--agent", "mine", "--login", code=125).err
    cordon.write(file, "agent: {login: {file: token, hosts: [A.test], link: ~/.mine/token}}")
    cordon.sh(f"echo x > ~/.mine/token; test -s {STORE}/token", "--agent", "mine", "--login")


def test_sandboxes_take_turns_at_the_host_that_refreshes(cordon):
    with closing(Server(lambda peer: None)) as server:
        cordon.pin({HOST: "127.0.0.1"})
        section = f"{{file: token, hosts: [{HOST}], take_turns: {HOST}}}"
        cordon.write(cordon.config / "agents/mine.yaml", f"agent: {{login: {section}}}")
        for name, account in (("first", "shared"), ("second", "shared"), ("third", "apart")):
            cordon.detach(
                name, "--agent", "mine", "--account", account, "--allow", f"{HOST}:{server.port}"
            )
        connect = f"bash -c 'echo trying; : < /dev/tcp/{HOST}/{server.port}'"
        cordon.exec("third", connect)
        cordon.exec("first", f"{connect}; {connect}")
        waiting = cordon.start("exec", "second", "--", "sh", "-c", connect)
        assert read_line(waiting) == "trying\n"
        cordon.exec("first", f"echo new > {STORE}/token")
        assert "Connection refused" in cordon.finish(waiting, code=1).err
        eventually(lambda: cordon.succeeds("second", connect), "the second one's turn")


def test_a_review_keeps_the_login_and_does_not_show_it(cordon):
    cordon.sh(f"{SIGN_IN}; echo reviewed > new", "--name", "job", "--profile", "review", *CODEX)
    changes = cordon("diff", "job").out
    assert "reviewed" in changes
    assert "made-up-token" not in changes
    cordon("apply", "job")
    holders = cordon.host(f"grep -rlxD skip --exclude-dir=work made-up-token {cordon.root}").out
    assert holders == f"{cordon.state}/logins/codex/default/auth.json\n"
