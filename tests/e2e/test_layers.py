"""The workspace, project and agent layers, their locks, and trust in a cordon.yaml."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness.approvals import configure, pending

A, B = "a.example.test", "b.example.test"
GOLDEN = Path(__file__).parent / "golden"


@pytest.fixture
def site(cordon, website):
    configure(cordon, [A, B])
    return website()


def workspace(cordon, text):
    return cordon.write(cordon.config / "policy.yaml", text)


def allowing(host, site):
    return f"rules: [{{allow: {{host: {host}, port: {site.port}}}}}]\n"


def fetch(host, site):
    return f"curl -sf {host}:{site.port}/hello"


def reaches(cordon, host, site, *flags, **options):
    result = cordon.sh(fetch(host, site), *flags, code=None, **options)
    assert result.code != 125, result
    return result.out == "hello\n"


def refusal(cordon, *words):
    result = cordon(*words, "--json", code=125)
    return json.loads(result.stdout or result.stderr)["error"]


@pytest.mark.parametrize("profile", ["workspace-write", "read-only"])
def test_the_effective_policy_of_each_profile(cordon, profile):
    workspace(cordon, (GOLDEN / "workspace.yaml").read_text())
    cordon.write("cordon.yaml", (GOLDEN / "project.yaml").read_text())
    cordon.write(cordon.config / "agents/coder.yaml", (GOLDEN / "agent.yaml").read_text())
    cordon("policy", "trust")
    flags = ["--profile", profile, "--agent", "coder", "--allow", "docs.example.test:443"]
    text = cordon("policy", "compile", "--json", *flags, env={"PATH": "/usr/bin"}).out
    effective = json.loads(text.replace(str(cordon.home), "/home/ada"))
    for paths in ("read_only", "read_write"):
        effective["filesystem_policy"][paths].sort()
    assert effective == json.loads((GOLDEN / f"{profile}.json").read_text())


def test_each_layer_allows_and_any_deny_wins(cordon, site):
    cordon.write(cordon.config / "agents/coder.yaml", allowing(A, site))
    assert reaches(cordon, A, site, "--agent", "coder")
    assert not reaches(cordon, A, site)
    assert refusal(cordon, "policy", "compile", "--agent", "../policy")["code"] == "agent_unknown"

    workspace(cordon, f"rules: [{{id: not-a, deny: {{host: {A}}}}}]")
    flags = ["--agent", "coder", "--allow", f"{A}:{site.port}", *cordon.policy(allowing(A, site))]
    assert not reaches(cordon, A, site, *flags)
    replaced = cordon.policy(f"rules: [{{id: not-a, allow: {{host: '{A}:{site.port}'}}}}]")
    assert reaches(cordon, A, site, *replaced)

    own = workspace(cordon, f"rules: [{{id: not-a, deny: {{host: {A}}}, locked: true}}]")
    error = refusal(cordon, "policy", "compile", *replaced)
    assert (error["code"], error["file"], error["line"]) == ("rule_locked", replaced[1], 1)
    assert "rule_locked" in cordon("policy", "check", replaced[1], code=1).err
    assert cordon.sh("echo ran", *replaced, code=125).out == ""
    cordon("policy", "check", own)


def test_a_deny_holds_against_a_provider(cordon, site):
    add = ["provider", "add", "key", "--host", f"{A}:{site.port}", "--from-env", "KEY"]
    cordon(*add, env={"KEY": "secret-0123456789abcdef"})
    assert reaches(cordon, A, site, "--provider", "key")
    workspace(cordon, "rules: [{deny: {host: '**.test'}}]")
    assert not reaches(cordon, A, site, "--provider", "key")
    workspace(cordon, "locked: [network_policies]")
    assert refusal(cordon, "policy", "compile", "--provider", "key")["code"] == "rule_locked"
    workspace(cordon, "locked: [network_policies]\nproviders: [key]")
    assert reaches(cordon, A, site)


def test_a_locked_network_is_a_ceiling_for_flags_files_and_grants(cordon, site):
    endpoint = f"{{host: {A}, port: {site.port}, access: read-only}}"
    text = f"network_policies: {{n: {{endpoints: [{endpoint}]}}}}\n"
    post = f"curl -s -o /dev/null -w '%{{http_code}}' -d x {A}:{site.port}/hello"
    wider = cordon.policy(text.replace("read-only", "read-write"))
    workspace(cordon, text)
    assert cordon.sh(post, *wider).out == "501"

    workspace(cordon, text + "locked: [network_policies]")
    assert cordon.sh(post, *wider).out == "403"
    assert reaches(cordon, A, site, *wider)
    assert refusal(cordon, "policy", "compile", "--allow", B)["code"] == "rule_locked"
    cordon.detach("job")
    assert refusal(cordon, "allow", "job", f"{B}:{site.port}")["code"] == "rule_locked"
    assert not cordon.succeeds("job", fetch(B, site))


def test_locked_files_are_a_ceiling(cordon):
    grant = cordon.policy(f"filesystem_policy: {{read_write: [{cordon.outside}]}}")
    cordon.sh(f"touch {cordon.outside}/a", *grant)
    workspace(cordon, "locked: [filesystem_policy]")
    assert "rule_locked" in cordon.sh(f"touch {cordon.outside}/b", *grant, code=125).err
    tighter = cordon.policy("filesystem_policy: {read_only: [./README]}")
    cordon.sh("touch new; ! (echo >>README)", *tighter)
    cordon.sh("! mkdir .vscode", *cordon.policy("filesystem_policy: {read_write: [./.vscode]}"))


def test_trust_is_for_one_content_at_one_place(cordon, site):
    text = allowing(A, site)
    file = cordon.write("cordon.yaml", text)
    assert not reaches(cordon, A, site)
    assert "cordon policy trust" in cordon.sh("true").err
    assert f"allows connections to {A}:{site.port}" in cordon("policy", "trust").out
    assert reaches(cordon, A, site)
    assert cordon.sh("! cordon policy trust 2>/dev/null").err == ""
    assert cordon.host("git status --porcelain").out == "?? cordon.yaml\n"

    copy = cordon.repository(cordon.home / "copy")
    shutil.copy(file, copy)
    assert not reaches(cordon, A, site, cwd=copy)

    cordon.write(file, text + "# an edit\n")
    assert not reaches(cordon, A, site)
    assert "has changed since you trusted it" in cordon.sh("true").err
    answer = cordon("policy", "trust", file, "--json", cwd=copy).json()
    assert (answer["file"], answer["changed"]) == (str(file), True)
    assert reaches(cordon, A, site)

    assert "no longer" in cordon("policy", "trust", "--revoke").out
    assert not reaches(cordon, A, site)


@pytest.mark.parametrize("damage", ["{", '{"version": 2, "digest": "DIGEST"}'])
def test_a_record_that_cannot_be_read_trusts_nothing(cordon, site, damage):
    cordon.write("cordon.yaml", allowing(A, site))
    digest = cordon("policy", "trust", "--json").json()["digest"]
    (record,) = (cordon.state / "trusted").iterdir()
    assert json.loads(record.read_text())["version"] == 1
    record.write_text(damage.replace("DIGEST", digest))
    assert not reaches(cordon, A, site)
    cordon("policy", "trust")
    assert reaches(cordon, A, site)


def test_only_a_sound_file_that_cordon_would_find_is_trusted(cordon):
    assert refusal(cordon, "policy", "trust")["code"] == "policy_unreadable"
    assert refusal(cordon, "policy", "trust", cordon.write("other.yaml", ""))["code"] == "usage"
    assert refusal(cordon, "policy", "trust", cordon.write("a/cordon.yaml", ""))["code"] == "usage"
    cordon.write("cordon.yaml", "rules: [{alow: {host: a.test}}]")
    assert "allow" in refusal(cordon, "policy", "trust")["hint"]
    assert not (cordon.state / "trusted").exists()


def test_an_untrusted_ask_opens_nothing(cordon, site):
    cordon.write("cordon.yaml", "rules: [{ask: {host: '*.example.test'}}]")
    cordon.detach("job", "--allow", f"{A}:{site.port}")
    assert not cordon.succeeds("job", fetch(B, site))
    assert cordon("approvals", "--json").json() == []
    held = cordon.start("exec", "job", "--", *fetch(A, site).split())
    cordon("approve", pending(cordon)["id"], "--once")
    assert cordon.finish(held).out == "hello\n"


def test_a_saved_approval_answers_the_ask_next_time(cordon, site):
    workspace(cordon, "rules: [{ask: {host: '*.example.test'}}, {ask: {command: 'ls *'}}]")
    cordon.write("cordon.yaml", "# ours\r\nversion: 1\r\n", mode=0o640)
    cordon("policy", "trust")
    cordon.detach("job")
    for script in (fetch(A, site), "ls README"):
        held = cordon.start("exec", "job", "--", "sh", "-c", script)
        cordon("approve", pending(cordon)["id"], "--save")
        cordon.finish(held)
    saved = cordon.project / "cordon.yaml"
    assert saved.read_bytes().startswith(b"# ours\r\nversion: 1\r\nrules:\r\n")
    assert (saved.stat().st_mode & 0o777, saved.stat().st_uid) == (0o640, cordon.account.uid)
    assert cordon.sh(f"{fetch(A, site)}; ls README").out == "hello\nREADME\n"
    cordon.exec("job", "! echo >>cordon.yaml")


def test_a_revision_keeps_placeholders_and_presets(cordon, site):
    add = ["provider", "add", "key", "--host", f"{A}:{site.port}", "--from-env", "KEY"]
    cordon(*add, env={"KEY": "secret-0123456789abcdef"})
    cordon.write(cordon.home / ".npmrc", f"registry=http://{B}:{site.port}/\n")
    cordon.detach("job", "--provider", "key", "--allow", "npm")
    before = cordon.exec("job", "echo $KEY").out
    cordon.write(cordon.home / ".npmrc", "registry=http://elsewhere.example.test/\n")
    cordon("policy", "set", "job", cordon.policy("rules: [{deny: {tool: Bash}}]")[1])
    assert cordon.exec("job", "echo $KEY").out == before
    assert cordon.succeeds("job", fetch(B, site))
    assert "elsewhere" not in cordon("policy", "show", "job").out


def test_refusals_name_their_rule_layer_and_revision(cordon, site):
    endpoint = f"{{host: {A}, port: {site.port}, access: read-only}}"
    workspace(cordon, f"network_policies: {{ours: {{endpoints: [{endpoint}]}}}}")
    cordon.write(cordon.config / "agents/coder.yaml", "rules: [{id: no-id, deny: {command: id}}]")
    project = cordon.policy(f"rules: [{{id: no-b, deny: {{host: {B}}}}}]")
    script = f"""
        id || true
        {fetch(B, site)} || curl -s -d x {A}:{site.port}/hello
        curl -s c.example.test || true
        echo >.mcp.json || true
    """
    expected = {"ours": "workspace", "no-b": "project", "no-id": "agent"}
    expected |= {"default-deny": "default", "protect": "default"}
    result = cordon.sh(script, "--name", "job", "--agent", "coder", *project)
    denied = [event for event in cordon.audit("job") if event["action"] == "Denied"]
    assert {e["firewall_rule"]["name"]: e["firewall_rule"]["category"] for e in denied} == expected
    assert {event["policy"]["version"] for event in denied} == {"1"}
    for rule, layer in expected.items():
        assert f"rule {rule}, layer {layer}, revision 1" in result.err
    assert "workspace" in result.out


def test_the_export_drops_no_rule(cordon):
    export = ["policy", "compile", "--format", "openshell"]
    assert A in cordon(*export, *cordon.policy(f"rules: [{{allow: {{host: {A}}}}}]")).out
    for text in (
        f"rules: [{{id: it, deny: {{host: {A}}}}}]",
        "rules: [{id: it, ask: {tool: Edit}}]",
        "services: {it: {port: 1}}",
    ):
        assert refusal(cordon, *export, *cordon.policy(text))["code"] == "policy_unexportable"


def test_a_file_in_a_subdirectory_narrows_the_runs_beneath_it(cordon):
    cordon.write("app/.env", "canary")
    deeper = cordon.write("app/src/main.c", "").parent
    assert cordon.sh("cat ../.env", cwd=deeper).out == "canary"
    text = f"filesystem_policy: {{deny: [./.env], read_only: [{cordon.outside}]}}"
    cordon.write("app/cordon.yaml", text)
    cordon.write(cordon.outside / "other", "canary")
    script = f"cat ../.env; cat {cordon.outside}/other; echo > ../cordon.yaml; rm ../cordon.yaml"
    result = cordon("run", "--", "sh", "-c", script, cwd=deeper, code=1)
    assert result.out == ""
    assert "app/cordon.yaml is not at the project's root, so it only narrows" in result.err
    assert cordon.read("app/cordon.yaml") == text

    cordon.sh("exec sleep 300", "-d", "--name", "job", cwd=deeper)
    cordon("allow", "job", "new.example.test", "--save")
    assert "new.example.test" in cordon.read("cordon.yaml")
    assert cordon.exec("job", "cat ../.env", code=1).out == ""


def test_git_init_does_not_shed_the_file_of_a_subdirectory(cordon):
    deeper = cordon.write("app/src/.env", "canary").parent
    cordon.sh("git init -q", cwd=deeper)
    assert cordon.sh("cat .env", cwd=deeper).out == "canary"
    cordon.write("app/cordon.yaml", "filesystem_policy: {deny: [./src/.env]}")
    assert cordon.sh("cat .env", cwd=deeper, code=1).out == ""


def test_a_worktree_keeps_the_uncommitted_file_of_a_subdirectory(cordon):
    app = cordon.write("app/keys", "canary").parent
    cordon.host("git add app; git commit -qm app")
    assert cordon.sh("cat keys", "--worktree", cwd=app).out == "canary"
    cordon.write("app/cordon.yaml", "filesystem_policy: {deny: [./keys]}")
    assert cordon.sh("cat keys", "--worktree", cwd=app, code=1).out == ""


def test_a_worktree_keeps_what_a_parents_file_says_of_its_checkout(cordon):
    app = cordon.repository(cordon.outside / "app")
    cordon.write(app / "keys", "canary")
    cordon.host("git add keys; git commit -qm keys", cwd=app)
    script = "cat keys || true; git commit -q --allow-empty -m more && echo committed || true"
    assert cordon.sh(script, "--worktree", cwd=app).out == "canarycommitted\n"
    lists = "deny: [./app/keys], read_only: [./app]"
    cordon.write(cordon.outside / "cordon.yaml", f"filesystem_policy: {{{lists}}}")
    assert cordon.sh(script, "--worktree", cwd=app).out == ""


def test_a_parents_file_narrows_outside_a_repository(cordon):
    top, app = cordon.outside, cordon.outside / "app"
    for name in ("app/.env", "app/notes", "other", "vendor/lib/file"):
        cordon.write(top / name, f"{name}\n")
    lists = "deny: [./app/.env], read_only: [./vendor], read_write: [./other]"
    cordon.write(top / "cordon.yaml", f"filesystem_policy: {{{lists}}}")
    cordon("policy", "trust", cwd=top)
    for _ in ("plain", "a repository"):
        script = "cat .env ../other notes || git init -q"
        assert cordon.sh(script, cwd=app).out == "app/notes\n"
    assert cordon.sh("cat file; ! touch new", cwd=top / "vendor/lib").out == "vendor/lib/file\n"
    (top / "cordon.yaml").rename(top / "cordon.yml")
    assert "cordon.yml would be ignored" in cordon.sh("cat .env", cwd=app, code=125).err
    (top / "cordon.yml").unlink()
    assert cordon.sh("cat .env", cwd=app).out == "app/.env\n"
    cordon.sh("touch new", cwd=top / "vendor/lib")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make another user's file")
def test_a_strangers_file_in_a_shared_directory_has_no_say(cordon):
    app = cordon.write(cordon.outside / "app/.env", "mine\n").parent
    file = cordon.write(cordon.outside / "cordon.yaml", "filesystem_policy: {deny: [./app/.env]}")
    cordon.outside.chmod(0o1777)
    cordon.sh("! cat .env", cwd=app)
    os.chown(file, 54321, 54321)
    result = cordon.sh("cat .env", cwd=app)
    assert result.out == "mine\n" and f"{file} is ignored" in result.err
    cordon.outside.chmod(0o775)  # a colleague's
    cordon.sh("! cat .env", cwd=app)


def test_what_a_chosen_policy_drops_of_the_projects_is_named(cordon):
    def notice(*flags):
        return cordon.sh("true", *flags).err

    denial = "filesystem_policy: {deny: [./.env]}\n"
    rule = "rules: [{id: no-push, deny: {command: 'git push *'}}]\n"
    assert notice(*cordon.policy("")) == ""
    file = cordon.write("cordon.yaml", denial + rule + "limits: {wall_time: 1h}")
    said = notice(*cordon.policy(""))
    assert f"you gave replaces {file}" in said and ".env" in said and "git push" in said
    said = notice(*cordon.policy(denial))
    assert ".env" not in said and "git push" in said
    assert notice(*cordon.policy(denial + rule), "--timeout=1m") == ""
    assert notice("--policy", file) == notice("--policy", file, "--timeout=2h") == ""
    cordon.write(file, "filesystem_policy: {read_only: [/opt, ~/other]}\nproviders: [github]")
    assert notice(*cordon.policy("")) == ""
    cordon.write(file, "rules: [")
    assert f"you gave replaces {file}" in notice(*cordon.policy(""))
