"""Only a person approves: API tokens, and what their roles may do."""

import json
import re
import time
from pathlib import Path

import pytest

from harness.approvals import api, approvals, decisions, pending, visit
from harness.cordon import read_line

PROPOSAL = {"host": "other.example.test", "port": 443, "reason": "needed"}
NODE_SOURCES = Path(__file__).parents[2] / "src/node"
READS = {
    "/v1/node", "/v1/providers", "/v1/sandboxes", "/v1/approvals", "/v1/approvals/*",
    "/v1/identity/bundle", "", "/wait", "/policy", "/receipts", "/audit", "/logs", "/refusals",
    "/approvals", "/v1/history", "/v1/events", "/v1/openapi.json", "/v1/audit", "/v1/calls",
    "/v1/doctor", "/metrics",
}  # fmt: skip
OPEN = {
    "reviewer": {("GET", path) for path in READS}
    | {("POST", path) for path in ("/explain", "/v1/approvals/*/flag", "/v1/approvals/*/escalate")},
    "agent": {
        ("GET", "/v1/approvals"),
        ("GET", "/v1/approvals/*"),
        ("GET", "/v1/events"),
        ("GET", "/v1/identity/bundle"),
        ("GET", "/v1/openapi.json"),
        ("POST", "/proposals"),
    },
}


def token(cordon, role, *flags):
    made = cordon("token", "create", f"my-{role}", "--role", role, *flags)
    return {"CORDON_TOKEN": made.out.strip()}


def bearer(env):
    return f"Authorization: Bearer {env['CORDON_TOKEN']}"


def error(cordon, *words, env=None):
    return cordon(words[0], *words[1:], "--json", env=env, code=125).json()["error"]["code"]


@pytest.fixture
def approval(cordon):
    cordon.detach("job")
    return visit(cordon, "job", "/v1/proposals", PROPOSAL)[1]["id"]


@pytest.mark.parametrize("role", OPEN)
def test_no_token_decides_or_widens_and_each_attempt_is_audited(cordon, approval, role):
    env = token(cordon, role)
    policy = cordon.write("cordon.yaml", "rules: [{allow: {host: other.example.test}}]\n")
    for words in [
        ("approve", approval),
        ("reject", approval),
        ("allow", "job", "other.example.test"),
        ("policy", "set", "job", policy),
        ("release", "job"),
        ("policy", "trust"),
        ("token", "create", "more", "--role", "reviewer"),
    ]:
        assert error(cordon, *words, env=env) == "forbidden", words
    assert "forbidden" in cordon.sh("touch ran", env=env, code=125).err
    assert not (cordon.project / "ran").exists()
    assert pending(cordon)["id"] == approval and cordon.inspect("job")["policy"]["revision"] == 1

    actor = f"{role}:my-{role}"
    assert decisions(cordon, "job")[1:] == [
        (verb, actor, "Denied") for verb in ("approve", "reject")
    ]
    assert cordon("audit", "job", "--json").out.count(actor) == 5
    assert (cordon.state / "audit.jsonl").read_text().count(actor) == 3
    cordon("approve", approval)


@pytest.mark.parametrize("role", OPEN)
def test_every_route_that_is_not_listed_is_closed(cordon, approval, role):
    row = re.compile(r'\{ "([A-Z]+)", "([^"]*)", (?:NO|ANY|RUNNING)_SANDBOX')
    routes = {one for file in NODE_SOURCES.rglob("*.c") for one in row.findall(file.read_text())}
    routes |= {("PUT", "/v1/providers/gh"), ("DELETE", "/v1/providers/gh"), ("GET", "/v1/later")}
    assert len(routes) > 30
    field = bearer(token(cordon, role))
    for method, path in sorted(routes - OPEN[role]):
        whole = path if path.startswith("/v1/") else f"/v1/sandboxes/job{path}"
        assert api(cordon, method, whole.replace("*", approval), {}, field)[0] == 403, (
            method,
            path,
        )
    assert cordon.inspect("job")["state"] == "running"


def test_a_reviewer_reads_flags_and_escalates_and_that_decides_nothing(cordon, approval):
    env = token(cordon, "reviewer")
    assert [one["name"] for one in cordon("ps", "--json", env=env).json()] == ["job"]
    for words in [("audit", "job"), ("receipts", "job"), ("policy", "show", "job")]:
        assert cordon(*words, env=env).out
    cordon("flag", approval, "--reason", "looks\x1b[8m fine", env=env)
    cordon("escalate", approval, "--reason", "or not", env=env)
    cordon("node", "stop")
    shown = cordon("approvals", env=env).out
    assert "flagged by reviewer:my-reviewer: looks\\x1b[8m fine" in shown and "ESCALATED" in shown
    assert pending(cordon)["escalated"]
    assert [one[0] for one in decisions(cordon, "job")] == ["ask", "flag", "escalate"]


def test_an_agent_proposes_and_sees_only_what_it_proposed(cordon, approval):
    env = token(cordon, "agent")
    wish = {**PROPOSAL, "port": 8443}
    status, mine = api(cordon, "POST", "/v1/sandboxes/job/proposals", wish, bearer(env))
    assert (status, mine["state"]) == (200, "pending")
    cordon("flag", mine["id"], "--reason", "between us")
    (seen,) = approvals(cordon, env=env)
    assert seen["id"] == mine["id"] and "between us" not in json.dumps(seen)
    assert api(cordon, "GET", f"/v1/approvals/{approval}", None, bearer(env))[0] == 404

    curl = ["curl", "-sS", "--unix-socket", cordon.sockets / "node.sock", "-H", bearer(env)]
    waiter = cordon.spawn([*curl, f"http://cordon/v1/approvals/{mine['id']}?wait"])
    cordon("approve", mine["id"])
    assert cordon.finish(waiter).json()["state"] == "approved"


def test_a_bad_token_is_never_a_person(cordon, approval):
    good = token(cordon, "reviewer")["CORDON_TOKEN"]
    for bad in ["", " ", "cordon_0", good[:-1], good.upper(), "x\r\nHost: y", "é", "x" * 70000]:
        assert error(cordon, "approve", approval, env={"CORDON_TOKEN": bad}) == "token_invalid"
    twice = [f"Authorization: Bearer {good}"] * 2
    for fields in [["Authorization: Basic eDp5"], ["authorization;"], twice]:
        assert api(cordon, "GET", "/v1/approvals", None, *fields)[0] == 401
    assert approvals(cordon, env={"CORDON_TOKEN": f" {good}\r\n"})[0]["id"] == approval


def test_a_token_is_stored_hashed_and_ends_with_rm(cordon, approval):
    env = token(cordon, "reviewer")
    assert error(cordon, "token", "create", "MY-reviewer", "--role", "agent") == "name_taken"
    for flags in (["--role", "person"], [], ["--role", "agent", "--ttl", "soon"]):
        assert error(cordon, "token", "create", "other", *flags) == "usage"
    (listed,) = cordon("token", "list", "--json").json()
    assert set(listed) == {"name", "role", "created", "expires"}
    cordon("node", "stop")
    secret = env["CORDON_TOKEN"].removeprefix("cordon_").encode()
    assert not any(
        secret in file.read_bytes() for file in cordon.state.rglob("*") if file.is_file()
    )

    follower = cordon.start("approvals", "-f", env=env)
    assert approval in read_line(follower)
    cordon("token", "rm", "my-reviewer")
    assert "token_invalid" in cordon.finish(follower, code=125).err
    assert error(cordon, "token", "rm", "my-reviewer") == "not_found"


def test_a_token_expires_even_in_use(cordon):
    began = time.monotonic()
    follower = cordon.start("approvals", "-f", env=token(cordon, "reviewer", "--ttl", "1s"))
    assert "token_invalid" in cordon.finish(follower, code=125).err
    assert time.monotonic() - began > 0.9
    assert "expired" in cordon("token", "list").out
