"""Request rules as `policy explain` reports them, OpenShell's own files, and the export."""

import json
import re

import pytest

from harness import accounts
from harness.stage import CHECKOUT

SAMPLES = CHECKOUT.parent / "shared/openshell-policies"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="there is no ../shared")

API = "https://api.example.test"
RULES = """
    network_policies:
      api:
        endpoints:
          - host: api.example.test
            port: 443
            access: read-only
            deny_rules: [{path: /admin/**}]
          - {host: api.example.test, port: 443, path: /graphql, protocol: graphql,
             access: read-only}
          - host: host.cordon.internal
            port: 7777
            protocol: mcp
            mcp: {allow_all_known_mcp_methods: true}
            deny_rules: [{tool: "delete_*"}]
          - {host: live.example.test, port: 443, protocol: websocket, access: read-only}
          - {host: "*.wide.example.test", port: 443, access: read-only, enforcement: audit}
"""


@pytest.fixture
def account():
    """Nothing here depends on who asks."""
    return accounts.ordinary()


def tool(name):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}})


def endpoints(*written):
    return "network_policies:\n  api:\n    endpoints:\n" + "".join(
        f"      - {{host: api.example.test, port: 443, {keys}}}\n" for keys in written
    )


def explain(cordon, *words, **options):
    result = cordon("policy", "explain", "--json", *words, code=None, **options)
    assert result.code == {"allow": 0, "audit": 0, "deny": 1}.get(result.json().get("verdict"))
    return result.json()


def verdict(cordon, flags, request):
    """`request` is "PROGRAM METHOD URL [BODY]"."""
    program, method, url, *body = request.split(" ", 3)
    text = ["--message" if url.startswith("ws") else "--body", *body] if body else []
    return explain(cordon, *flags, "--program", program, "-X", method, *text, url)["verdict"]


def error_of(result):
    return json.loads(result.stdout or result.stderr)["error"]


def export(cordon, *flags):
    return cordon("policy", "compile", "--format", "openshell", *flags).out


def test_explain_gives_the_input_the_verdict_and_the_rule(cordon):
    flags = cordon.policy(RULES)
    answer = explain(cordon, *flags, "--program", "sh", f"{API}/x/../%61dmin/users?q=1")
    assert answer["input"] == {
        "host": "api.example.test",
        "port": 443,
        "programs": [cordon.host("realpath /bin/sh").out.strip()],
        "method": "GET",
        "protocol": "rest",
        "target": "/admin/users?q=1",
        "operations": [{"operation": "GET", "target": "/admin/users"}],
    }
    assert (answer["verdict"], answer["rule"], answer["code"]) == ("deny", "api", "request_denied")
    assert answer["matcher"] == {"method": "*", "path": "/admin/**"}

    body = json.dumps({"query": "mutation Drop { a: deleteRepo { id } }"}).encode()
    words = [*flags, "--body", "@-", f"{API}/graphql"]
    lines = [
        " ".join(line.split())
        for line in cordon("policy", "explain", *words, input=body, code=1).out.splitlines()
    ]
    assert {"operation mutation Drop", "fields deleteRepo", "verdict deny"} <= set(lines)
    assert cordon("ps", "--all", "--json").json() == []


def test_explain_judges_connections_and_addresses_without_a_look_up(cordon):
    flags = [*cordon.policy(RULES), "--allow", "db.example.test:5432"]
    assert explain(cordon, *flags, "db.example.test:5432")["inspected"] is False
    assert explain(cordon, *flags, "db.example.test:5433")["code"] == "network_denied"
    url = "https://a.wide.example.test/"
    assert explain(cordon, *flags, "-X", "PUT", "--address", "8.8.8.8", url)["verdict"] == "audit"
    assert "private" in explain(cordon, *flags, "--address", "10.0.0.1", url)["reason"]


def test_explain_asks_a_sandbox_by_name(cordon):
    cordon.sh("true", "--name", "job", *cordon.policy(RULES))
    answer = explain(cordon, "job", f"{API}/a")
    assert (answer["verdict"], answer["digest"]) == (
        "allow",
        cordon.inspect("job")["policy"]["digest"],
    )
    assert explain(cordon, "job", "-X", "POST", f"{API}/a")["verdict"] == "deny"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["api.example.test"], "port"),
        (["https://a b/"], "space"),
        (["https://me:pw@api.example.test/"], "user"),
        (["ftp://api.example.test/"], "scheme"),
        (["-H", "A: b\r\nC: d", API], "line break"),
        (["--message", "hi", API], "ws://"),
        (["--address", "here", API], "IP address"),
        (["--body", "@absent", API], "absent"),
        (["job", API], "either"),
    ],
)
def test_a_bad_question_is_an_error_and_no_verdict(cordon, words, cause):
    error = error_of(cordon("policy", "explain", "--json", *cordon.policy(RULES), *words, code=125))
    assert cause in error["message"] + error["hint"]


def test_explain_prints_a_request_as_text(cordon):
    words = [*cordon.policy(RULES), "--body", '{"jsonrpc":"2.0","id":1,"method":"a\u202eb"}']
    assert (
        "a\\u202eb" in cordon("policy", "explain", *words, "http://host.cordon.internal:7777").out
    )


def test_a_sandbox_gets_what_explain_says(cordon, website):
    port = website().port
    policy = endpoints("access: read-only, deny_rules: [{path: /secret}]")
    policy = policy.replace("api.example.test", "host.cordon.internal").replace("443", str(port))
    cordon.detach("job", *cordon.policy(policy), "--allow", f"host.cordon.internal:{port}")
    for method, path, expected in (
        ("GET", "/hello", ("allow", "200")),
        ("POST", "/hello", ("deny", "403")),
        ("GET", "/%73ecret", ("deny", "403")),
    ):
        url = f"http://host.cordon.internal:{port}{path}"
        sent = cordon.exec("job", f"curl -so /dev/null -w '%{{http_code}}' -X {method} {url}")
        assert (explain(cordon, "job", "-X", method, url)["verdict"], sent.out) == expected


def test_allow_never_lifts_rules(cordon):
    allow = ["--allow", "api.example.test", "--allow", "*.example.test"]
    assert verdict(cordon, allow, f"sh POST {API}/a") == "allow"
    assert verdict(cordon, [*allow, *cordon.policy(RULES)], f"sh POST {API}/a") == "deny"


def test_a_found_file_narrows_with_its_deny_rules_and_nothing_else(cordon):
    cordon.write(
        "cordon.yaml",
        endpoints("access: full, deny_rules: [{method: DELETE}]") + "providers: [github]",
    )
    allow = ["--allow", "api.example.test"]
    assert verdict(cordon, [], f"sh GET {API}/a") == "deny"
    assert verdict(cordon, allow, f"sh GET {API}/a") == "allow"
    assert verdict(cordon, allow, f"sh DELETE {API}/a") == "deny"
    assert "providers" not in cordon("policy", "compile", "--json").json()


# For each of OpenShell's files: requests that its author meant to allow, and to refuse.
CLAUDE, GIT, GH = "/usr/local/bin/claude", "/usr/bin/git", "/usr/bin/gh"
FETCH = f"{GIT} POST https://github.com/a/b.git/git-upload-pack"
REFS = f"{GIT} GET https://github.com/a/b.git/info/refs?service=git-upload-pack"
PUSH = f"{GIT} POST https://github.com/a/b.git/git-receive-pack"
MESSAGES = "POST https://api.anthropic.com/v1/messages"
GRAPHQL = f"{GH} POST https://api.github.com/graphql "
BROWSER = f"{CLAUDE} POST http://host.docker.internal:7777/v1/mcp "
GOG = "/sandbox/.config/gogcli/bin/gog-bin"
COMMUNITY = (
    [FETCH, REFS, f"{CLAUDE} {MESSAGES}", f"{GH} GET https://api.github.com/repos/a/b"],
    [PUSH, f"/usr/bin/curl {MESSAGES}", f"{GH} POST https://api.github.com/repos/a/b/issues"],
)
FULLSEND = (
    [GRAPHQL + '{"query":"{viewer{login}}"}', f"/opt/claude {MESSAGES}"],
    [GRAPHQL + '{"query":"mutation{a}"}', f"{GH} POST https://api.github.com/gists", FETCH],
)
MEANT = {
    "NemoClaw__openclaw-sandbox": (
        [f"{CLAUDE} {MESSAGES}", "/usr/local/bin/openclaw GET https://docs.openclaw.ai/a"],
        [f"sh {MESSAGES}", "/usr/local/bin/openclaw POST https://docs.openclaw.ai/a"],
    ),
    "personal-open-internet": (
        ["sh POST https://any.example.test/", "sh GET http://8.8.8.8/"],
        ["sh GET https://any.example.test:8443/", "sh GET http://169.254.169.254/"],
    ),
    "presets_discord": (
        ["sh GET wss://gateway.discord.gg/?v=10 {}", "sh GET https://cdn.discordapp.com/a"],
        ["sh POST https://cdn.discordapp.com/a"],
    ),
    "presets_docker": (["sh GET https://nvcr.io/v2/"], ["sh PUT https://nvcr.io/v2/a/manifests/b"]),
    "presets_jira": (
        ["sh POST https://a.atlassian.net/rest"],
        ["sh DELETE https://a.atlassian.net/rest", "sh GET https://a.b.atlassian.net/"],
    ),
    "presets_npm": (
        ["sh GET https://packages1.example.test/a"],
        ["sh PUT https://packages1.example.test/a"],
    ),
    "presets_outlook": (
        ["sh GET https://graph.microsoft.com/me"],
        ["sh DELETE https://graph.microsoft.com/me"],
    ),
    "presets_slack": (["sh POST https://slack.com/api/a"], ["sh DELETE https://slack.com/api/a"]),
    "presets_telegram": (
        ["sh POST https://api.telegram.org/bot1:a/sendMessage"],
        ["sh POST https://api.telegram.org/other/sendMessage"],
    ),
    "sandboxes_base_policy": COMMUNITY,
    "sandboxes_ollama_policy": COMMUNITY,
    "sandboxes_openclaw-nvidia_policy": COMMUNITY,
    "sandboxes_openclaw_policy": COMMUNITY,
    "gogcli-skill_policy": (
        [f"{GOG} GET https://gmail.googleapis.com/gmail/v1/users/me"],
        [f"{GOG} POST https://gmail.googleapis.com/gmail/v1/users/me/messages/send"],
    ),
    "bobby-browser__policy": (
        [BROWSER + tool("navigate")],
        [BROWSER + tool("evaluate_javascript"), BROWSER.replace("v1", "v2") + tool("navigate")],
    ),
    "agents__policies_base": ([], [f"{CLAUDE} {MESSAGES}"]),
    "github_prioritize": FULLSEND,
    "github_review": FULLSEND,
    "jira_triage": (
        ["/usr/bin/curl GET https://a.atlassian.net/rest"],
        ["/usr/bin/curl POST https://a.atlassian.net/rest", f"{GH} GET https://a.atlassian.net/"],
    ),
}


def sample(name):
    (path,) = SAMPLES.glob(f"*{name}.yaml")
    return path


@needs_samples
def test_the_only_sample_left_out_is_refused_for_its_outside_middleware(cordon):
    (path,) = set(SAMPLES.glob("*.yaml")) - set(map(sample, MEANT))
    text = path.read_text()
    error = error_of(cordon("policy", "compile", "--json", *cordon.policy(text), code=125))
    assert (error["code"], "network_middlewares" in error["message"]) == (
        "policy_unsupported",
        True,
    )
    cordon("policy", "compile", *cordon.policy(text.partition("network_middlewares:")[0]))


@needs_samples
@pytest.mark.parametrize("name", MEANT)
def test_a_sample_and_its_export_do_what_the_author_meant(cordon, name):
    original = cordon.policy(sample(name).read_text())
    # One file has a read-only directory in a writable one, which OpenShell does not enforce.
    exportable = re.sub(r"- /sandbox/\.openclaw\s", "# ", sample(name).read_text())
    exported = export(cordon, *cordon.policy(exportable))
    allowed, refused = MEANT[name]
    for flags in (original, cordon.policy(exported)):
        assert [r for r in allowed if verdict(cordon, flags, r) != "allow"] == []
        assert [r for r in refused if verdict(cordon, flags, r) != "deny"] == []
    assert export(cordon, *flags).partition("\n")[2] == exported.partition("\n")[2]


def test_the_export_spells_out_what_openshell_would_assume_otherwise(cordon):
    result = cordon("policy", "compile", "--format", "openshell", *cordon.policy(RULES))
    for spelt in (
        'enforcement: "enforce"',
        'protocol: "rest"',
        'path: "/**"',
        "include_workdir: true",
        "max_body_bytes: 4194304",
        "host.openshell.internal",
        '"delete_*.**.*"',
    ):
        assert spelt in result.out
    assert str(cordon.project) not in result.out
    assert "protected files" in result.out
    assert "protected files" in result.err

    flags = cordon.policy(result.out)
    call = "sh POST http://host.cordon.internal:7777/ "
    assert verdict(cordon, flags, call + tool("read")) == "allow"
    assert verdict(cordon, flags, call + tool("delete_a.b")) == "deny"
    assert verdict(cordon, flags, "sh GET wss://live.example.test/ hi") == "deny"
    assert "include_workdir: false" in export(cordon, "--profile", "read-only")


MCP = "path: /mcp, protocol: mcp, rules: [{allow: {tool: read}}]"
LOOSER = {
    "filesystem_policy.deny": "filesystem_policy: {deny: [./.env]}",
    "filesystem_policy.read_only": "filesystem_policy: {read_only: [./README]}",
    "limits.wall_time": "limits: {wall_time: 1h}",
    "rules": endpoints("access: read-write", MCP),
    "enforcement": endpoints("access: read-only", "path: /a, enforcement: audit"),
    "host": "network_policies: {b: {endpoints: [{host: b.cordon.internal, port: 8080}]}}",
    "where": endpoints("protocol: mcp, rules: [{allow: {tool: a, where: {b: {is: c}}}}]"),
    "tls": endpoints("access: read-only", "tls: skip"),
    "protocol": endpoints("access: read-only", "protocol: graphql, access: full"),
}


def test_the_export_refuses_a2a(cordon):
    flags = cordon.policy(endpoints("protocol: a2a, rules: [{allow: {method: GetTask}}]"))
    cordon("policy", "compile", *flags)
    assert "A2A" in cordon("policy", "compile", "--format", "openshell", *flags, code=125).err


@pytest.mark.parametrize("key", LOOSER)
def test_the_export_names_what_openshell_would_loosen_or_refuse(cordon, key):
    flags = cordon.policy(LOOSER[key])
    cordon("policy", "compile", *flags)
    error = error_of(
        cordon("policy", "compile", "--json", "--format", "openshell", *flags, code=125)
    )
    assert (error["code"], f"`{key}`" in error["message"]) == ("policy_unexportable", True)
