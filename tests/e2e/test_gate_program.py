"""cordon-gate, fed with what the agents tell their hooks. interop/test_hooks.py runs them."""

import json
import shutil

import pytest

from harness.approvals import approvals, pending, rules

ASKED, DENIED, OPEN = "asked.example.test", "denied.example.test", "open.example.test"
RULES = [
    {"id": "no-web", "deny": {"tool": "WebSearch"}},
    {"id": "no-rm", "deny": {"command": "rm -r *"}},
    {"id": "publishing", "ask": {"command": "publish *"}},
    {"id": "no-host", "deny": {"host": DENIED}},
    {"id": "which-host", "ask": {"host": ASKED}},
    {"allow": {"host": OPEN}},
]


class Hook:
    def __init__(self, cordon):
        self.cordon = cordon

    def begin(self, tool, given, dialect="claude", event="PreToolUse"):
        said = {"hook_event_name": event, "tool_name": tool, "tool_input": given}
        return self.feed(json.dumps({**said, "cwd": str(self.cordon.project)}), dialect)

    def feed(self, text, dialect="claude"):
        count = len(list(self.cordon.project.glob("event-*")))
        path = self.cordon.write(f"event-{count}", text)
        hostile = "env http_proxy=http://127.0.0.1:1 LD_PRELOAD=/none RES_OPTIONS=attempts:0"
        line = f"{hostile} ./gate {dialect} <{path}"
        return self.cordon.start("exec", "job", "--", "sh", "-c", line)

    def end(self, child):
        """What Claude Code or Codex is told, or None."""
        out = self.cordon.finish(child).out
        return json.loads(out)["hookSpecificOutput"] if out else None

    def refusal(self, *call):
        told = self.end(self.begin(*call))
        assert not told or told["permissionDecision"] == "deny"
        return told and told["permissionDecisionReason"]


@pytest.fixture
def hook(cordon):
    shutil.copy(cordon.bin / "cordon-gate", cordon.project / "gate")
    cordon.pin(dict.fromkeys([ASKED, DENIED, OPEN], "127.0.0.1"))
    cordon.write("publish", "#!/usr/bin/env sh\necho published $1\n", 0o755)
    files = cordon.policy("filesystem_policy: {deny: [./.env]}")
    cordon.detach("job", *rules(cordon, *RULES), *files)
    return Hook(cordon)


def test_tools_commands_and_hosts_are_judged_by_the_rules(cordon, hook):
    assert hook.refusal("Read", {"file_path": "x"}) is None
    assert "rule no-web" in hook.refusal("WebSearch", {"query": "x"})
    assert hook.refusal("Bash", {"command": "echo 'rm -r x'"}, "codex") is None
    assert "rule no-rm" in hook.refusal("Bash", {"command": "ls && rm -fr x >log"}, "codex")
    for url in f"https://{OPEN}/", "http://localhost:3000/":
        assert hook.refusal("WebFetch", {"url": url}) is None
    assert "rule no-host" in hook.refusal("WebFetch", {"url": f"https://{OPEN}@{DENIED}/"})
    assert "default-deny" in hook.refusal("WebFetch", {"url": "https://other.example.test/"})
    assert "rule no-host" in hook.refusal("Bash", {"command": f"curl -s http://{DENIED}/"})
    assert hook.refusal("Bash", {"command": f"echo http://{DENIED}/"}) is None

    for dialect in "pi", "opencode":
        cordon.finish(hook.begin("bash", {"command": "rm x"}, dialect))
        refused = cordon.finish(hook.begin("bash", {"command": "rm -r x"}, dialect), code=2)
        assert "rule no-rm" in refused.err


def test_edits_and_patches_are_judged_by_their_paths(cordon, hook):
    cordon.host("ln -s .git/hooks linked")
    for path, rule in [
        ("new/file", None),
        ("/tmp/file", None),
        (".env", "deny"),
        ("a/../cordon.yaml", "protect"),
        ("linked/pre-commit", "protect"),
        ("/usr/bin/new", "read_only"),
    ]:
        patch = f"*** Begin Patch\n*** Add File: fine\n+x\n*** Add File: {path}\n+x\n*** End Patch"
        for call in ("Write", {"file_path": path}), ("apply_patch", {"command": patch}, "codex"):
            reason = hook.refusal(*call)
            assert f"(rule {rule}," in reason if rule else reason is None, path


def test_a_revision_reaches_the_next_call(cordon, hook):
    assert hook.refusal("Read", {}) is None
    revised = {"rules": [*RULES, {"id": "late", "deny": {"tool": "Read"}}]}
    revised["filesystem_policy"] = {"deny": ["./.env"]}
    cordon("policy", "set", "job", cordon.write("revised.yaml", json.dumps(revised)))
    assert "rule late, layer project, revision 2" in hook.refusal("Read", {})


def test_the_hook_the_prompt_and_the_sandbox_share_one_approval(cordon, hook):
    call = "Bash", {"command": "true && ./publish v1"}
    held = hook.begin(*call)
    approval = pending(cordon, waiting=1)
    assert "its reason: part of: true && ./publish v1" in approval["detail"]
    cordon("approve", approval["id"])
    assert hook.end(held) is None
    prompt = hook.end(hook.begin(*call, "claude", "PermissionRequest"))
    assert prompt["decision"] == {"behavior": "allow"}

    other = cordon.start("exec", "job", "--", "./publish", "v2")
    cordon("reject", pending(cordon, waiting=1)["id"])
    cordon.finish(other, code=126)
    assert cordon.exec("job", "./publish v1").out == "published v1\n"
    assert len(approvals(cordon, "-a")) == 2
    cordon.start("exec", "job", "--", "./publish", "v1")  # it was for once
    assert pending(cordon, waiting=1)


def test_a_fetch_and_its_connection_share_one_approval(cordon, hook, website):
    site = website()
    url = f"http://{ASKED}:{site.port}/"
    held = hook.begin("webfetch", {"url": url}, "opencode")
    approval = pending(cordon, waiting=1)
    assert approval["subject"] == {"host": ASKED, "port": site.port}
    cordon("approve", approval["id"], "--once")
    cordon.finish(held)
    cordon.exec("job", f"curl -sS {url}")
    assert len(approvals(cordon, "-a")) == 1
    cordon.start("exec", "job", "--", "curl", url)
    assert pending(cordon, waiting=1)


def test_only_a_person_answers_an_agents_own_prompt(cordon, hook):
    held = hook.begin("Bash", {"command": "make"}, "codex", "PermissionRequest")
    approval = pending(cordon, waiting=1)
    assert (approval["kind"], approval["scopes"]) == ("tool", ["once"])
    cordon("allow", "job", "another.example.test")
    assert pending(cordon, waiting=1)["id"] == approval["id"]
    cordon("reject", approval["id"], "--reason", "not now")
    decision = hook.end(held)["decision"]
    assert decision["behavior"] == "deny" and "not now" in decision["message"]


def test_what_cannot_be_judged_is_refused(cordon, hook):
    event = {"hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": {}}
    good = json.dumps(event)
    cordon.finish(hook.feed(f" {good}\r\n"))
    for text, code in [
        ("", "bad_request"),
        (good[:-1], "bad_request"),
        (good[:-1] + ', "tool_name": "WebSearch"}', "bad_request"),
        ("[]", "hook_malformed"),
        (json.dumps({**event, "hook_event_name": "Stop"}), "hook_malformed"),
        (json.dumps({**event, "tool_input": "x" * (3 << 20)}), "request_too_large"),
        (json.dumps({**event, "tool_input": "x" * (9 << 20)}), "hook_malformed"),
    ]:
        assert f"[{code}]" in cordon.finish(hook.feed(text), code=2).err
    assert "usage" in cordon.finish(hook.feed(good, "other"), code=2).err

    cordon.write("good", good)
    if not cordon.is_sanitized():  # or it could not even load its libraries
        assert "[hook_failed]" in cordon.exec("job", "prlimit -n3 ./gate pi <good", code=2).err
