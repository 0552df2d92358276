"""`cordon policy learn`: what it prints allows what was refused, and nothing beside it."""

import json
import shlex

import pytest

from harness.approvals import configure, pending, rules
from harness.services import ALLOW, rpc, start_service

A, B, C = (f"{name}.example.test" for name in "abc")


@pytest.fixture
def site(cordon, website):
    configure(cordon, [A, B, C])
    return website()


def learnt(cordon, *names):
    return cordon.policy(cordon("policy", "learn", *names).out)


def learn(cordon, *names):
    return cordon("policy", "learn", "--json", *names).json()


def attempts(cordon, scripts, *flags):
    """Those of the scripts that succeed, in one sandbox."""
    lines = (f"if ({s}) >/dev/null 2>&1; then echo {i}; fi" for i, s in enumerate(scripts))
    return [scripts[int(i)] for i in cordon.sh("\n".join(lines), *flags).out.split()]


def passes(url, *flags):
    """The site answers 404 or 501 to most, but never 403."""
    curl = shlex.join(["curl", "-sg", "-o", "/dev/null", "-w", "%{http_code}", *flags, url])
    return f'case "$({curl})" in 000 | 403) false ;; esac'


def check(cordon, refused, beside, *flags):
    assert attempts(cordon, refused, "--name", "job", *flags) == []
    assert attempts(cordon, refused + beside, *flags, *learnt(cordon, "job")) == refused


def endpoint(cordon, site, keys):
    written = f"{{host: {A}, port: {site.port}, {keys}}}"
    return cordon.policy(f"network_policies: {{n: {{endpoints: [{written}]}}}}")


def test_a_host_is_learnt_with_its_port_and_program(cordon, site, website):
    python = f"python3 -c 'import socket; socket.create_connection((\"{A}\", {site.port}))'"
    beside = [passes(f"{B}:{site.port}"), passes(f"{A}:{website().port}"), python]
    check(cordon, [passes(f"{A}:{site.port}")], beside)
    assert cordon.host("git status --porcelain").out == ""


def test_a_request_is_learnt_with_its_method_and_path(cordon, site):
    url = f"{A}:{site.port}"
    refused = [passes(f"{url}{path}", "-XPOST") for path in ("/v1/a", "/v1/**", "/v1/{b,c}", "/v2")]
    beside = [passes(f"{url}{path}", "-XPOST") for path in ("/v1/b", "/v1/a/b", "/v2/a", "/v1/no")]
    beside += [passes(f"{url}/v1/a", "-XPUT"), passes(f"{url}/v2")]
    flags = endpoint(cordon, site, "path: /v1/**, access: read-only, deny_rules: [{path: /v1/no}]")
    check(cordon, refused, beside, *flags)
    assert attempts(cordon, [passes(f"{url}/v1/a")], *flags, *learnt(cordon, "job"))


@pytest.mark.parametrize("protocol", ["mcp", "a2a", "json-rpc"])
def test_an_operation_is_learnt(cordon, protocol):
    start_service(cordon, "--expose", "8080")
    known, tried, other = {
        "mcp": ("ping", rpc("tools/call", name="read"), rpc("tools/call", name="write")),
        "a2a": ("ListTasks", rpc("GetTask", id="1"), rpc("CancelTask", id="1")),
        "json-rpc": ("ping", rpc("read"), rpc("write")),
    }[protocol]
    written = {"host": "b.cordon.internal", "port": 8080, "protocol": protocol}
    written["rules"] = [{"allow": {"method": known}}]
    flags = cordon.policy(json.dumps({"network_policies": {"n": {"endpoints": [written]}}}))
    seen = " | grep -q Cordon-Caller"
    attempts(cordon, [rpc("*")], "--name", "star", *flags)
    check(cordon, [tried + seen], [other + seen], *flags)
    assert learn(cordon, "star")["additions"] == {}


def test_a_caller_is_learnt_and_keeps_what_its_pattern_said(cordon):
    entry = {"caller": "spiffe://openshell.local/openshell/sandbox/*", "protocol": "mcp"}
    entry |= {"allow": ["tools/call:old*"], "deny": ["tools/call:older"]}
    policy = {"services": {"s": {"port": 8080, "protocol": "mcp"}}, "inbound_policy": [entry]}
    start_service(cordon, *cordon.policy(json.dumps(policy)))
    tools = ["old", "older", "new", "other"]
    calls = [rpc("tools/call", name=tool) + " | grep -q Cordon-Caller" for tool in tools]
    assert attempts(cordon, calls[:3], "--name", "a", *ALLOW) == calls[:1]
    cordon("rm", "a")

    answer = learn(cordon, "b")
    assert "older" in answer["left_out"][0]["subject"]
    policy["inbound_policy"] += answer["additions"]["inbound_policy"]
    cordon("policy", "set", "b", cordon.policy(json.dumps(policy))[1])
    assert attempts(cordon, calls, "--name", "a", *ALLOW) == [calls[0], calls[2]]
    assert attempts(cordon, calls, *ALLOW) == calls[:1]


def test_a_file_is_learnt(cordon):
    for name in ("log", "other", "out/.keep"):
        cordon.write(name, "")
    refused = ["echo >>log", "touch out/new"]
    check(cordon, refused, ["echo >>other", "touch new"], "--profile", "read-only")
    paths = learn(cordon, "job")["additions"]["filesystem_policy"]["read_write"]
    assert paths == ["./log", "./out"]


def test_approvals_are_learnt_but_not_rejections_or_locked_asks(cordon, site):
    asks = [{"ask": {"host": "*.example.test"}}, {"ask": {"command": "ls *"}}]
    flags = rules(cordon, *asks, {"ask": {"command": "id"}, "locked": True})
    cordon.detach("job", *flags)
    wanted = [passes(f"{A}:{site.port}"), "ls README"]
    for script, decision in [
        (wanted[0], ["approve", "--once"]),
        (wanted[1], ["approve", "--sandbox"]),
        ("id", ["approve", "--once"]),
        (passes(f"{B}:{site.port}"), ["reject"]),
    ]:
        held = cordon.start("exec", "job", "--", "sh", "-c", script)
        cordon(*decision, pending(cordon)["id"])
        cordon.finish(held, code=None)
    answer = learn(cordon, "job")
    assert list(answer["additions"]) == ["rules"] and len(answer["additions"]["rules"]) == 2
    assert sorted(note["why"].split()[-1] for note in answer["left_out"]) == ["it", "project)"]
    assert attempts(cordon, wanted, *flags, *learnt(cordon, "job")) == wanted


def test_what_a_deny_or_a_lock_refused_is_only_named(cordon, site):
    denies = rules(cordon, {"id": "no-a", "deny": {"host": A}}, {"deny": {"command": "id"}})
    scripts = [passes(f"{A}:{site.port}"), "id", "echo >.mcp.json"]
    attempts(cordon, scripts, "--name", "denied", *denies)
    cordon.write(cordon.config / "policy.yaml", "locked: [network_policies]")
    attempts(cordon, [passes(f"{B}:{site.port}")], "--name", "locked")
    text = cordon("policy", "learn", "denied", "locked").out
    assert all(line.startswith("#") for line in text.splitlines() if line)
    assert all(word in text for word in ("no-a", "command id", ".mcp.json", B, "locked"))
    assert "nobody" in cordon("policy", "learn", "locked", "nobody", code=125).err


def test_the_workloads_text_stays_text(cordon, site):
    names = ["*", "a\nprofile: read-only", 'b"}], x: [', "c\u2028providers: [cordon]", "d #\x85"]
    for name in names:
        cordon.write(f"{name}/file", "")
    copies = [shlex.quote(f"/tmp/{name}") for name in names]
    script = [f"cp /usr/bin/curl {copy}; {copy} -sf {A}:{site.port}/hello" for copy in copies]
    script += [f"echo >>{shlex.quote(name)}/file" for name in names]
    assert attempts(cordon, script, "--name", "job", "--profile", "read-only") == []

    answer = learn(cordon, "job")
    assert answer["text"].isascii() and "*" not in json.dumps(answer["additions"])
    assert len(answer["left_out"]) >= 6

    def effective(text):
        return cordon("policy", "compile", "--json", *cordon.policy(text)).json()

    assert effective(answer["text"]) == effective(json.dumps(answer["additions"]))
    passed = attempts(cordon, script, "--profile", "read-only", *learnt(cordon, "job"))
    assert script[2] in passed and script[7] in passed and script[0] not in passed


def test_graphql_is_only_named(cordon, site):
    flags = endpoint(cordon, site, "protocol: graphql, access: read-only")
    body = ["-HContent-Type:application/json", '-d{"query": "mutation { drop }"}']
    assert attempts(cordon, [passes(f"{A}:{site.port}", *body)], "--name", "job", *flags) == []
    answer = learn(cordon, "job")
    assert answer["additions"] == {} and "mutation" in answer["left_out"][0]["subject"]


def test_a_websocket_upgrade_is_learnt(cordon, site):
    fields = ["Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"]
    upgrade = [f"-H{field}" for field in [*fields, "Sec-WebSocket-Key: " + "A" * 22 + "=="]]
    flags = endpoint(cordon, site, "protocol: websocket, rules: [{allow: {method: GET, path: /a}}]")
    tried, other = (passes(f"{A}:{site.port}/{path}", *upgrade) for path in "bc")
    check(cordon, [tried], [other], *flags)
