"""Writing `services` and `inbound_policy`, and asking what they mean."""

import json

import pytest

from harness.services import SANDBOXES
from harness.stage import CHECKOUT

URL = "http://b.cordon.internal:8080/mcp"
CAPTURES = CHECKOUT.parent / "shared/reference/captures.jsonl"


def entry(keys, caller="a"):
    return f"inbound_policy:\n  - {{caller: '{SANDBOXES}{caller}', protocol: mcp, {keys}}}\n"


def tool(name, **arguments):
    params = {"name": name, "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def explain(cordon, *words):
    result = cordon("policy", "explain", "--json", *words, code=None)
    assert result.code == (result.json()["verdict"] != "allow"), result
    return result.json()


def judge(cordon, message, *flags, caller="a"):
    words = ("--expose", "8080", "--caller", caller, "--body", json.dumps(message), URL)
    return explain(cordon, *flags, *words)


def test_check_catches_a_misspelt_operation(cordon):
    cordon("policy", "check", cordon.policy(entry("deny: [tools/call:rm]"))[1])
    file = cordon.policy(entry("deny: [tools/cal:rm]"))[1]
    result = cordon("policy", "check", file, code=1)
    assert f"{file}:2:" in result.out + result.err
    assert "did you mean `tools/call`?" in result.out + result.err


def test_expose_is_a_service_that_takes_the_named_protocol(cordon):
    def compiled(*flags):
        return cordon("policy", "compile", *flags).json()

    assert not {"services", "inbound_policy"} & compiled().keys()
    assert compiled("--expose", "8080")["services"] == {"port-8080": {"port": 8080}}
    flags = cordon.policy("services: {files: {port: 8080}}\n" + entry("allow: [ping]"))
    services = compiled(*flags, "--expose", "8080")["services"]
    assert services == {"files": {"port": 8080, "protocol": "mcp"}}
    assert "65535" in cordon("policy", "compile", "--expose", "0", code=125).err


def test_an_untrusted_project_only_narrows(cordon):
    cordon.write(cordon.config / "policy.yaml", entry("allow: [tools/call:x, tools/call:y]"))
    theirs = "services: {s: {port: 9}}\n" + entry("allow: ['*'], deny: [tools/call:y]")
    cordon.write("cordon.yaml", theirs)

    def verdicts():
        return [judge(cordon, tool(name))["verdict"] for name in "xyz"]

    assert verdicts() == ["allow", "deny", "deny"]
    assert "services" not in cordon("policy", "compile").json()
    cordon("policy", "trust")
    assert verdicts() == ["allow", "deny", "allow"]


def test_a_locked_inbound_policy_is_a_ceiling(cordon):
    ceiling = "locked: [inbound_policy]\n" + entry("allow: [tools/call:x, tools/call:y]")
    cordon.write(cordon.config / "policy.yaml", ceiling)
    wider = cordon.policy(entry("allow: [tools/call:z]"))
    assert "rule_locked" in cordon("policy", "compile", *wider, code=125).err
    tighter = cordon.policy(entry("deny: [tools/call:y]"))
    answers = [judge(cordon, tool(name), *tighter) for name in "xy"]
    assert [(one["verdict"], one["layer"]) for one in answers] == [
        ("allow", "workspace"),
        ("deny", "project"),
    ]


def test_explain_shows_the_decision_input(cordon):
    where = "{operation: tools/call:read, where: {path: {under: /data}}}"
    flags = cordon.policy(entry(f"id: readers, allow: [{where}]"))
    answer = judge(cordon, [tool("read", path="/data"), tool("read", path="/etc")], *flags)
    assert answer["input"] == {
        "caller": SANDBOXES + "a",
        "service": "port-8080",
        "port": 8080,
        "protocol": "mcp",
        "operation": "tools/call",
        "target": "read",
        "arguments": {"path": "/etc"},
    }
    assert len(answer["inputs"]) == 2
    told = [answer[key] for key in ("verdict", "ask", "rule", "layer", "status")]
    assert told == ["deny", False, "readers", "project", 200]
    allowed = tool("read", path="/data")
    assert judge(cordon, allowed, *flags, caller=SANDBOXES + "a")["verdict"] == "allow"
    assert judge(cordon, allowed, *flags, caller="b")["rule"] == "inbound_policy"

    cordon.detach("b", *flags, "--expose", "8080")
    shown = cordon(
        "policy", "explain", "b", "--caller", "a", "--body", json.dumps(allowed), URL
    ).out
    assert f"caller     {SANDBOXES}a\n" in shown
    assert "operation  tools/call\n" in shown
    assert explain(cordon, "b", "--caller", "a", "b.cordon.internal:8080")["verdict"] == "allow"
    assert explain(cordon, "b", "--caller", "a", "b.cordon.internal:81")["verdict"] == "deny"
    assert "SPIFFE" in cordon("policy", "explain", "--caller", "x://y", URL, code=125).err


def test_explain_names_a_sandbox_by_the_nodes_prefix(cordon):
    cordon.write(cordon.config / "node.yaml", "identity: {prefix: 'spiffe://lab.test/box/'}\n")
    assert judge(cordon, tool("x"))["input"]["caller"] == "spiffe://lab.test/box/a"


def test_explain_judges_commands_tools_and_asks(cordon):
    flags = cordon.policy("""
        rules:
          - {id: no-push, deny: {command: "git push *"}}
          - {id: edits, ask: {tool: Edit}}
          - {id: cloud, ask: {host: "**.example.test"}}
        """)

    def told(*words):
        answer = explain(cordon, *flags, *words)
        return [answer[key] for key in ("verdict", "ask", "rule", "layer")]

    assert told("--command", "git -C . push 'origin' main") == ["deny", False, "no-push", "project"]
    assert told("--command", "git status") == ["allow", False, "default-allow", "default"]
    assert told("--tool", "Edit") == ["ask", True, "edits", "project"]
    assert told("--tool", "Read")[0] == "allow"
    assert told("https://a.example.test/") == ["ask", True, "cloud", "project"]
    for words in ([], ["--tool", "a", "--command", "b"], ["--command", "a 'b"]):
        assert "usage" in cordon("policy", "explain", *words, code=125).err


def expected_of(capture):
    if not capture["body"]:
        return [(capture["http_method"], capture["path"].partition("?")[0])]
    message = json.loads(capture["body"])
    if "method" not in message:
        return [("roots/list" if "roots" in message.get("result", {}) else "response", "")]
    params = message.get("params", {})
    holder = params.get("ref", params)
    targets = [holder[key] for key in ("name", "uri", "taskId") if key in holder]
    targets += params.get("notifications", {}).get("resourceSubscriptions", [])
    roots = [
        ("roots/list", "") for one in params.get("inputResponses", {}).values() if "roots" in one
    ]
    return [(message["method"], target) for target in targets or [""]] + roots


@pytest.mark.skipif(not CAPTURES.exists(), reason="the recorded requests are not here")
def test_recorded_requests_are_classified_and_allowed(cordon):
    everything = entry("allow: ['*', roots/list, notifications/roots/list_changed]")
    cordon.detach("b", "--expose", "8080", *cordon.policy(everything))
    captures = [json.loads(line) for line in CAPTURES.read_text().splitlines()]
    captures = [capture for capture in captures if capture["protocol"] == "mcp"]
    assert captures
    for capture in captures:
        words = [f"--header={name}: {value}" for name, value in capture["headers"].items()]
        words += ["--body", capture["body"]] if capture["body"] else []
        words += ["-X", capture["http_method"], f"http://b.cordon.internal:8080{capture['path']}"]
        answer = explain(cordon, "b", "--caller", "a", *words)
        found = [(one["operation"], one["target"]) for one in answer["inputs"]]
        assert (answer["verdict"], found) == ("allow", expected_of(capture)), capture
